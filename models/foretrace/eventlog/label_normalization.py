"""Spelling normalization: maps spelling variants of an activity or category to one canonical spelling."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from foretrace.eventlog import value_parsing
from foretrace.eventlog.value_parsing import CellValue

if TYPE_CHECKING:  # the service starts without importing polars
    import polars as pl

Entry = TypeVar("Entry")
KeyFunction = Callable[[str], str]  # returns the same key for all spellings of one label

_OPAQUE_ID = re.compile(r"(?=.*[0-9])[0-9A-Za-z]{15,}")  # case-sensitive ids, such as Salesforce's


def compute_activity_key(name: str) -> str:
    """Return the normalization key of an activity. Single letters keep their case: logs may use both `a` and `A`."""
    label = value_parsing.normalize_label(name)
    return label if len(label) == 1 else _fold_text(label)


def compute_category_key(value: CellValue) -> str:
    """Return the normalization key of a category, which is empty for a missing value."""
    return _fold_text(value_parsing.normalize_category(value) or "")


def _fold_text(text: str) -> str:
    """Normalize letter case, character width and whitespace, and remove a trailing period."""
    normalized = " ".join(unicodedata.normalize("NFKC", text).split())
    normalized = normalized.removesuffix(".").rstrip() or normalized
    return normalized if _OPAQUE_ID.fullmatch(normalized) else normalized.casefold()


def build_spelling_replacements(
    column: "pl.Series", key_function: KeyFunction, preferred_spellings: Sequence[str] = ()
) -> dict[str, str]:
    """Map each non-canonical value of `column` to its canonical spelling.

    The canonical spelling is the entry of `preferred_spellings` with the same key, or else the most frequent one.
    """
    vocabulary = LabelVocabulary({name: name for name in preferred_spellings}, key_function)
    spellings_by_key, replacements = dict[str, str](), {}
    counts = column.drop_nulls().rename("text").value_counts().sort("count", "text", descending=[True, False])
    for text in counts["text"]:
        spelling = vocabulary.find_entry(text) or spellings_by_key.setdefault(key_function(text), text)
        if spelling != text:
            replacements[text] = spelling
    return replacements


class LabelVocabulary(Generic[Entry]):
    """A mapping from label to entry that also matches spelling variants.

    An exact match takes precedence. Among labels with the same key the first wins, so pass the most frequent first.
    """

    def __init__(self, entries: dict[str, Entry], key_function: KeyFunction) -> None:
        self.exact_entries, self._key_function = entries, key_function
        self._normalized_entries = {key_function(label): entry for label, entry in reversed(entries.items())}

    def find_entry(self, text: str) -> Entry | None:
        if text in self.exact_entries:
            return self.exact_entries[text]
        return self._normalized_entries.get(self._key_function(text))


def find_activity(name: str, activities: Sequence[str]) -> str | None:
    """Return the entry of `activities` that equals `name` after spelling normalization."""
    vocabulary = LabelVocabulary({activity: activity for activity in activities}, compute_activity_key)
    return vocabulary.find_entry(value_parsing.normalize_label(name))
