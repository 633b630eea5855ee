import pytest

from foretrace.core.errors import InputError, LimitError
from foretrace.petri.reader import read_net


def test_read_net_rejects_xml_entities(tmp_path):
    entity_path = tmp_path / "entity.txt"
    entity_path.write_text("content")
    with pytest.raises(InputError, match="entities"):
        read_net(f'<!DOCTYPE pnml [<!ENTITY x SYSTEM "{entity_path.as_uri()}">]><pnml>&x;</pnml>'.encode())


def test_read_net_limits_nesting_depth():
    with pytest.raises(LimitError, match="nested"):
        read_net(b"<pnml>" + b"<page>" * 60 + b"</page>" * 60 + b"</pnml>")


@pytest.mark.parametrize("data", [b"case,activity\n1,a\n", b"%PDF-1.7\n", b"<log/>"])
def test_read_net_rejects_other_file_formats(data):
    with pytest.raises(InputError, match="not a PNML or BPMN file"):
        read_net(data)
