"""`keras-dnn check`: find the mistake in a hand-written network."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dnn.cli.console import BAD_INPUT, DIFFERENT, notice, print_json, say
from keras_dnn.cli.options import NETWORK, JsonFlag, Keywords, spell, takes


@takes(design=NETWORK.only("layer_sizes", "activation", "task"))
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Your network, as .py or .ipynb.")],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time limit for running your code.")
    ] = 10.0,
    hint: Annotated[
        str,
        typer.Option(metavar="LEVEL", help="How much to reveal about a mistake: where, cause or formula."),
    ] = "formula",
    as_json: JsonFlag = False,
    *,
    design: Keywords,
) -> None:
    """Check your own NumPy network, written in any style, and name its mistakes.

    This runs the file's code, with no sandbox. The activation and task are detected unless you give them.
    """
    from keras_dnn.checker.api import check

    notice(f"Running the code in {file.name} in a child process, with a time limit but no sandbox.")
    result = check(file, timeout=timeout, hint=hint, **design)
    if as_json:
        print_json(result.to_dict(spell))
    else:
        say(result.report(spell))
    if not result.passed:
        raise typer.Exit(DIFFERENT if result.failed else BAD_INPUT)
