"""Decide by a backtest whether a series is better predicted from its past, or from its other columns."""

from dataclasses import replace

import numpy as np

from keras_dnn.errors import Notice, Option
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.defaults import MIN_CV_MEMBERS
from keras_dnn.tabular.fitting import fit
from keras_dnn.tabular.forecasting.detection import FEWEST_PERIODS
from keras_dnn.tabular.model_selection.splitting import backtest_folds, groups_of
from keras_dnn.tabular.preprocessing.inputs import in_use

FOLDS = 2  # each costs two small fits
TESTED_SHARE = 0.1  # Each fold is scored on this share of the periods.
CLEARLY_BETTER = 0.8  # The other columns win below this ratio of the errors. A closer result is mostly luck.
MOST_ROWS = 20_000  # Only the latest rows are used. More would slow training, and seldom change the choice.


def choose_method(dataset: Dataset, config: Config) -> tuple[Dataset, list[Notice]]:
    """Give up the forecast from the latest values where the other columns predict clearly better alone."""
    panel = dataset.panel
    if panel is None or config.horizon != "auto":
        return dataset, []
    has_other_columns = len(in_use(dataset.columns)) != len(panel.time + panel.series)
    if not has_other_columns:
        return dataset, []
    recent = dataset.take(np.sort(np.argsort(groups_of(dataset))[-MOST_ROWS:]))
    periods = groups_of(recent)
    folds = backtest_folds(periods, round(TESTED_SHARE * np.ptp(periods)) + 1)[-FOLDS:]
    quick = replace(config, members=MIN_CV_MEMBERS, engine="numpy", n_jobs=1, seconds=None)

    def error(candidate: Dataset) -> float:
        """Sum the absolute errors over the backtest's folds."""
        total = 0.0
        for fold in folds:
            model = fit(candidate.take(fold.fitted), quick, for_scoring=True, intervals=False)
            scored = candidate.take(fold.scored)
            total += np.abs(model.outputs(scored.inputs)[:, 0] - scored.y).sum()
        return total

    without_history = replace(recent, panel=None)
    if np.ptp(periods) < FEWEST_PERIODS or error(without_history) >= CLEARLY_BETTER * error(recent):
        return dataset, []
    text = "The other columns predict the target better than its own past does. To forecast it anyway, use "
    return replace(dataset, panel=None), [Notice(text, Option("horizon"), ".", topic="not forecast")]
