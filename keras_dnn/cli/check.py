"""`keras-dnn check`: find the mistake in a hand-written network."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from keras_dnn.cli.console import BAD_INPUT, DIFFERENT, JsonFlag, notice, print_json, say

SKIPPED_SHOWN = 12


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Your network, as .py or .ipynb.")],
    activation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of the hidden layers: one, or one each, as in relu,tanh."),
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="binary, multiclass or regression.")
    ] = None,
    layers: Annotated[
        str | None, typer.Option(metavar="SIZES", help="For code that takes one shape only, as in 2,4,1.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The time limit.")] = 10.0,
    as_json: JsonFlag = False,
) -> None:
    """Run your own NumPy network against the reference, and name its mistakes.

    This runs the file's code, with no sandbox. The activation and task are recognised unless you give them.
    """
    from keras_dnn.parity.checking.api import check
    from keras_dnn.parity.networks import widths

    sizes = widths(layers) if layers else None
    notice(f"Running the code in {file.name}: in a child process with a time limit, which is no sandbox.")
    result = check(
        file,
        activation=[name.strip().lower() for name in activation.split(",")] if activation else None,
        task=task and task.lower(),
        layer_sizes=sizes,
        timeout=timeout,
    )
    if as_json:
        print_json(result.to_dict())
    else:
        shown, rest = result.skipped[:SKIPPED_SHOWN], result.skipped[SKIPPED_SHOWN:]
        say(replace(result, skipped=[*shown, f"and {len(rest)} more, which --json lists"] if rest else shown))
    if not result.passed:
        raise typer.Exit(DIFFERENT if result.failed else BAD_INPUT)
