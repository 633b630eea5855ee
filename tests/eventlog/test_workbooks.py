"""Workbooks with cells outside the table, error values and incorrect `dimension` elements."""

import io
import json
import re
import subprocess
import zipfile

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrace.core.errors import InputError
from foretrace.eventlog.formats.worksheet_scan import requires_compaction
from tests.support.servers import FORETRACE_EXECUTABLE

HEADER = ["case", "activity", "time", "comment"]
ROWS = [[f"c{row // 2}", ["Open", "Close"][row % 2], f"2024-03-01 10:{row:02}", "é <&>"] for row in range(12)]
LAST_ROW, LAST_COLUMN = 1_048_575, 16_383


def build_workbook(log_cells=(), other_cells=(), rows=ROWS, **options):
    """The extra cells are `(row_index, column_index, value)`. A value that starts with `#` is a formula's error."""
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, options) as workbook:
        other_sheet, log_sheet = workbook.add_worksheet("Other"), workbook.add_worksheet("Log")
        other_sheet.write(0, 0, "Summary")
        for row_index, row in enumerate([HEADER, *rows], start=2):
            log_sheet.write_row(row_index, 0, row)
        for sheet, cells in ((log_sheet, log_cells), (other_sheet, other_cells)):
            for row_index, column_index, value in cells:
                if value.startswith("#"):
                    sheet.write_formula(row_index, column_index, "=A1", None, "#N/A")
                else:
                    sheet.write(row_index, column_index, value)
    return output.getvalue()


def edit_worksheets(data, *replacements):
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            content = source.read(name).decode()
            for pattern, replacement in replacements if "worksheets/" in name else ():
                content = re.sub(pattern, replacement, content)
            target.writestr(name, content)
    return output.getvalue()


def list_events(log):
    return [log.case_ids.to_list(), log.activities.to_list(), log.times.tolist(), log.attributes["comment"].to_list()]


def inspect_in_subprocess(data, directory):
    """Run `foretrace inspect` in a subprocess, since an allocation failure in calamine aborts the process."""
    (directory / "log.xlsx").write_bytes(data)
    return subprocess.run(
        [FORETRACE_EXECUTABLE, "inspect", directory / "log.xlsx", "--json"], capture_output=True, text=True
    )


def test_inspect_reads_workbook_with_cells_at_last_position(tmp_path):
    outlier_cells = [(LAST_ROW, LAST_COLUMN, "x")]
    process = inspect_in_subprocess(build_workbook(outlier_cells, outlier_cells), tmp_path)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["events"] == len(ROWS)
    assert "Sheet 'Log': cells outside the table are ignored in 1 row(s), starting at row 1048576." in result["notes"]


@pytest.mark.parametrize(
    "replacements",
    [
        [],
        [('<dimension ref="[^"]*"', '<dimension ref="A1"')],
        [(r'<c (r="\w+") (t="\w+")', r"<c \2 \1"), ('"', "'")],
        [(r"<(/?)(?=\w)", r"<\1x:"), ("xmlns=", "xmlns:x=")],
        [(r'<c r="[A-D]\d+"', "<c")],
    ],
    ids=["plain", "wrong dimension", "attribute order and quotes", "namespace prefix", "implicit references"],
)
@pytest.mark.parametrize("position", [(200_000, 0), (200_000, 40), (5, LAST_COLUMN), (20, 9), (0, LAST_COLUMN)])
def test_read_log_ignores_outlier_cell(read_files, position, replacements):
    data = edit_worksheets(build_workbook([(*position, "x")]), *replacements)
    log = read_files(data)
    assert list_events(log) == list_events(read_files(build_workbook()))


def test_read_log_keeps_inline_strings_and_typed_cells_when_compacting(read_files):
    rows = [[*row[:3], value] for row, value in zip(ROWS, [1.5, True, " a ", 7] * 3, strict=True)]
    data = build_workbook([(200_000, 0, "x")], rows=rows, constant_memory=True)
    assert list_events(read_files(data)) == list_events(read_files(build_workbook(rows=rows)))


def test_read_log_reports_original_row_number_after_compacting(read_files):
    data = build_workbook([(200_000, 0, "c9"), (200_000, 1, "Open"), (300_000, 30, "x")])
    with pytest.raises(InputError, match="sheet 'Log', row 200001 has no timestamp"):
        read_files(data)


def test_read_log_rejects_incomplete_row_next_to_table(read_files):
    with pytest.raises(InputError, match="sheet 'Log', row 17 has no activity"):
        read_files(build_workbook([(16, 0, "c9")]))


def test_read_log_joins_continuation_sheet_that_has_outlier_cell(read_files):
    continuation = [HEADER, ["c9", "Open", "2024-03-01 11:00", "x"]]
    cells = [(2 + row, column, value) for row, line in enumerate(continuation) for column, value in enumerate(line)]
    assert len(read_files(build_workbook(other_cells=[*cells, (3, 5000, "x")])).times) == len(ROWS) + 1


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#PYTHON!", "#GETTING_DATA", "Err:502"])
def test_read_log_treats_error_value_as_missing(read_files, error):
    data = build_workbook(log_cells=[(4, 3, "#"), (5, 6, "#")], other_cells=[(1, 1, "#")])
    log = read_files(edit_worksheets(data, ("#N/A", error)))
    assert list_events(log) == list_events(read_files(data))
    assert log.attributes["comment"][1] is None


@pytest.mark.parametrize(
    "reference", ["A1", "A1:XFD1048576", "D15:A1", "A1:", "", "A:D", "1:15", "A0:D15", "$A$1:$D$9"]
)
def test_read_log_ignores_dimension_element(read_files, reference):
    data = edit_worksheets(build_workbook(), ('<dimension ref="[^"]*"', f'<dimension ref="{reference}"'))
    assert list_events(read_files(data)) == list_events(read_files(build_workbook()))


def test_inspect_rejects_sparse_sheet_only_if_it_holds_log(tmp_path):
    diagonal = [(20 + index, index, "x") for index in range(LAST_COLUMN)]
    assert inspect_in_subprocess(build_workbook(other_cells=diagonal), tmp_path).returncode == 0
    process = inspect_in_subprocess(build_workbook(log_cells=diagonal), tmp_path)
    assert process.returncode == 2
    assert "sheet 'Log' has values in" in process.stderr


def check_requires_compaction(data):
    xml = zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet2.xml")
    return requires_compaction(io.BytesIO(xml), len(xml))


@settings(max_examples=40)
@given(st.integers(0, LAST_ROW), st.integers(0, LAST_COLUMN), st.sampled_from(["row", "column"]))
def test_requires_compaction_detects_any_distant_cell(row_index, column_index, distant_axis):
    position = (
        (max(row_index, 1100), column_index % 4) if distant_axis == "row" else (row_index % 20, max(column_index, 40))
    )
    assert check_requires_compaction(build_workbook([(*position, "x")]))


def test_requires_compaction_detects_implicit_positions():
    far_row = ("</sheetData>", '<row r="900000"><c/><c><v>1</v></c></row></sheetData>')
    padded_row = ("</sheetData>", f"<row>{'<c/>' * LAST_COLUMN}<c><v>1</v></c></row></sheetData>")
    for replacement in (far_row, padded_row):
        assert check_requires_compaction(edit_worksheets(build_workbook(), replacement))


def test_requires_compaction_passes_ordinary_sheets():
    data = build_workbook([(4, 3, "#"), (30, 8, "note")], rows=ROWS * 300)
    formatted_cell = ("</sheetData>", '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>')
    assert not check_requires_compaction(edit_worksheets(data, formatted_cell))
    assert not check_requires_compaction(edit_worksheets(data, (r' r="\w+"', "")))
