"""Parsing of numbers and categories."""

import polars as pl
import pytest

from foretrace.eventlog import number_parsing, value_parsing


@pytest.mark.parametrize(
    "cells", [["1.234,5", "7"], ["1,234.5", "7"], ["€ 1 234,50", "7,0"], ["1234.5", "7", "N/A", "#DIV/0!"]]
)
def test_normalize_numbers_parses_locale_formats(cells):
    (column,), _ = number_parsing.normalize_numbers([pl.Series(cells)], {})
    assert column.cast(pl.Float64).drop_nulls().to_list() == [1234.5, 7]


def test_normalize_category_ignores_type_and_keeps_leading_zeros():
    assert {value_parsing.normalize_category(value) for value in (112, 112.0, "112", " 112.0")} == {"112"}
    assert value_parsing.normalize_category("007") != value_parsing.normalize_category(7)
