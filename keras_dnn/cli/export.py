"""`keras-dnn export` and `keras-dnn adopt`: a model leaves for another system, and its weights come back."""

from typing import Annotated

import typer

from keras_dnn.cli.console import print_table, say
from keras_dnn.cli.options import ModelFile
from keras_dnn.cli.training_options import ModelOut

FORMS = {"numeric": "float64", "date": "float64, days since 1970", "categorical": "string", "text": "string"}


def export(
    model: ModelFile,
    out: Annotated[
        str, typer.Option(metavar="PATH", help="A file that ends in .onnx, or a SavedModel's folder.")
    ],
) -> None:
    """Write a model for ONNX Runtime or TensorFlow Serving, once it is seen to answer the same there."""
    from keras_dnn.files import check_output
    from keras_dnn.tabular.export import formats as exporting
    from keras_dnn.tabular.export.model_file import load_model

    if out.lower().endswith(".onnx"):
        check_output(out, model)
    trained = load_model(model)
    names = exporting.export(trained, out)
    rows = [[c.name, names[c.name], FORMS[c.kind]] for c in trained.columns if c.name in names]
    print_table(["Column", "Input, of shape (rows, 1)", "Holds"], rows)
    say(f"\nWrote {out}. Its answers to {exporting.PROBE_ROWS} trial rows equal those of predict.")


def adopt(
    model: ModelFile,
    tuned: Annotated[str, typer.Argument(metavar="TUNED", help="The same model, as Keras saved it.")],
    out: ModelOut = "adopted.keras",
) -> None:
    """Take weights that were fine-tuned in Keras back into a model, so that predict can use them."""
    from keras_dnn.tabular import fine_tuning
    from keras_dnn.tabular.export.model_file import check_model_path

    check_model_path(out, model, tuned)
    fine_tuning.adopt(model, tuned).save(out)
    say(f"Saved {out}: {model} with the members' weights from {tuned}.")
