"""`keras-dnn export` and `keras-dnn adopt`: export a model, and take fine-tuned weights back."""

from typing import Annotated

import typer

from keras_dnn.cli.console import print_table, say
from keras_dnn.cli.options import ModelFile
from keras_dnn.cli.training_options import ModelOut

INPUT_TYPES = {
    "numeric": "float64",
    "date": "float64, days since 1970",
    "categorical": "string",
    "text": "string",
}


def export(
    model: ModelFile,
    out: Annotated[str, typer.Option(metavar="PATH", help="A .onnx file, or a folder for a SavedModel.")],
) -> None:
    """Export a model for ONNX Runtime or TensorFlow Serving, and check that it predicts the same."""
    from keras_dnn.files import check_output
    from keras_dnn.tabular.export import formats
    from keras_dnn.tabular.export.model_file import load_model

    if out.lower().endswith(".onnx"):
        check_output(out, model)
    trained = load_model(model)
    input_names = formats.export(trained, out)
    rows = [
        [column.name, input_names[column.name], INPUT_TYPES[column.kind]]
        for column in trained.columns
        if column.name in input_names
    ]
    print_table(["Column", "Input, of shape (rows, 1)", "Holds"], rows)
    say(f"\nWrote {out}. On {formats.PROBE_ROWS} test rows, it gives the same results as predict.")


def adopt(
    model: ModelFile,
    tuned: Annotated[str, typer.Argument(metavar="TUNED", help="That model, fine-tuned and saved by Keras.")],
    out: ModelOut = "adopted.keras",
) -> None:
    """Copy weights that were fine-tuned in Keras back into a model, so that predict can use them."""
    from keras_dnn.tabular import fine_tuning
    from keras_dnn.tabular.export.model_file import check_model_path

    check_model_path(out, model, tuned)
    fine_tuning.adopt(model, tuned).save(out)
    say(f"Saved {out}: {model} with the members' weights from {tuned}.")
