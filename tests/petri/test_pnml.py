import pytest

from foretrace.core.errors import InputError
from foretrace.petri.reader import read_net
from tests.support.diagrams import list_traces


def build_net_xml(place_ids, transition_ids, arc_pairs, extra_xml=""):
    """Return a `net` element with one-character ids. `arc_pairs` has (source, target) pairs, such as "1a a2"."""
    nodes = [f'<place id="{place}"/>' for place in place_ids]
    nodes += [f'<transition id="{name}"><name><text>{name}</text></name></transition>' for name in transition_ids]
    arcs = [f'<arc id="x" source="{source}" target="{target}"/>' for source, target in arc_pairs.split()]
    return f"<net>{''.join(nodes + arcs)}{extra_xml}</net>"


def test_pnml_sums_weights_of_parallel_arcs():
    assert list_traces(f"<pnml>{build_net_xml('1234', 'abc', '1a a2 a2 2b b3 3c 3c c4')}</pnml>") == {"abbc"}


def test_pnml_replaces_transition_with_woped_subprocess():
    page_xml = f'<page id="s">{build_net_xml("293", "xy", "2x x9 9y y3")}</page>'
    assert list_traces(f"<pnml>{build_net_xml('123', 'as', '1a a2 2s s3', page_xml)}</pnml>") == {"axy"}


def test_pnml_rejects_reset_arc():
    arc_xml = '<arc id="r" source="2" target="a"><arctype><text>reset</text></arctype></arc>'
    with pytest.raises(InputError, match="reset"):
        read_net(f"<pnml>{build_net_xml('12', 'a', '1a a2', arc_xml)}</pnml>".encode())
