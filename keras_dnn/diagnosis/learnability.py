"""When even the fixed model learns nothing, find out whether the data has anything to learn."""

from typing import NamedTuple

import numpy as np

from keras_dnn.diagnosis.common_loss import NEGLIGIBLE_SKILL, STUCK_SKILL, is_significant, mean_is_positive
from keras_dnn.diagnosis.experiments import DEFAULT_STEPS, TrainingExperiment
from keras_dnn.diagnosis.generalisation import target_matrix
from keras_dnn.diagnosis.results import Cause
from keras_dnn.diagnosis.setups import Setup

# The sample that the simpler learners get. A larger one finds a weaker signal, and takes longer.
MAX_ROWS = 2000
MAX_COLUMNS = 1000


class Signal(NamedTuple):
    """What simpler learners find in the data."""

    explained: float  # the best one's squared correlation with y, or 0 if none beats chance
    is_local: bool  # y follows from the nearest rows, but not from the average of a wider region


def targets_are_constant(setup: Setup) -> bool:
    """Tell whether y is the same in every row."""
    return not any(np.ptp(y, axis=0).any() for y in setup.targets(setup.rows))


def learns(experiment: TrainingExperiment) -> bool:
    """Tell whether the model clearly beats a constant prediction.

    The best of ten checkpoints can do so by luck, so a small skill needs many rows and a significance test.
    """
    if experiment.skill > 2 * STUCK_SKILL:
        return True
    baseline = experiment.trainer.common_loss.baseline_rows
    if experiment.skill <= NEGLIGIBLE_SKILL or len(baseline) <= 100:
        return False
    return is_significant(baseline, experiment.row_losses)


def explain_failure_to_learn(experiment: TrainingExperiment, users_skill: float) -> Cause | None:
    """Blame the data or the model if the experiment learns nothing, by comparing it with simpler learners.

    `users_skill` is that of the user's own training. It may have seen our validation rows and memorized them.
    """
    setup = experiment.setup
    if targets_are_constant(setup):
        seen = "The labels hold no signal: y is the same in every row."
        return Cause("no signal", seen, "check how y was made", confirmed=False)
    cut_short = setup.steps < DEFAULT_STEPS / 4
    if learns(experiment) or (cut_short and users_skill > STUCK_SKILL) or learns(experiment.longer):
        return None

    explained, is_local = measure_signal(setup) if setup.holds_out else (1.0, False)
    if not explained:
        seen = (
            "No signal was found in the labels: on rows that they have not seen, this network, a forest, a "
            "linear model and nearest neighbours all do no better than guessing. There may be too few rows."
        )
        return Cause(
            "no signal", seen, "check that X and y were not shuffled or sorted apart", confirmed=False
        )
    if is_local and users_skill < 2 * STUCK_SKILL:
        seen = (
            "The targets change faster with X than this network follows. Each row's nearest neighbours "
            f"explain {explained:.0%} of their variance, but over wider regions they average out."
        )
        change = "narrow the range of X, or add features that follow y, such as the sine and cosine of X"
        return Cause("fast-changing targets", seen, change, confirmed=False)
    keeps_up = max(experiment.skill, users_skill) > min(explained / 4, STUCK_SKILL)
    little_to_learn = explained < STUCK_SKILL and experiment.skill > -STUCK_SKILL
    if keeps_up or little_to_learn:
        return None

    seen = "The model does not learn, and no change that was tried fixes it."
    if setup.holds_out:
        seen += f" Yet a simpler learner explains {explained:.0%} of the targets' variance."
    change = "start from a smaller model that learns, and add its parts back"
    return Cause("unexplained", seen, change, confirmed=False)


def measure_signal(setup: Setup) -> Signal:
    """Cross-validate a forest, a ridge regression on X, and one on the targets of each row's neighbours.

    The last finds patterns that are too fine for the others, even where neighbours alternate. A learner
    counts only if its covariance with y is several standard errors above zero.
    """
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict, cross_val_score
    from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
    from sklearn.preprocessing import scale

    rows = np.random.default_rng(0).permutation(setup.rows)[:MAX_ROWS]
    blocks = []
    for values in setup.inputs(rows):
        if values.dtype == object:  # number the strings
            values = np.unique(values, return_inverse=True)[1]
        blocks.append(values.reshape(len(rows), -1))
    X = np.hstack(blocks, dtype=float)
    stride = 1 + X.shape[1] // MAX_COLUMNS
    X = scale(X[:, ::stride])
    y = target_matrix(setup, rows)
    y = y - y.mean(axis=0)

    forest = ExtraTreesRegressor(40, min_samples_leaf=3, max_features="sqrt", random_state=0)
    ridge = RidgeCV(np.logspace(0, 4, 5))
    neighbours = NearestNeighbors(n_neighbors=4).fit(X).kneighbors(return_distance=False)  # without itself
    nearby_targets = y[neighbours].reshape(len(y), -1)
    best = 0.0
    # Two neighbours predict each other, so their evidence counts twice and needs more standard errors.
    for learner, features, standard_errors in ((forest, X, 3), (ridge, X, 3), (ridge, nearby_targets, 4)):
        predictions = cross_val_predict(learner, features, y.squeeze(), cv=4).reshape(y.shape)
        products = (predictions * y).sum(axis=1)
        if mean_is_positive(products, standard_errors):
            best = max(best, products.sum() ** 2 / np.square(predictions).sum() / np.square(y).sum())

    local_r2 = cross_val_score(ridge, nearby_targets, y, cv=4).mean()
    regional_r2 = cross_val_score(KNeighborsRegressor(len(y) // 6), X, y, cv=4).mean()
    return Signal(best, is_local=local_r2 > 0.5 and regional_r2 < STUCK_SKILL)
