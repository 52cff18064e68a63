"""The flags that several commands share.

A `Flag` describes one option, and a `Group` is a panel of them in `--help`. The decorator `takes` adds groups
to a command, which receives each as a dict of the library's keyword arguments.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, NamedTuple

import typer

from keras_dnn.errors import InputError, Option

TableFile = Annotated[
    str, typer.Argument(metavar="FILE", help="CSV, TSV, a workbook or Parquet; or - for standard input.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A .keras file from train or tune.")]
Target = Annotated[str, typer.Option("--target", metavar="COLUMN", help="The column to predict.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

Keywords = dict[str, Any]  # the flags of a group that the user set, as the library's keywords

# A keyword's flag is its own name with dashes, except for these.
RENAMED = {
    "hidden_layer_sizes": "hidden",
    "layer_sizes": "layers",
    "kinds": "kind",
    "monotonic_cst": "increasing/--decreasing",
    "n_jobs": "jobs",
    "random_state": "seed",
}


def flag_of(keyword: str) -> str:
    """Return the flag for one of the library's keywords: `--batch-size` for `batch_size`."""
    return "--" + RENAMED.get(keyword, keyword).replace("_", "-")


def spell(option: Option) -> str:
    """Write an option as it would be typed on the command line."""
    flag = flag_of(option.name)
    match option.value:
        case bool(on):
            return flag if on else f"--no-{flag[2:]}"
        case dict(pairs):
            escaped = (f"{key}={value}".replace("'", r"'\''") for key, value in pairs.items())
            return " ".join(f"{flag} '{pair}'" for pair in escaped)
        case list(values):
            return " ".join(spell(Option(option.name, value)) for value in values)
        case str(text) if not re.fullmatch(r"[\w.,-]+", text):
            return f"{flag} {text!r}"
    return flag if option.value is ... else f"{flag} {option.value}"


class Flag(NamedTuple):
    """One command-line option. It has no default of its own: if it is not set, the library's applies."""

    kind: Any  # the type that Typer converts the text to
    metavar: str | None
    help: str
    parse: Callable[[Any], Any] = lambda value: value  # from that type to what the library takes


class Group(NamedTuple):
    """Related flags, which `--help` shows in one panel."""

    title: str  # the panel's heading
    flags: Mapping[str, Flag]  # by the library's keyword

    def only(self, *keywords: str) -> "Group":
        """Return a group with only these flags."""
        return Group(self.title, {keyword: self.flags[keyword] for keyword in keywords})

    def plus(self, **flags: Flag) -> "Group":
        """Return a group with these flags added."""
        return self._replace(flags={**self.flags, **flags})

    def parameters(self) -> Iterator[Parameter]:
        """Yield each flag as the function parameter that Typer expects."""
        for keyword, flag in self.flags.items():
            name = flag_of(keyword)
            if flag.kind is bool:
                name += f"/--no-{name[2:]}"
            option = typer.Option(
                name, metavar=flag.metavar, help=flag.help, rich_help_panel=self.title, show_default=False
            )
            annotation: Any = Annotated[flag.kind | None, option]
            yield Parameter(keyword, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def pop_from(self, arguments: Keywords) -> Keywords:
        """Remove this group's flags from `arguments`, and return the parsed values of those that were set."""
        keywords = {}
        for keyword, flag in self.flags.items():
            value = arguments.pop(keyword)
            if value not in (None, []):
                try:
                    keywords[keyword] = flag.parse(value)
                except InputError as error:
                    raise error.with_prefix(f"{flag_of(keyword)}: ") from None
        return keywords


def takes(**groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add groups of flags to a command.

    With `takes(reading=FILE)`, the command's argument `reading` is a dict of the FILE flags that were set.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            gathered = {name: group.pop_from(arguments) for name, group in groups.items()}
            command(**arguments, **gathered)

        # Typer reads a command's flags from its signature, so `run` gets one that lists them all.
        parameters = [p for p in signature(command).parameters.values() if p.name not in groups]
        for group in groups.values():
            parameters += group.parameters()
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def given(**options: Any) -> Keywords:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def refuse(options: Keywords, why: str) -> None:
    """Raise an InputError that names the first of these options, if there are any."""
    if options:
        raise InputError(Option(next(iter(options))), f" {why}.")


def parse_activations(text: str) -> str | tuple[str, ...]:
    """Parse one activation's name, or a comma-separated name for each hidden layer."""
    names = tuple(name.strip().lower() for name in text.split(","))
    return names if len(names) > 1 else names[0]


def parse_sizes(text: str) -> tuple[int, ...]:
    """Parse layer sizes, separated by commas, dashes or spaces."""
    if not re.fullmatch(r"\s*[0-9]+(\s*[-, ]\s*[0-9]+)*\s*", text):
        raise InputError(f"write the layers' sizes as whole numbers, such as 64,64; got {text!r}.")
    return tuple(int(size) for size in re.findall("[0-9]+", text))


def _parse_pairs(texts: list[str], form: str) -> Iterator[tuple[str, str]]:
    """Split each text at its last equals sign, since a column's name may hold one too."""
    for text in texts:
        column, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"write {form}; got {text!r}.")
        yield column, value


def _parse_missing(texts: list[str]) -> dict[str, list[str]]:
    """Collect, for each column, the values that were declared to mean missing."""
    declared: dict[str, list[str]] = {}
    for column, value in _parse_pairs(texts, "COLUMN=VALUE"):
        declared.setdefault(column, []).append(value)
    return declared


# The format of a file, which may differ between training and prediction.
FILE = Group(
    "Reading the table",
    {
        "decimal": Flag(str, ".|,", "The decimal mark, for ambiguous numbers such as 1,234."),
        "date_order": Flag(str, "dmy|mdy", "Day or month first, for ambiguous dates such as 01/02/2024."),
        "separator": Flag(str, "CHARACTER", "The field separator: a character, or the word tab or space."),
        "header": Flag(bool, None, "Whether the file has a row of column names."),
        "sheet": Flag(str, "NAME", "Which sheet of a workbook to read."),
        "encoding": Flag(str, "NAME", "That of a text file which is not UTF-8, such as cp1252 or gbk."),
        "all_rows": Flag(bool, None, "Read every row below the header as data, even a note or a total."),
    },
)
# The format, and the meaning of the columns. Training decides this, and the model file remembers it.
TABLE = FILE.plus(
    drop=Flag(list[str], "COLUMN", "Leave this column out. Can be repeated."),
    kinds=Flag(
        list[str],
        "COLUMN=KIND",
        "Read this column as numeric, categorical, date or text. Can be repeated.",
        lambda texts: dict(_parse_pairs(texts, "COLUMN=KIND")),
    ),
    missing=Flag(
        list[str],
        "COLUMN=VALUE",
        "Treat this value, such as -999, as missing in this column. Can be repeated.",
        _parse_missing,
    ),
    merge_spellings=Flag(bool, None, "Whether Paris and PARIS are one level. By default the data decides."),
    last_year=Flag(int, "YEAR", "The latest year that a two-digit year can mean."),
)
# For commands that may feed the columns, unencoded, to the user's own Keras model.
RAW_TABLE = TABLE.only("drop", *FILE.flags)
NETWORK = Group(
    "The network",
    {
        "layer_sizes": Flag(str, "N0,…,NL", "The widths, from input to output, such as 3,5,1.", parse_sizes),
        "activation": Flag(
            str,
            "NAME,…",
            "Such as relu or tanh. Give one for all hidden layers, or one for each.",
            parse_activations,
        ),
        "task": Flag(str, "TASK", "binary, multiclass or regression.", str.lower),
        "dropout": Flag(float, "SHARE", "The share of hidden units to drop in each step."),
        "batch_norm": Flag(bool, None, "Use batch normalisation in the hidden layers."),
        "l2": Flag(float, "FACTOR", "The L2 penalty: add this factor times ΣW² to the cost."),
        "dtype": Flag(str, "TYPE", "float32 or float64."),
    },
)
