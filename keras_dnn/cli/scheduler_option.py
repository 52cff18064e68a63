"""The flag that moves the work of train and tune to a cluster."""

from typing import Annotated

import typer

Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Train on the workers of this Dask scheduler."),
]
