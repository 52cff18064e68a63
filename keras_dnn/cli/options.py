"""What the commands' flags have in common: a panel in `--help`, and being set or not."""

from collections.abc import Callable
from typing import Any

import typer


def panel(title: str) -> Callable[[str, str | None, str], Any]:
    """A maker of flags that `--help` lists together, under this title."""

    def option(flag: str, metavar: str | None, description: str) -> Any:
        return typer.Option(
            flag, metavar=metavar, help=description, rich_help_panel=title, show_default=False
        )

    return option


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def refuse(options: dict[str, Any], why: str) -> None:
    if options:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} {why}.")
