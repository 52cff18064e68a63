"""`keras-dnn diagnose`: find out why a Keras model does not learn."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dnn.cli.bars import progress
from keras_dnn.cli.console import DIFFERENT, notice, print_json, print_table, say
from keras_dnn.cli.options import RAW_TABLE, Flag, Group, JsonFlag, Keywords, TableFile, Target, takes
from keras_dnn.report import listings

FIT = Group(
    "The arguments of your call to fit",
    {
        "epochs": Flag(int, "N", "The number of passes over the rows."),
        "batch_size": Flag(int, "N", "The number of rows in each step. Default: 32."),
        "validation_split": Flag(float, "SHARE", "The share of rows, from the end, used for validation."),
    },
)


@takes(fit=FIT, reading=RAW_TABLE)
def diagnose(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A compiled model that Keras saved.")],
    file: TableFile,
    target: Target,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Standardise the columns first. Use it if your script does.")
    ] = False,
    as_json: JsonFlag = False,
    *,
    fit: Keywords,
    reading: Keywords,
) -> None:
    """Find out why a Keras model's loss is stuck or NaN, and confirm it by retraining a copy.

    The model's inputs are all columns but the target, in the file's order, with no encoding.
    """
    from keras_dnn.diagnosis import diagnose
    from keras_dnn.diagnosis.from_files import load_keras_model, read_examples

    loaded = load_keras_model(model)
    X, y = read_examples(loaded, file, target, standardize=standardize, on_notice=notice, **reading)
    with progress("Retraining copies") as report:
        diagnosis = diagnose(loaded, X, y, on_progress=report, **fit)

    if as_json:
        print_json(diagnosis.to_dict())
    else:
        say(diagnosis)
        if diagnosis.layers and not diagnosis.healthy:
            say()
            print_table(*listings.layer_table(diagnosis.layers))
    raise typer.Exit(0 if diagnosis.healthy else DIFFERENT)
