"""When even the mended model learns nothing, find out whether anything could."""

import numpy as np

from keras_dnn.diagnosis.common_loss import NEGLIGIBLE, STUCK, beyond_chance
from keras_dnn.diagnosis.experiments import USUAL_STEPS, Attempt
from keras_dnn.diagnosis.generalisation import targets
from keras_dnn.diagnosis.results import Cause
from keras_dnn.diagnosis.setups import Setup

MOST_ROWS, MOST_COLUMNS = 2000, 1000  # for the learners that look for a signal


def is_constant(setup: Setup) -> bool:
    return not any(np.ptp(head.y[setup.rows], axis=0).any() for head in setup.heads)


def learns(trial: Attempt) -> bool:
    """The best of ten checkpoints can beat guessing by luck, above all on few rows."""
    guesses = trial.lab.yardstick.guesses
    clear = trial.gain > NEGLIGIBLE and len(guesses) > 100 and beyond_chance(guesses, trial.row_losses)
    return clear or trial.gain > 2 * STUCK


def dead_end(trial: Attempt, attained: float) -> Cause | None:
    """`attained` is the gain of the user's own training, which may be no more than rows learnt by heart."""
    setup = trial.setup
    if is_constant(setup):
        seen = "The labels hold no signal: y is the same in every row."
        return Cause("no signal", seen, "check how y was made", confirmed=False)
    cut_short = setup.steps < USUAL_STEPS / 4
    if learns(trial) or (cut_short and attained > STUCK) or learns(trial.patient):
        return None
    explained = predictability(setup) if setup.holds_out else 1.0
    if not explained:
        seen = (
            "The labels hold no signal, or too little for so few rows: on rows that they have not seen, "
            "neither this network nor a forest nor a linear model does better than guessing."
        )
        return Cause("no signal", seen, "check that X and y were not shuffled or sorted apart", False)
    if max(trial.gain, attained) > min(explained / 4, STUCK) or (explained < STUCK and trial.gain > -STUCK):
        return None
    if any(head.loss.family == "custom" for head in setup.heads) and not np.isfinite(trial.standing).all():
        seen = "The custom loss is NaN or infinite before the first step."
        return Cause("loss not finite", seen, "keep what it logs, roots or divides by above zero", False)
    seen = "The model does not learn, and no change that was tried mends it."
    if setup.holds_out:
        seen += f" Yet a forest or a linear model explains {explained:.0%} of the targets' variance."
    return Cause("unexplained", seen, "start from a smaller model that learns, and add its parts back", False)


def predictability(setup: Setup) -> float:
    """The share of the targets' variance that a forest or a linear model explains; 0 if within chance."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    rows = np.random.default_rng(0).permutation(setup.rows)[:MOST_ROWS]
    columns = [X[rows].reshape(len(rows), -1) for X in setup.X]
    codes = [
        np.unique(X, return_inverse=True)[1].reshape(X.shape) if X.dtype == object else X for X in columns
    ]
    X, y = np.hstack(codes, dtype=float), targets(setup, rows)
    X, y = scale(X[:, :: 1 + X.shape[1] // MOST_COLUMNS]), y - y.mean(axis=0)
    forest = ExtraTreesRegressor(40, min_samples_leaf=3, max_features="sqrt", random_state=0)
    best = 0.0
    for learner in (forest, RidgeCV(np.logspace(0, 4, 5))):
        guesses = cross_val_predict(learner, X, y.squeeze(), cv=4).reshape(y.shape)
        agreement = (guesses * y).sum(axis=1)
        if agreement.mean() > 3 * agreement.std() / np.sqrt(len(rows)):
            best = max(best, agreement.sum() ** 2 / np.square(guesses).sum() / np.square(y).sum())
    return best
