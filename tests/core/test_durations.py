"""Parsing of durations."""

from datetime import timedelta

from foretrace.core.durations import parse_duration


def test_parse_duration_accepts_equivalent_notations():
    assert {parse_duration(text) for text in ("36h", "1d12h", "1,5 Days", "1 day 720 min", timedelta(1.5))} == {129_600}
