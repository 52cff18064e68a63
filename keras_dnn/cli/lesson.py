"""`keras-dnn lesson`: run a short experiment and print its findings."""

from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer

from keras_dnn.cli.bars import progress
from keras_dnn.cli.console import notice, print_json, print_table, say, stdout
from keras_dnn.cli.options import Flag, Group, JsonFlag, Keywords, takes
from keras_dnn.errors import InputError
from keras_dnn.files import check_output

SETTINGS = Group(
    "The lesson's settings",
    {
        "learning_rate": Flag(float, "RATE", "The learning rate. By default most lessons try several."),
        "depth": Flag(int, "N", "The number of hidden layers."),
        "width": Flag(int, "N", "The number of units in each hidden layer."),
        "activation": Flag(str, "NAME", "Such as relu, tanh or sigmoid.", str.lower),
        "epochs": Flag(int, "N", "The number of passes over the examples."),
        "data": Flag(
            str, "SOURCE", "For the activations lesson: digits, mnist (downloaded) or a mnist.npz file."
        ),
    },
)


@takes(settings=SETTINGS)
def lesson(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The lesson to run. Leave it out to list them.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the plot: .png, .svg or .pdf.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed for the weights, batches and split.")] = 0,
    as_json: JsonFlag = False,
    *,
    settings: Keywords,
) -> None:
    """Run a short experiment, and explain what it measured."""
    from keras_dnn.teaching import lessons

    if name is None:
        if plot or settings:
            raise InputError(f"Name the lesson to run: {', '.join(lessons.LESSONS)}.")
        if as_json:
            print_json({"lessons": lessons.LESSONS})
        else:
            print_table(["Lesson", "Asks"], lessons.LESSONS.items())
            say("\nRun one with: keras-dnn lesson NAME [--plot FILE]")
        return
    if plot:
        from keras_dnn.report.figures import figure_format, save_figure
        from keras_dnn.report.lesson_plot import lesson_plot

        figure_format(plot)
        check_output(plot, settings.get("data"))

    with progress("Running the lesson") as advance:
        result = lessons.lesson(name, seed=seed, on_progress=advance, **settings)
    if as_json:
        keys = "settings", "setup", "measurements", "findings"
        print_json({"lesson": name} | {key: getattr(result, key) for key in keys})
    else:
        say(result.title, style="bold")
        say(paragraph(result.setup))
        for headers, rows in result.tables:
            say()
            print_table(headers, rows)
        for finding in result.findings:
            say("\n" + paragraph(finding))
    if plot:
        save_figure(lesson_plot(result), plot)
        notice(f"Saved the plot to {plot}")


def paragraph(text: str) -> str:
    """Wrap text to the terminal's width, or to 100 characters if that is less."""
    return fill(text, min(stdout.width, 100), break_on_hyphens=False)
