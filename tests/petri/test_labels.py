import pytest

from foretrace.petri.labels import read_label_map, suggest_label_map


@pytest.mark.parametrize(
    "text", ["a,Ä b\nc,d\n", "Labels\n\na; Ä b\r\nc;d;\r\n", '\ufeff"a"\t"Ä b"\nc\td', "a\0,Ä b,\0\nc,d"]
)
def test_read_label_map_accepts_common_csv_dialects(text):
    assert read_label_map(text.encode()) == {"a": "Ä b", "c": "d"}


def test_suggest_label_map_matches_only_spelling_differences():
    labels = ["Recieve order", "PAY_CLAIM", "Approve claim", "Check 1"]
    activities = ["Receive order", "Pay claim", "Reject claim", "Check 2"]
    assert suggest_label_map(labels, activities) == {"Recieve order": "Receive order", "PAY_CLAIM": "Pay claim"}
