"""Write tables as CSV or Parquet, and convert them to pandas."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from foretrace.core.atomic_write import write_atomically
from foretrace.core.errors import InputError

RFC_3339 = "%Y-%m-%dT%H:%M:%S%.fZ"
# A spreadsheet that splits on ";" or a tab ignores a quote in the middle of its field. It therefore starts a cell after
# each such delimiter or line break, even inside a quoted value, and may then skip padding and quotes.
CELL_START = r"^|[;\t\r\n]"
PADDING = r'[\s\p{Cc}\p{Cf}"&&[^\t\r\n]]*'
FORMULA_SIGN = r"[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]"  # ASCII and full-width
FORMULA_PATTERN = f"({CELL_START})({PADDING}{FORMULA_SIGN})"
LEADING_CONTROL_PATTERN = r"^[\t\r]"
# A signed number in any common locale: -12.50, -12,50, +1.234,5, -1 234, -1e3, -5%.
INTEGER_PART = r"(?:[0-9]+|[0-9]{1,3}(?:[.,][0-9]{2})*(?:[.,'\u2019 \u00A0\u202F][0-9]{3})+)"
NUMBER_PATTERN = rf"^ *[+\-](?:{INTEGER_PART}(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+\-]?[0-9]+)?(?:[ \u00A0]?%)? *$"
NEEDS_QUOTES_PATTERN = r'[",;\t\r\n]|^$'  # an empty string is quoted to distinguish it from null


def write_table(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `chunks` atomically, as CSV or Parquet according to the suffix of `path`."""
    encode = {".csv": encode_csv, ".parquet": encode_parquet}.get(path.suffix.lower())
    if encode is None:
        raise InputError(f"{path}: the output must end in .csv or .parquet.")
    write_atomically(path, encode(chunks))


def encode_parquet(chunks: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Yield one Parquet file. Polars cannot append to one, so the chunks are held in memory, compressed."""
    parts = []
    for chunk in chunks:
        chunk.write_parquet(part := io.BytesIO())
        parts.append(part.getvalue())
    pl.scan_parquet(parts).sink_parquet(merged := io.BytesIO())
    yield merged.getvalue()


def encode_csv(chunks: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Yield the header and then each chunk as UTF-8 CSV, with text escaped against formula injection."""
    for index, chunk in enumerate(chunks):
        if index == 0:
            yield _encode_rows(pl.DataFrame([chunk.columns], orient="row"))
        yield _encode_rows(chunk)


def _encode_rows(table: pl.DataFrame) -> bytes:
    columns = [
        _escape_formulas(column.cast(pl.String))
        for column in table
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    # Polars quotes faster, but only for its own delimiter.
    needs_custom_quoting = any(column.str.contains("[;\t]").any() for column in columns)
    table.with_columns(map(_quote_fields, columns) if needs_custom_quoting else columns).write_csv(
        buffer := io.BytesIO(),
        include_header=False,
        datetime_format=RFC_3339,
        quote_style="never" if needs_custom_quoting else "necessary",
    )
    return buffer.getvalue()


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Insert an apostrophe wherever a spreadsheet could start a formula. A value that is a number is unchanged."""
    if not column.str.contains(f"{FORMULA_PATTERN}|{LEADING_CONTROL_PATTERN}").any():
        return column
    escaped = column.str.replace_all(FORMULA_PATTERN, "${1}'${2}").str.replace(LEADING_CONTROL_PATTERN, "'$0")
    return column.zip_with(column.str.contains(NUMBER_PATTERN), escaped)


def _quote_fields(column: pl.Series) -> pl.Series:
    """Quote as in RFC 4180, and also the values that contain a semicolon or a tab."""
    needs_quotes = column.str.contains(NEEDS_QUOTES_PATTERN)
    if not needs_quotes.any():
        return column
    quoted = pl.format('"{}"', pl.lit(column).str.replace_all('"', '""', literal=True))
    return pl.select(pl.when(needs_quotes).then(quoted).otherwise(column).alias(column.name)).to_series()


def to_pandas_frame(table: pl.DataFrame) -> Any:
    """Convert `table` column by column, because `DataFrame.to_pandas` requires pyarrow."""
    import pandas

    columns = {}
    for column in table:
        columns[column.name] = pandas.Series(column.to_list() if column.dtype.is_nested() else column.to_numpy())
        if timezone := getattr(column.dtype, "time_zone", None):
            columns[column.name] = columns[column.name].dt.tz_localize("UTC").dt.tz_convert(timezone)
    return pandas.DataFrame(columns)
