"""When even the fixed model learns nothing, find out whether the data has anything to learn."""

import numpy as np

from keras_dnn.diagnosis.common_loss import NEGLIGIBLE_SKILL, STUCK_SKILL, is_significant, mean_is_positive
from keras_dnn.diagnosis.experiments import DEFAULT_STEPS, TrainingExperiment
from keras_dnn.diagnosis.generalisation import target_matrix
from keras_dnn.diagnosis.results import Cause
from keras_dnn.diagnosis.setups import Setup

# The sample that the forest and the linear model get. A larger one finds a weaker signal, and takes longer.
MAX_ROWS = 2000
MAX_COLUMNS = 1000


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

    explained = explained_variance(setup) if setup.holds_out else 1.0
    if not explained:
        seen = (
            "The labels hold no signal, or too little for so few rows: on rows that they have not seen, "
            "neither this network nor a forest nor a linear model does better than guessing."
        )
        return Cause(
            "no signal", seen, "check that X and y were not shuffled or sorted apart", confirmed=False
        )
    keeps_up = max(experiment.skill, users_skill) > min(explained / 4, STUCK_SKILL)
    little_to_learn = explained < STUCK_SKILL and experiment.skill > -STUCK_SKILL
    if keeps_up or little_to_learn:
        return None

    has_custom_loss = any(head.loss.family == "custom" for head in setup.heads)
    if has_custom_loss and not np.isfinite(experiment.initial_row_losses()).all():
        seen = "The custom loss is NaN or infinite before the first step."
        change = "keep the arguments of its logarithms and roots, and its divisors, above zero"
        return Cause("loss not finite", seen, change, confirmed=False)
    seen = "The model does not learn, and no change that was tried fixes it."
    if setup.holds_out:
        seen += f" Yet a forest or a linear model explains {explained:.0%} of the targets' variance."
    change = "start from a smaller model that learns, and add its parts back"
    return Cause("unexplained", seen, change, confirmed=False)


def explained_variance(setup: Setup) -> float:
    """Cross-validate a forest and a ridge regression, and return the better squared correlation with y.

    A learner counts only if its covariance with y is three standard errors above zero. If neither counts,
    the result is 0.
    """
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict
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
    best = 0.0
    for learner in (forest, RidgeCV(np.logspace(0, 4, 5))):
        predictions = cross_val_predict(learner, X, y.squeeze(), cv=4).reshape(y.shape)
        products = (predictions * y).sum(axis=1)
        if mean_is_positive(products, standard_errors=3):
            best = max(best, products.sum() ** 2 / np.square(predictions).sum() / np.square(y).sum())
    return best
