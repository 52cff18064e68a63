"""The untuned model against default CatBoost: `python -m benchmarks.accuracy FOLDER`.

FOLDER holds NAME.train.csv and NAME.test.csv for each row of its index.csv, which has the columns name,
target, task and catboost (CatBoost's test loss: log loss, or RMSE for regression).
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

import keras_dnn
from benchmarks.timing import seconds
from keras_dnn.cli.console import notice, print_table, say


def catboost_for(X: pd.DataFrame, task: str):
    """A default CatBoost, and X in the form that it takes."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    X = X.fillna(dict.fromkeys(text, "")).astype(dict.fromkeys(text, object))
    return kind(cat_features=text, verbose=0, allow_writing_files=False), X


def from_cold(work: Callable[[], object]) -> float:
    """The seconds that it takes with TensorFlow imported, but no program compiled."""
    from keras_dnn.network.engine import compiled

    compiled.cache_clear()
    return seconds(work)


def measure(folder: Path, entry, seed: int, options: argparse.Namespace) -> Iterator[tuple[str, float]]:
    training, test = (folder / f"{entry.name}.{part}.csv" for part in ("train", "test"))
    X = pd.read_csv(training)
    y, is_regression = X.pop(entry.target), entry.task == "regression"
    kind, loss = (keras_dnn.DNNRegressor, "rmse") if is_regression else (keras_dnn.DNNClassifier, "log_loss")
    model = kind(engine=options.engine, random_state=seed)
    yield "seconds", from_cold(lambda: model.fit(X, y))
    if options.catboost:
        rival, features = catboost_for(X, entry.task)
        yield "CatBoost seconds", seconds(lambda: rival.fit(features, y))
    if options.printed:
        results = []
        yield (
            "train seconds",
            from_cold(lambda: results.append(keras_dnn.train(training, model, target=entry.target))),
        )
        model = results[0].estimator
    scored = keras_dnn.evaluate(model, test)
    yield "loss", scored.metrics[loss]
    yield "ratio", scored.metrics[loss] / entry.catboost
    if options.printed:
        yield "printed / test", results[0].metrics[loss] / scored.metrics[loss]
    if options.printed and is_regression:
        lower, upper = model.predict_interval(scored.frame, 0.9).T
        inside, predicted = (lower <= scored.truth) & (scored.truth <= upper), scored.outputs[:, 0]
        yield "90% cover", inside.mean()
        yield "in the top third", inside[predicted >= np.quantile(predicted, 2 / 3)].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--engine", default="keras")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="their figures are averaged")
    parser.add_argument("--catboost", action="store_true", help="also time CatBoost")
    parser.add_argument(
        "--printed", action="store_true", help="also run train: its score, time and intervals"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", keras_dnn.DataWarning)

    results = {}
    for seed in options.seeds:
        for entry in pd.read_csv(options.folder / "index.csv").itertuples():
            notice(f"{entry.name}, seed {seed}")
            results[entry.name, seed] = dict(measure(options.folder, entry, seed, options))
    table = pd.DataFrame(results).T.groupby(level=0, sort=False).mean()
    rows = ([name, *("" if np.isnan(x) else f"{x:.4g}" for x in row)] for name, *row in table.itertuples())
    print_table(["table", *table], rows)
    ratios = table["ratio"]
    say(f"Loss ratio: geometric mean {geometric_mean(ratios):.3f}, worst {ratios.max():.3f}")
    say(f"CatBoost is ahead on {(ratios > 1).sum()} of {len(ratios)}")
    for name in table.filter(like="seconds"):
        say(f"Total {name}: {table[name].sum():.0f}")
    if options.printed:
        printed = table["printed / test"]
        say(f"Printed loss over test loss: geometric mean {geometric_mean(printed):.3f}")
        say(f"The same, in either direction: {geometric_mean(np.maximum(printed, 1 / printed)):.3f}")


if __name__ == "__main__":
    main()
