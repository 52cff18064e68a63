"""The flags that say how to read a table, shared by every command that reads one."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from keras_dnn.cli.options import panel

_option = panel("Reading the table")


TableFile = Annotated[
    str, typer.Argument(metavar="FILE", help="A CSV, TSV, xlsx or Parquet file, or - for standard input.")
]

# What the columns are. Training decides this, and the model file remembers it.
Drop = Annotated[list[str] | None, _option("--drop", "COLUMN", "Leave this column out. Can be repeated.")]
Kind = Annotated[
    list[str] | None,
    _option("--kind", "COLUMN=KIND", "Read this column as numeric, categorical or date. Can be repeated."),
]
Missing = Annotated[
    list[str] | None,
    _option("--missing", "COLUMN=VALUE", "This value, such as 0 or -999, is missing there. Can be repeated."),
]

# How one file is written. Each goes to the reader's keyword of the same name.
Decimal = Annotated[str | None, _option("--decimal", ".|,", "The decimal mark, where 1,234 could be either.")]
DateOrder = Annotated[
    str | None, _option("--date-order", "dmy|mdy", "Day or month first, where 01/02/2024 could be either.")
]
Separator = Annotated[
    str | None, _option("--separator", "CHARACTER", "What separates the fields; or tab, or space.")
]
Header = Annotated[bool | None, _option("--header/--no-header", None, "Whether the file has a row of names.")]
Sheet = Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")]


def column_options(drop: Drop, kind: Kind, missing: Missing) -> dict[str, Any]:
    """The `drop`, `kinds` and `missing` keywords of `read_table`."""
    declared: dict[str, list[str]] = {}
    for column, value in _pairs(missing, "--missing COLUMN=VALUE"):
        declared.setdefault(column, []).append(value)
    return {"drop": drop or (), "kinds": dict(_pairs(kind, "--kind COLUMN=KIND")), "missing": declared}


def file_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Of a command's arguments, those that say how the file is written."""
    return {name: arguments[name] for name in ("decimal", "date_order", "separator", "header", "sheet")}


def _pairs(given: list[str] | None, form: str) -> Iterator[tuple[str, str]]:
    for text in given or ():
        column, equals, value = text.rpartition("=")
        if not equals:
            raise ValueError(f"Write {form}; got {text!r}.")
        yield column, value
