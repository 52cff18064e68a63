"""The flags that several commands share. Each is written once, and a command takes them in groups."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any, NamedTuple

import typer

from keras_dnn.errors import InputError, Option

TableFile = Annotated[
    str, typer.Argument(metavar="FILE", help="CSV, TSV, a workbook or Parquet; or - for standard input.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A .keras file that train wrote.")]
Target = Annotated[str, typer.Option("--target", metavar="COLUMN", help="The column to predict.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

Keywords = dict[str, Any]  # the flags of a group that the user set, as the library's keywords

# A keyword's flag is its own name with dashes, except for these.
RENAMED = {
    "hidden_layer_sizes": "hidden",
    "layer_sizes": "layers",
    "kinds": "kind",
    "n_jobs": "jobs",
    "random_state": "seed",
    "seconds": "time",
}


def flag_of(keyword: str) -> str:
    return "--" + RENAMED.get(keyword, keyword).replace("_", "-")


def spell(option: Option) -> str:
    """The option as one would type it."""
    flag = flag_of(option.name)
    match option.value:
        case bool(on):
            return flag if on else f"--no-{flag[2:]}"
        case dict(pairs):
            return " ".join(f"{flag} '{key}={value}'" for key, value in pairs.items())
        case list(values):
            return " ".join(spell(Option(option.name, value)) for value in values)
        case str(text) if not re.fullmatch(r"[\w.,-]+", text):
            return f"{flag} {text!r}"
    return flag if option.value is ... else f"{flag} {option.value}"


class Flag(NamedTuple):
    kind: Any  # what Typer makes of the text
    metavar: str | None
    help: str
    parse: Callable[[Any], Any] = lambda value: value


class Group(NamedTuple):
    title: str  # of its panel in --help
    flags: Mapping[str, Flag]  # by the library's keyword

    def only(self, *keywords: str) -> "Group":
        return Group(self.title, {keyword: self.flags[keyword] for keyword in keywords})

    def plus(self, **flags: Flag) -> "Group":
        return Group(self.title, {**self.flags, **flags})

    def parameters(self) -> list[inspect.Parameter]:
        found = []
        for keyword, (kind, metavar, text, _) in self.flags.items():
            flag = flag_of(keyword) + (f"/{spell(Option(keyword, False))}" if kind is bool else "")
            option = typer.Option(
                flag, metavar=metavar, help=text, rich_help_panel=self.title, show_default=False
            )
            annotation: Any = Annotated[kind | None, option]
            found.append(
                inspect.Parameter(
                    keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
                )
            )
        return found

    def take(self, arguments: Keywords) -> Keywords:
        found = {}
        for keyword, flag in self.flags.items():
            if (value := arguments.pop(keyword)) not in (None, []):
                try:
                    found[keyword] = flag.parse(value)
                except InputError as error:
                    raise error.after(f"{flag_of(keyword)}: ") from None
        return found


def takes(**groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command each group's flags. They reach it as one argument, named here, that holds Keywords."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            gathered = {name: group.take(arguments) for name, group in groups.items()}
            command(**arguments, **gathered)

        parameters = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        parameters += [parameter for group in groups.values() for parameter in group.parameters()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def given(**options: Any) -> Keywords:
    return {name: value for name, value in options.items() if value is not None}


def refuse(options: Keywords, why: str) -> None:
    if options:
        raise InputError(Option(next(iter(options))), f" {why}.")


def activations(text: str) -> str | tuple[str, ...]:
    names = tuple(name.strip().lower() for name in text.split(","))
    return names if names[1:] else names[0]


def sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\s*[0-9]+(\s*[-, ]\s*[0-9]+)*\s*", text):
        raise InputError(f"write the layers' sizes as whole numbers, such as 64,64; got {text!r}.")
    return tuple(int(size) for size in re.findall("[0-9]+", text))


def _pairs(texts: list[str], form: str) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"write {form}; got {text!r}.")
    return [text.rpartition("=")[::2] for text in texts]


def _missing(texts: list[str]) -> dict[str, list[str]]:
    declared: dict[str, list[str]] = {}
    for column, value in _pairs(texts, "COLUMN=VALUE"):
        declared.setdefault(column, []).append(value)
    return declared


# How one file is written.
FILE = Group(
    "Reading the table",
    {
        "decimal": Flag(str, ".|,", "The decimal mark, where 1,234 could be either."),
        "date_order": Flag(str, "dmy|mdy", "Day or month first, where 01/02/2024 could be either."),
        "separator": Flag(str, "CHARACTER", "What separates the fields; or tab, or space."),
        "header": Flag(bool, None, "Whether the file has a row of names."),
        "sheet": Flag(str, "NAME", "The sheet of a workbook."),
        "all_rows": Flag(bool, None, "Read every row below the header as data, even a note or a total."),
    },
)
# And what its columns are. Training decides this, and the model file remembers it.
TABLE = FILE.plus(
    drop=Flag(list[str], "COLUMN", "Leave this column out. Can be repeated."),
    kinds=Flag(
        list[str],
        "COLUMN=KIND",
        "Read this column as numeric, categorical, date or text. Can be repeated.",
        lambda texts: dict(_pairs(texts, "COLUMN=KIND")),
    ),
    missing=Flag(
        list[str],
        "COLUMN=VALUE",
        "This value, such as 0 or -999, is missing there. Can be repeated.",
        _missing,
    ),
    merge_spellings=Flag(bool, None, "Whether Paris and PARIS are one level. By default the data decides."),
    last_year=Flag(int, "YEAR", "The latest year that two digits can stand for."),
)
NETWORK = Group(
    "The network",
    {
        "layer_sizes": Flag(str, "N0,…,NL", "The widths, from input to output, such as 3,5,1.", sizes),
        "activation": Flag(str, "NAME,…", "Such as relu or tanh: one, or one per hidden layer.", activations),
        "task": Flag(str, "TASK", "binary, multiclass or regression.", str.lower),
        "dropout": Flag(float, "SHARE", "Of the hidden units, dropped in each step."),
        "batch_norm": Flag(bool, None, "Normalise the hidden layers."),
        "l2": Flag(float, "FACTOR", "Add this times ΣW² to the cost."),
        "dtype": Flag(str, "TYPE", "float32 or float64."),
    },
)
