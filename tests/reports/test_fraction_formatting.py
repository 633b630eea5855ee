from foretrace.reports.metric_formatting import format_fraction


def test_format_fraction_never_rounds_to_0_or_100_percent():
    assert list(map(format_fraction, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "under 1%", "50%", "over 99%", "100%"]
