"""The flags of the commands that train or score a model."""

import re
import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from keras_dnn.cli.console import notice
from keras_dnn.cli.options import NETWORK, TABLE, Flag, Group, sizes, spell
from keras_dnn.errors import DataWarning, InputError

if TYPE_CHECKING:
    from keras_dnn.tabular.estimators import DNNEstimator
    from keras_dnn.tabular.model_selection.scoring import Scored
    from keras_dnn.tabular.training import Training

ModelOut = Annotated[str, typer.Option("--out", metavar="FILE", help="Where to save the model.")]
THRESHOLD = Flag(float, "P", "Predict the positive label from this probability up.")
Threshold = Annotated[float | None, typer.Option(metavar=THRESHOLD.metavar, help=THRESHOLD.help)]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on the workers of this Dask scheduler.")
]
Report = Annotated[str | None, typer.Option(metavar="FILE", help="Also write the results as one HTML page.")]


def save_model(estimator: "DNNEstimator", path: str) -> None:
    """Save the estimator, and print as a notice what it would raise as a warning."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", DataWarning)
        estimator.save(path)
    for warning in raised:
        notice(warning.message.args[0] if isinstance(warning.message, Warning) else warning.message)


def write_report(result: "Training | Scored", path: str) -> None:
    """A command calls this last, so that nothing else is lost if it fails."""
    from keras_dnn.report.model_page import report_page
    from keras_dnn.report.pages import save_page

    save_page(report_page(result, spell), path)
    notice(f"Wrote the report to {path}.")


def _hidden(text: str) -> tuple[int, ...] | str:
    words: dict[str, tuple[int, ...] | str] = {"none": (), "auto": "auto"}
    return words[text.lower()] if text.lower() in words else sizes(text)


def _class_weights(given: list[str]) -> dict[str, float] | str:
    """A label may itself hold a comma or an equals sign, as in `<=50K=2`."""
    text, pair = ",".join(given), r"(.+?)=\s*(\d+\.?\d*|\.\d+)(?:,|$)"
    if text == "balanced":
        return text
    if not text or re.sub(pair, "", text):
        raise InputError(f"write balanced, or LABEL=WEIGHT such as yes=5; got {text!r}.")
    return {label: float(weight) for label, weight in re.findall(pair, text)}


def _costs(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"write two numbers, such as 1,5; got {text!r}.") from None


READING = TABLE.plus(task=Flag(str, "TASK", "binary, multiclass or regression, if the guess is wrong."))
ROWS = Group(
    "The rows (without these, the split follows the table)",
    {
        "group": Flag(str, "COLUMN", "Rows that share a value are one subject, and are held out together."),
        "split": Flag(str, "random", "Treat the rows as independent."),
        "weight": Flag(str, "COLUMN", "How much each row counts, in training and in the scores."),
    },
)
DECISION = Group(
    "The decision between classes",
    {
        "positive": Flag(str, "LABEL", "The positive one of two labels. By default yes, 1 or the rarer."),
        "threshold": THRESHOLD,
        "costs": Flag(
            str, "FP,FN", "Choose the threshold from the costs of a false alarm and a miss.", _costs
        ),
        "min_precision": Flag(float, "SHARE", "Choose the threshold that gives this precision."),
        "min_recall": Flag(float, "SHARE", "Choose the threshold that gives this recall."),
        "class_weight": Flag(
            list[str], "LABEL=W", "A label's weight; can be repeated. Or balanced.", _class_weights
        ),
    },
)
MODEL = Group(
    "The model (what is left unset follows the table)",
    {
        "hidden_layer_sizes": Flag(
            str, "64,64", "The hidden layers' sizes; none for a linear model.", _hidden
        ),
        **NETWORK.only("activation", "dropout", "batch_norm", "l2", "dtype").flags,
        "loss": Flag(str, "NAME", "For regression: squared, absolute, huber, poisson or quantile."),
        "quantile": Flag(float, "SHARE", "Predict the value that this share of targets stays below."),
        "optimizer": Flag(str, "NAME", "sgd, momentum, nesterov, rmsprop, adam or adamw."),
        "learning_rate": Flag(float, "RATE", "The highest learning rate."),
        "schedule": Flag(str, "NAME", "Of the learning rate: constant or cosine."),
        "epochs": Flag(int, "N", "Passes over the rows."),
        "batch_size": Flag(int, "N", "Rows in each step."),
        "weight_decay": Flag(float, "FACTOR", "Shrinks the weights each step."),
        "early_stopping": Flag(bool, None, "Keep each member's best epoch."),
        "members": Flag(int, "N", "Networks to average."),
        "bins": Flag(int, "N", "Piecewise-linear bins per numeric column; 0 for none."),
        "min_frequency": Flag(int, "N", "Store a level or word only if so many rows have it; 3 by default."),
        "subject_offsets": Flag(bool, None, "Store each subject's code with its offset; on by default."),
        "drop_outliers": Flag(bool, None, "Leave out targets that look like typing errors; on by default."),
        "clip": Flag(
            bool, None, "Keep predictions within 0 or 1 if the targets pile up there; on by default."
        ),
        "engine": Flag(str, "NAME", "Train with keras or numpy."),
        "n_jobs": Flag(int, "N", "Members to train at once; -1 for one on each core."),
        "random_state": Flag(int, "N", "The same seed gives the same model. The default is 0."),
    },
)
