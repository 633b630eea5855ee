"""Lookup of month names in English and in the other languages of `LANGUAGES`."""

from collections.abc import Collection
from functools import cache

LANGUAGES = ("de", "de_AT", "fr", "es", "it", "nl", "pt", "pl", "cs", "sv", "da", "nb", "fi", "tr", "ro", "hu", "ru")
WINDOWS_GERMAN_MONTHS = {"mrz": 3}  # an abbreviation that differs from Unicode CLDR's


def resolve_month_numbers(tokens: Collection[str]) -> dict[str, int]:
    """Map the lowercase `tokens` to month numbers, in the language that matches the most. English wins a tie.

    A token matches if it is a prefix of the names of exactly one month. Unmatched tokens are omitted.
    """
    best_matches: dict[str, int] = {}
    for language in ("en", *LANGUAGES):
        if len(best_matches) == len(tokens):
            break
        months = {
            token: {month for name, month in _load_month_names(language).items() if name.startswith(token)}
            for token in tokens
        }
        matches = {token: min(numbers) for token, numbers in months.items() if len(numbers) == 1}
        best_matches = max(best_matches, matches, key=len)
    return best_matches


@cache
def _load_month_names(language: str) -> dict[str, int]:
    from babel.dates import get_month_names  # imported lazily: only a log with month names needs it

    names = {
        name.lower().rstrip("."): month
        for names_by_month in (
            get_month_names("wide", "format", language),
            get_month_names("wide", "stand-alone", language),
            get_month_names("abbreviated", "format", language),
        )
        for month, name in names_by_month.items()
    }
    return names | WINDOWS_GERMAN_MONTHS if language.startswith("de") else names
