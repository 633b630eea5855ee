"""Rewrite the worksheets of an XLSX package that calamine cannot load, without empty rows, empty columns and errors."""

import io
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

from lxml import etree

from foretrace.core import limits, xml_parsing
from foretrace.core.errors import InputError
from foretrace.eventlog.formats.worksheet_scan import format_column_letters, requires_compaction

_CELL_REFERENCE = re.compile(r"([A-Za-z]{1,7})([0-9]{1,10})")


@dataclass(frozen=True)
class SheetLayout:
    """The original, 1-based number of each row and column of a compacted sheet."""

    row_numbers: list[int]
    column_numbers: list[int]
    is_truncated: bool  # too sparse even without empty rows and columns, so the remaining rows were not copied


def compact_workbook(data: bytes) -> tuple[bytes, dict[str, SheetLayout]]:
    """Return the workbook to load, and the layout of each sheet that was compacted, by sheet name."""
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        sheet_names = {}
        for name, member in _find_worksheets(package):
            with package.open(member) as stream:
                if requires_compaction(stream, member.file_size):
                    sheet_names[member.filename] = name
        if not sheet_names:
            return data, {}
        output, layouts = io.BytesIO(), {}
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as compacted:
            for filename in dict.fromkeys(package.namelist()):
                with package.open(filename) as source, compacted.open(filename, "w", force_zip64=True) as target:
                    if filename in sheet_names:
                        layouts[sheet_names[filename]] = _compact_sheet(source, target)
                    else:
                        shutil.copyfileobj(source, target)
    return output.getvalue(), layouts


def _find_worksheets(package: zipfile.ZipFile) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Yield the name and the zip member of each XML worksheet. An XLSB package has none."""
    members = {_normalize_part_name(member.filename): member for member in package.infolist()}
    for part_name, member in members.items():
        directory, filename = posixpath.split(part_name)
        relationships = members.get(posixpath.join(directory, "_rels", f"{filename}.rels"))
        if not (relationships and filename.endswith(".xml") and filename.startswith("workbook")):
            continue
        targets = {
            element.get("Id"): _normalize_part_name(posixpath.join(directory, element.get("Target", "")))
            for element in _find_elements(package, relationships, "Relationship")
        }
        for sheet in _find_elements(package, member, "sheet"):
            relationship_id = next((value for key, value in sheet.items() if key.endswith(("}id", ":id"))), None)
            target = targets.get(relationship_id, "")
            if worksheet := members.get(target) or members.get(target.removeprefix(f"{directory}/")):
                yield sheet.get("name", ""), worksheet


def _normalize_part_name(name: str) -> str:
    return posixpath.normpath(posixpath.join("/", name.replace("\\", "/").lower())).lstrip("/")


def _find_elements(package: zipfile.ZipFile, member: zipfile.ZipInfo, tag: str) -> Iterator[xml_parsing.Element]:
    """Yield the elements named `tag` in `member`. The parser recovers from malformed XML, as calamine's does."""
    with package.open(member) as stream:
        yield from etree.parse(stream, etree.XMLParser(recover=True, **xml_parsing.SAFE_PARSER_OPTIONS)).iter(
            f"{{*}}{tag}"
        )


def _compact_sheet(source: IO[bytes], target: IO[bytes]) -> SheetLayout:
    """Copy the non-empty cells to `target`. Rows and columns are renumbered in order of first use, in one pass."""
    row_labels, column_labels = dict[int, str](), dict[int, str]()
    cell_count, row_number, is_truncated = 0, 0, False
    target.write(b"<worksheet><sheetData>")
    for _, row in etree.iterparse(source, tag="{*}row", **xml_parsing.SAFE_PARSER_OPTIONS):
        row_number, column_number = _parse_row_number(row.get("r"), row_number + 1), 0
        for cell in list(row):
            cell_row_number, column_number = _parse_cell_reference(cell.get("r"), row_number, column_number + 1)
            if not _has_value(cell):
                row.remove(cell)
                continue
            if cell_row_number not in row_labels:
                row_labels[cell_row_number] = str(len(row_labels) + 1)
            if column_number not in column_labels:
                column_labels[column_number] = format_column_letters(len(column_labels) + 1)
            cell.set("r", column_labels[column_number] + row_labels[cell_row_number])
            cell_count += 1
        max_box_cells = max(limits.MAX_SPARSE_SHEET_CELLS, limits.MAX_SHEET_CELLS_PER_VALUE * cell_count)
        if is_truncated := len(row_labels) * len(column_labels) > max_box_cells:
            break
        if len(row):
            row.attrib.clear()
            target.write(etree.tostring(row, encoding="utf-8", with_tail=False))
        row.clear()
        for previous in list(row.itersiblings(preceding=True)):
            if (parent := previous.getparent()) is not None:
                parent.remove(previous)
    target.write(b"</sheetData></worksheet>")
    return SheetLayout(list(row_labels), list(column_labels), is_truncated)


def _has_value(cell: xml_parsing.Element) -> bool:
    """Return whether the last child, which follows an optional formula, is a value. An error counts as missing."""
    if not len(cell) or cell.get("t") == "e":
        return False
    value = cell[-1]
    return bool(len(value) or (value.text and xml_parsing.get_local_name(value) == "v"))


def _parse_row_number(reference: str | None, default: int) -> int:
    return default if reference is None else _parse_cell_reference(f"A{reference}", default, 1)[0]


def _parse_cell_reference(reference: str | None, default_row: int, default_column: int) -> tuple[int, int]:
    """Return the 1-based row and column numbers."""
    if reference is None:
        return default_row, default_column
    if not (match := _CELL_REFERENCE.fullmatch(reference)):
        raise InputError(f"the workbook has the invalid cell reference '{reference[:40]}'. Save it again in Excel.")
    return int(match[2]), _parse_column_letters(match[1])


@lru_cache(maxsize=1 << 14)
def _parse_column_letters(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))
