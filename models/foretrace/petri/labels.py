"""Label maps from a net's transition labels to a log's activities: CSV parsing and fuzzy-match suggestions."""

import csv
import io
from collections.abc import Collection

from rapidfuzz import fuzz, process, utils

from foretrace.core.errors import InputError
from foretrace.eventlog import value_parsing
from foretrace.eventlog.formats.text_decoding import SEPARATORS, decode_text

MIN_SIMILARITY_PERCENT = 85  # matches one or two typos, but not "Approve claim" with "Reject claim"


def read_label_map(data: bytes) -> dict[str, str]:
    """Parse CSV rows of (label, activity). A title or header row is harmless, since it matches no label of the net."""
    text = decode_text(data, None).text
    try:
        candidate_tables = [
            [
                [label for cell in row if (label := value_parsing.normalize_label(cell))]
                for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            ]
            for separator in SEPARATORS
        ]
    except csv.Error as error:
        raise InputError(f"the label map is not valid CSV: {error}.") from None
    rows = max(candidate_tables, key=lambda table: sum(len(row) == 2 for row in table))
    label_map: dict[str, str] = {}
    for line_number, row in enumerate(rows, 1):
        if len(row) > 2:
            raise InputError(
                f"line {line_number} of the label map has {len(row)} cells. "
                "Use two: the net's label and the log's activity."
            )
        if len(row) == 2 and label_map.setdefault(row[0], row[1]) != row[1]:
            raise InputError(f"line {line_number} of the label map maps '{row[0]}' to more than one activity.")
    if not label_map:
        raise InputError("the label map needs two columns: the net's label, then the log's activity.")
    return label_map


def suggest_label_map(labels: Collection[str], activities: Collection[str]) -> dict[str, str]:
    """Match unmatched `labels` to unmatched `activities` that differ only in case or spelling.

    A label gets a suggestion only if its best match is unique and has the same digits.
    """
    suggestions = {}
    for label in labels:
        matches = process.extract(
            label,
            activities,
            scorer=fuzz.ratio,
            processor=utils.default_process,
            limit=2,
            score_cutoff=MIN_SIMILARITY_PERCENT,
        )
        if (
            matches
            and (len(matches) == 1 or matches[0][1] > matches[1][1])
            and _extract_digits(label) == _extract_digits(matches[0][0])
        ):
            suggestions[label] = matches[0][0]
    return suggestions


def _extract_digits(name: str) -> list[str]:
    return [character for character in name if character.isdigit()]
