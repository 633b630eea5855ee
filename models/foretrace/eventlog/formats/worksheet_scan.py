"""Detect, without parsing it, worksheet XML that calamine (the reader inside fastexcel) cannot load safely.

calamine allocates 32 bytes for every position in the bounding box of a sheet's values, and aborts the process if that
fails. It also rejects error values newer than Excel 2010, and malformed `dimension` elements. The `dimension` element
cannot be trusted for the bounding box, so the cell references themselves are searched, in one regex pass.
"""

import itertools
import re
import string
from collections.abc import Iterator
from typing import IO

import polars as pl

from foretrace.core import limits

CHUNK_BYTES = 4 * limits.MIB
HEAD_CHARACTERS = 1 << 18  # the sheet's width is measured on the rows in this prefix
ROW_MARGIN, COLUMN_MARGIN = 1000, 26  # the bounding box may be twice the used size, plus these
SMALL_BOX_CELLS = 1 << 20
MAX_BOX_CELLS_PER_BYTE = 4  # of XML; a cell takes about 35 bytes

_PREFIX = r"(?:[A-Za-z0-9]+:)?"
_REFERENCE = r"""[ \t\r\n]r\s*=\s*["']"""
_REST_OF_START_TAG = r"""["'](?:[^<>]*[^<>/])?>"""  # does not match a self-closing tag, which has no value
_ERROR_TYPE = r"""[ \t\r\n]t\s*=\s*["']e["']"""
# A cell with no reference follows the previous cell of its row.
_CELL_WITHOUT_REFERENCE = rf"""<{_PREFIX}c(?:\s+[^r\s>/][^\s=>]*\s*=\s*["'][^"']*["'])*\s*/?>"""
_UNSUPPORTED_ERROR = re.compile(
    rf"""t\s*=\s*["']e["'](?![^>]*>\s*(?:<{_PREFIX}f[^>]*(?:/>|>[^<]*<[^>]*>)\s*)?"""
    rf"<{_PREFIX}v>#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)<)"
)
_MALFORMED_DIMENSION = re.compile(
    rf"""<{_PREFIX}dimension\b(?!\s+ref="[A-Z]{{1,3}}[1-9][0-9]{{0,6}}"""
    r"""(?::[A-Z]{1,3}[1-9][0-9]{0,6})?")"""
)


def requires_compaction(stream: IO[bytes], xml_bytes: int) -> bool:
    """Whether the worksheet XML in `stream`, of size `xml_bytes`, must be compacted before calamine loads it."""
    chunks = _read_row_chunks(stream)
    first_chunk = next(chunks)
    head = first_chunk[: first_chunk.find("row>", HEAD_CHARACTERS)]
    if _MALFORMED_DIMENSION.search(head):
        return True
    used_columns = set(re.findall(f"{_REFERENCE}([A-Za-z]+)[0-9]+{_REST_OF_START_TAG}", head))
    max_columns = 2 * max(len(used_columns), _count_unreferenced_cells_per_row(head)) + COLUMN_MARGIN
    max_rows = ROW_MARGIN
    for chunk in itertools.chain([first_chunk], chunks):
        max_rows += 2 * chunk.count("row>")
        if max_rows * max_columns > max(SMALL_BOX_CELLS, MAX_BOX_CELLS_PER_BYTE * xml_bytes):
            return True
        outside_box = _build_outside_box_pattern(max_rows, max_columns)
        if _contains_pattern(chunk, f"{outside_box}|{_ERROR_TYPE}|{_CELL_WITHOUT_REFERENCE}") and (
            _contains_pattern(chunk, outside_box)
            or (_contains_pattern(chunk, _ERROR_TYPE) and _UNSUPPORTED_ERROR.search(chunk))
            or _count_unreferenced_cells_per_row(chunk) > max_columns
        ):
            return True
    return False


def format_column_letters(column_number: int) -> str:
    """Return Excel's name for the 1-based `column_number`: 1 is `A`, 27 is `AA`."""
    letters = ""
    while column_number:
        column_number, letter_index = divmod(column_number - 1, 26)
        letters = string.ascii_uppercase[letter_index] + letters
    return letters


def _read_row_chunks(stream: IO[bytes]) -> Iterator[str]:
    """Yield at least one chunk. No `row` element spans two."""
    remainder = b""
    while data := stream.read(CHUNK_BYTES):
        rows, end_tag, remainder = (remainder + data).rpartition(b"row>")
        if end_tag:
            yield (rows + end_tag).decode(errors="replace")
    yield remainder.decode(errors="replace")


def _contains_pattern(text: str, pattern: str) -> bool:
    """Search `text` with polars, whose DFA regex engine is several times faster than `re` on these patterns.

    The anchor disables its literal prefilter, which is slower when a literal occurs in every cell.
    """
    return bool(pl.Series([text]).str.contains(f"^(?s:.*?)(?:{pattern})").item())


def _count_unreferenced_cells_per_row(text: str) -> int:
    """Return the maximum count of cells without a reference in any row of `text`."""
    if not _contains_pattern(text, _CELL_WITHOUT_REFERENCE):
        return 0
    return int(pl.Series(text.split("row>")).str.count_matches(_CELL_WITHOUT_REFERENCE).to_numpy().max())


def _build_outside_box_pattern(max_rows: int, max_columns: int) -> str:
    """Match a non-empty cell whose row number exceeds `max_rows`, or whose column number exceeds `max_columns`."""
    far_row = _build_greater_than_pattern(str(max_rows), "0", "9")
    far_column = _build_greater_than_pattern(format_column_letters(max_columns), "A", "Z")
    far_cell = f"(?i-u:{far_column}[0-9]+|[A-Z]+{far_row}){_REST_OF_START_TAG}"
    cell_in_far_row = rf"{far_row}{_REST_OF_START_TAG}(?:\s*<[^<>]*/>)*\s*<[^<>/](?:[^<>]*[^<>/])?>"
    return f"{_REFERENCE}(?:{far_cell}|{cell_in_far_row})"


def _build_greater_than_pattern(numeral: str, lowest_digit: str, highest_digit: str) -> str:
    """Match the numerals that are longer than `numeral`, or equally long and lexicographically greater."""
    any_digit = f"[{lowest_digit}-{highest_digit}]"
    alternatives = [f"{any_digit}{{{len(numeral) + 1},}}"] + [
        f"{numeral[:index]}[{chr(ord(digit) + 1)}-{highest_digit}]{any_digit}{{{len(numeral) - index - 1}}}"
        for index, digit in enumerate(numeral)
        if digit != highest_digit
    ]
    return f"(?:{'|'.join(alternatives)})"
