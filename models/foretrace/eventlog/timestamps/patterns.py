"""Regular expressions that split a timestamp into parts. All match lowercase text and use the same group names.

`a`, `b` and `c` are the three date fields in the order of the text, since their meaning is decided later. `hours` and
`minutes` are the UTC offset.
"""

import re

import polars as pl

EXCEL_UNIX_EPOCH_DAY = 25_569  # the Excel day number of 1970-01-01
_MONTH_NAME = r"[a-zà-öø-ɏа-я]{3,12}"
CLOCK_PATTERN = r"""(?<hour> [0-9]{1,2} ) [:.h] (?<minute> [0-9]{2} )
    (?: [:.] (?<second> [0-9]{2} ) (?: [.,:] (?<fraction> [0-9]+ ) )? )? \ ? (?<meridiem> [ap]m (?-u:\b) )?"""
_ZONE = r"(?<zone> z | [a-z]{3,4} | etc/gmt[+-]?[0-9]{1,2} | [a-z]+/[a-z_/]+ (?: -[a-z_]+ )* )"
_OFFSET = r"(?<hours> [+-][0-9]{1,2} ) :? (?<minutes> [0-9]{2} )?"
TIMESTAMP_PATTERN = rf"""(?x)^ (?<a> [0-9]{{1,4}} | {_MONTH_NAME} ) [-/.\ ]+
    (?<b> [0-9]{{1,2}} | {_MONTH_NAME} ) [-/.,\ ]+
    (?<c> [0-9]{{1,4}} ) \.? (?: [t_,/:\ -]+ {CLOCK_PATTERN} )? \ ? {_ZONE}? \ ? (?: {_OFFSET} )? $"""
GROUP_NAMES = re.findall(r"\(\?<(\w+)>", TIMESTAMP_PATTERN)
_COMPACT_DATE = r"^((?:19|20)[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])"
COMPACT_PATTERN = rf"{_COMPACT_DATE}(([01][0-9]|2[0-4])[0-5][0-9]([0-5][0-9]([.,]?[0-9]{{3,}})?)?)?$"

# Substitutions, applied in this order, that convert less common formats to one that `TIMESTAMP_PATTERN` matches.
_REWRITES = {
    r"\s\s+|[^\S ]": " ",
    rf"{_COMPACT_DATE}($|[t _-][0-9]{{1,2}}:)": "$1-$2-$3$4",
    rf"{_COMPACT_DATE}[t _-]?([0-9]{{2}})([0-9]{{2}})([0-9]{{2}})[.,]?([0-9]+)": "$1-$2-$3 $4:$5:$6.$7",
    rf"{_COMPACT_DATE}[t _-]?([0-9]{{2}})([0-9]{{2}})([0-9]{{2}})": "$1-$2-$3 $4:$5:$6",
    rf"{_COMPACT_DATE}[t _-]?([0-9]{{2}})([0-9]{{2}})": "$1-$2-$3 $4:$5",
    rf"^([0-9]{{2}})({_MONTH_NAME})([0-9]{{4}})\b": "$1 $2 $3",
    r"([0-9])(?:st|nd|rd|th|er)\b": "$1",
    r" (?:de|at|um|à|a las|às|om|kl\.?|alle) ": " ",
    r" uhr$| ?\([a-z ]*\)$": "",
    r"([ap])\. ?m\.": "${1}m",
    r"[年月]": "-",
    r"日 ?": " ",
    r" ?\[(.*)\]$": " $1",
    # The format of C's `asctime` and Java's `Date.toString`.
    rf"^(?:\w+ )?({_MONTH_NAME}) ([0-9]{{1,2}}) ([0-9:.]+(?: \S+)?) ([0-9]{{4}})$": "$1 $2 $4 $3",
    # A weekday name before a complete date.
    (
        rf"^[\p{{L}}-]{{2,}}\.?,? "
        rf"((?:[0-9]+|{_MONTH_NAME})[-/. ]+(?:{_MONTH_NAME}|[0-9]+)[-/., ]+[0-9]+(?:$|[^0-9:]))"
    ): "$1",
}

_DIRECTIVES = {
    "Y": "(?<a>[0-9]{4})",
    "y": "(?<a>[0-9]{2})",
    "m": "(?<b>1[0-2]|0?[1-9])",
    "b": rf"(?<b>{_MONTH_NAME})",
    "d": r"\ ?(?<c>3[01]|[12][0-9]|0?[1-9])",
    "H": "(?<hour>2[0-3]|[01]?[0-9])",
    "I": "(?<hour>1[0-2]|0?[1-9])",
    "M": "(?<minute>[0-5]?[0-9])",
    "S": "(?<second>60|[0-5]?[0-9])",
    "f": "(?<fraction>[0-9]{1,9})",
    "p": "(?<meridiem>[ap]m)",
    "z": f"(?:(?<zone>z)|{_OFFSET})",
    "Z": _ZONE,
    "a": r"\p{L}+",
    "%": "%",
}
_SHORTHANDS = {"%T": "%H:%M:%S", "%R": "%H:%M", "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%B": "%b", "%A": "%a", "%e": "%d"}
_SHORTHANDS |= {"%:z": "%z", "%-": "%", "%.f": ".%f"}


def normalize_timestamp_text(text: pl.Series) -> pl.Series:
    """Rewrite the lowercase `text` so that less common formats match `TIMESTAMP_PATTERN`."""
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    return text.str.strip_chars()


def translate_format(time_format: str) -> str | None:
    """Translate a strptime format to a regex with the year in group `a`, the month in `b` and the day in `c`.

    If the format has no time of day, the regex accepts an optional one. Returns None for a format that requires
    strptime itself, such as one with week numbers.
    """
    for shorthand, expansion in _SHORTHANDS.items():
        time_format = time_format.replace(shorthand, expansion)
    pattern = ""
    for directive, literal in re.findall(r"%(.?)|(\s+|[^%])", time_format):
        if not literal and directive not in _DIRECTIVES:
            return None
        pattern += r"\s+" if literal.isspace() else re.escape(literal.lower()) or _DIRECTIVES[directive]
    groups = re.findall(r"\(\?<(\w+)>", pattern)
    if not {"a", "b", "c"} <= set(groups) or len(groups) > len(set(groups)):
        return None
    return f"(?x)^{pattern}" + ("$" if "hour" in groups else rf"(?:\ {CLOCK_PATTERN})?$")
