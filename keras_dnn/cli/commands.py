"""The commands together. Each imports what it needs when it runs, so that `--help` answers at once."""

import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from keras_dnn.cli.check import check
from keras_dnn.cli.console import BAD_INPUT, literal, notice, tolerate_any_encoding
from keras_dnn.cli.diagnose import diagnose
from keras_dnn.cli.evaluate import evaluate
from keras_dnn.cli.explain import explain
from keras_dnn.cli.export import adopt, export
from keras_dnn.cli.inspect import inspect
from keras_dnn.cli.lesson import lesson
from keras_dnn.cli.parity import parity
from keras_dnn.cli.predict import predict
from keras_dnn.cli.sample import sample
from keras_dnn.cli.train import train
from keras_dnn.cli.tune import tune
from keras_dnn.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def overview() -> None:
    """One dense network, built by hand in NumPy and with Keras, and proven equal."""


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a repeated flag the last value counts. But whoever names two columns means both."""
        given: Any = self.make_parser(ctx).parse_args(list(args))[2]
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple and flag.metavar in ("COLUMN", "LABEL"):
                raise InputError(f"{flag.opts[0]} takes one value, and was given {count} times.")
        return super().parse_args(ctx, args)


for command in (
    inspect,
    train,
    evaluate,
    predict,
    tune,
    export,
    adopt,
    parity,
    check,
    diagnose,
    explain,
    lesson,
    sample,
):
    app.command(cls=Command)(command)


def run() -> None:
    tolerate_any_encoding()
    try:
        app(prog_name="keras-dnn")
    except (InputError, OSError) as error:
        notice(f"Error: {literal(error)}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        notice("Error: there is not enough memory for this. Use fewer rows or columns.")
        sys.exit(BAD_INPUT)
