"""`keras-dnn diagnose`: find out why a Keras model does not learn."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dnn.cli.bars import progress
from keras_dnn.cli.console import DIFFERENT, notice, print_json, print_table, say
from keras_dnn.cli.options import FILE, TABLE, Flag, Group, JsonFlag, Keywords, TableFile, Target, takes
from keras_dnn.report import listings

FIT = Group(
    "As you call fit",
    {
        "epochs": Flag(int, "N", "For how many passes over the rows you train."),
        "batch_size": Flag(int, "N", "The rows in each step. Default: 32."),
        "validation_split": Flag(float, "SHARE", "The share of the last rows that you validate on."),
    },
)


@takes(fit=FIT, reading=TABLE.only("drop", *FILE.flags))
def diagnose(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A compiled model that Keras saved.")],
    file: TableFile,
    target: Target,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Scale the columns first, if your script does.")
    ] = False,
    as_json: JsonFlag = False,
    *,
    fit: Keywords,
    reading: Keywords,
) -> None:
    """Find out why a Keras model's loss is stuck or NaN, and confirm it by retraining a copy.

    The model takes every column but the target, in the file's order and as it stands.
    """
    from keras_dnn import diagnosis as diagnosing
    from keras_dnn.diagnosis.from_files import open_model, read_examples

    loaded = open_model(model)
    X, y = read_examples(loaded, file, target, standardize=standardize, on_notice=notice, **reading)
    with progress("Retraining copies") as report:
        diagnosis = diagnosing.diagnose(loaded, X, y, on_progress=report, **fit)

    if as_json:
        print_json(diagnosis.to_dict())
    else:
        say(diagnosis)
        if diagnosis.layers and not diagnosis.healthy:
            say()
            print_table(*listings.of_layers(diagnosis.layers))
    raise typer.Exit(0 if diagnosis.healthy else DIFFERENT)
