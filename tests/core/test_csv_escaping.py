"""CSV output as read by spreadsheets that split on a comma, a semicolon or a tab."""

import csv
import io
import re
import unicodedata

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from foretrace.core.table_writer import write_table
from foretrace.demo import simulation
from tests.support.servers import run_command

NUMBERS = ["-12.50", "-12,50", "+49", "-1e3", "-1.5E-7", "-.5", "-1,234.50", "-1.234,50", "-1 234,5", "-5%", "12"]
TEXT = st.lists(st.sampled_from([*"=+-@\uff1d\uff0b;,\t\r\n \u00a0\"'x2", "2*3"]), max_size=8).map("".join)


@pytest.fixture(scope="module")
def render_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "table.csv"

    def render_chunks(*chunks):
        write_table(chunks, path)
        return path.read_bytes().decode()

    return render_chunks


def parse_rows(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def find_formulas(text):
    cells = [cell for delimiter in ",;\t" for row in parse_rows(text, delimiter) for cell in row]
    cells = [unicodedata.normalize("NFKC", cell).strip() for cell in cells]
    return [cell for cell in cells if cell.startswith(tuple("=+-@")) and not re.fullmatch(r"[+-][\d,. ]+", cell)]


@pytest.mark.parametrize("adjacent_value", ["plain", "a;b"])
def test_csv_keeps_numbers_unchanged(render_csv, adjacent_value):
    text = render_csv(pl.DataFrame({"note": adjacent_value, "amount": NUMBERS, "typed": -1.5}))
    assert parse_rows(text)[1:] == [[adjacent_value, number, "-1.5"] for number in NUMBERS]
    assert ",-12.50,-1.5\n" in text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("-2+3", "'-2+3"),
        ("+49 30 123456", "'+49 30 123456"),
        ("-1\n=2", '''"'-1\n'=2"'''),
        (" =1", "' =1"),
        ("\uff1d1", "'\uff1d1"),
        ("x;=2*3", '''"x;'=2*3"'''),
        ("x\t@A1", '''"x\t'@A1"'''),
        ("\tx", '''"'\tx"'''),
        ("a;b", '"a;b"'),
        ("a-b=c", "a-b=c"),
    ],
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_csv_escapes_text_in_header_and_rows(render_csv, value, expected, dtype):
    assert render_csv(pl.Series(value, [value], dtype).to_frame()) == f"{expected}\n{expected}\n"


def test_csv_distinguishes_null_from_empty_string(render_csv):
    chunks = [pl.DataFrame({"id": 1, "text": [text, "", None]}) for text in ("a", "a;b")]
    assert render_csv(*chunks) == 'id,text\n1,a\n1,""\n1,\n1,"a;b"\n1,""\n1,\n'


@given(header=TEXT, values=st.lists(TEXT, min_size=1, max_size=4))
@example(header="h", values=['x;"=2*3";', "x;\t=2*3", "x\n=2*3;"])
def test_csv_has_no_formula_for_any_delimiter(render_csv, header, values):
    text = render_csv(pl.DataFrame({"id": "c", header or "h": values, "last": values}))
    assert find_formulas(text) == []
    expected = [["id", header or "h", "last"], *(["c", value, value] for value in values)]
    for row, expected_row in zip(parse_rows(text), expected, strict=True):
        assert [cell.replace("'", "") for cell in row] == [cell.replace("'", "") for cell in expected_row]


def test_csv_escapes_keep_columns_in_predict_and_worklist(trained_store_directory, client, tmp_path):
    log_path, output_path = tmp_path / "log.csv", tmp_path / "list.csv"
    simulation.simulate_backlog(30).with_columns(balance=pl.lit("-12.50"), note=pl.lit("x;=2*3")).write_csv(log_path)
    options = ["--model", "claims", "--store", trained_store_directory, "--keep", "balance", "--keep", "note"]
    run_command("predict", log_path, *options, "--out", output_path)
    form = {"keep": ["balance", "note"], "format": "csv"}
    response = client.post("/worklist", files={"log": log_path.read_bytes()}, data=form)
    for text in (output_path.read_text(), response.text):
        assert {tuple(row[-2:]) for row in parse_rows(text)[1:]} == {("-12.50", "x;'=2*3")}
        assert find_formulas(text) == []
