"""What each part of the untuned model is worth: `python -m benchmarks.ablation FOLDER`.

FOLDER is as for `benchmarks.accuracy`. Each training file lends some rows for validation, and the test
files are not read. A figure is the validation loss without the part, over the loss with it.
"""

import argparse
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split

import keras_dnn
from benchmarks.accuracy import loss_of
from keras_dnn.cli.console import say
from keras_dnn.tabular.ensemble.defaults import DEEP, GUIDED, LARGE_TABLE, WHITENED

ENSEMBLE = "keras_dnn.tabular.ensemble"
PREPROCESSING = "keras_dnn.tabular.preprocessing"
# For each part: what to replace in order to remove it, and with what.
PARTS = {
    "Bins": (f"{PREPROCESSING}.encoder_fitting.with_bins", lambda encoder, *_: encoder),
    "Relevance": (
        f"{PREPROCESSING}.encoder_fitting.fit_relevance",
        lambda encoder, *_: np.ones(len(encoder.numbers + encoder.categories)),
    ),
    "Crosses": (f"{PREPROCESSING}.crossing.MOST_CROSSES", 0),
    "Smooth style": (f"{ENSEMBLE}.defaults.SMOOTH", GUIDED),
    "Each member's temperature": ("scratch_ref.training.validation.INVERSE_TEMPERATURES", (1.0,)),
    "Weight averaging": ("scratch_ref.training.loop.moving_average", lambda average, latest, decay: latest),
    "Extrapolation": ("keras_dnn.tabular.fitting.edge_slopes", lambda *_: {}),
    # A large table has none of these.
    "Deep style": (f"{ENSEMBLE}.defaults.DEEP", WHITENED),
    "Whitened style": (f"{ENSEMBLE}.defaults.WHITENED", DEEP),
    "Pilot run": (f"{ENSEMBLE}.rounds.after_pilot", lambda jobs, *_: list(jobs)),
    "Styles' weights": ("keras_dnn.tabular.fitting.weight_members", lambda results, *_: results),
    "The ensemble's temperature": (f"{ENSEMBLE}.calibration.LOGIT_FACTORS", (1.0,)),
}


def validation_loss(table: pd.DataFrame, target: str, task: str, seed: int, without: str | None) -> float:
    """Fit without one part, and score on a quarter of the rows, or on fewer so that a table stays large."""
    warnings.simplefilter("ignore", keras_dnn.DataWarning)
    share = 0.15 if len(table) > LARGE_TABLE else 0.25
    classes = None if task == "regression" else table[target]
    fitted, held_out = train_test_split(table, test_size=share, random_state=seed, stratify=classes)
    kind = keras_dnn.DNNRegressor if task == "regression" else keras_dnn.DNNClassifier
    model = kind(engine="numpy", n_jobs=1, random_state=seed)  # a patch would not reach other processes
    with patch(*PARTS[without]) if without else nullcontext():
        model.fit(fitted.drop(columns=target), fitted[target])
    return loss_of(model, held_out.drop(columns=target), held_out[target])


def with_noise(table: pd.DataFrame, columns: int) -> pd.DataFrame:
    """Add columns of random numbers."""
    noise = np.random.default_rng(0).normal(size=(len(table), columns))
    return table.join(pd.DataFrame(noise).add_prefix("noise "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--noise", type=int, default=0, help="useless columns to add to each table")
    options = parser.parse_args()
    index = pd.read_csv(options.folder / "index.csv")
    tables = [
        with_noise(pd.read_csv(options.folder / f"{name}.train.csv"), options.noise) for name in index.name
    ]

    def log_losses(without: str | None) -> pd.Series:
        """Give each table's mean logarithm of the loss, over the seeds."""
        losses = Parallel(n_jobs=-1)(
            delayed(validation_loss)(table, entry.target, entry.task, seed, without)
            for table, entry in zip(tables, index.itertuples(), strict=True)
            for seed in options.seeds
        )
        return pd.Series(np.log(losses).reshape(len(tables), -1).mean(axis=1), index.name)

    whole = log_losses(None)
    for part in options.parts:
        change = log_losses(part) - whole
        mean, median, most = np.exp([change.mean(), change.median(), change.max()])
        say(f"{part}: mean {mean:.4f}, median {median:.4f}, most {most:.3f} on {change.idxmax()}")


if __name__ == "__main__":
    main()
