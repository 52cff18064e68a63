"""Detect faults that remain when the model can learn: in how long it is fitted, and how it is validated."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from keras_dnn.diagnosis.common_loss import STUCK_SKILL
from keras_dnn.diagnosis.data import Values
from keras_dnn.diagnosis.experiments import CopyTrainer, TrainingExperiment
from keras_dnn.diagnosis.results import format_loss
from keras_dnn.diagnosis.setups import Fix, Setup, Symptom
from keras_dnn.diagnosis.static_checks import target_type

# Overfitting is reported from this skill on the training rows, and this much less on the validation rows.
# Nearly any network overfits a little in the end, so lower values would report sound models.
MEMORIZED_SKILL = 0.8
GENERALISATION_GAP = 0.75

# More columns describe a wide output better, and slow down the tests that use them.
MAX_TARGET_COLUMNS = 50
USUAL_SPLITS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.33, 1 / 3, 0.4, 0.5)


def target_matrix(setup: Setup, rows: Values) -> Values:
    """Return the first output's targets as columns of numbers, with the commonest classes one-hot encoded."""
    head = setup.heads[0]
    y = head.y[rows].reshape(len(rows), -1)
    if target_type(head) == "classes" and y.shape[1] == 1:
        classes, counts = np.unique(y, return_counts=True)
        commonest = classes[np.argsort(-counts)[:MAX_TARGET_COLUMNS]]
        return np.asarray(y == commonest, float)
    stride = max(1, y.shape[1] // MAX_TARGET_COLUMNS)
    return y[:, ::stride].astype(float)


def is_sorted_by_target(setup: Setup, validation_split: float = 0.2) -> bool:
    """Tell whether the last rows' targets differ from the others, while neighbouring rows are alike."""
    y = target_matrix(setup, setup.rows)
    first, last = np.split(y, [int(len(y) * (1 - validation_split))])
    shifted = np.abs(first.mean(axis=0) - last.mean(axis=0)) > 0.5 * y.std(axis=0)
    # Von Neumann's ratio: in shuffled rows, the mean squared step is twice the variance.
    mean_squared_step = np.square(np.diff(y, axis=0)).mean(axis=0).sum()
    return bool(shifted.any() and mean_squared_step < 0.5 * y.var(axis=0).sum())


def infer_validation_split(trainer: CopyTrainer) -> float:
    """Find the validation_split of the model's last fit: the one whose rows give the recorded val_loss."""
    val_losses = trainer.cloner.history.get("val_loss")
    n_rows = trainer.n_rows
    if not val_losses or n_rows > 50_000 or not is_sorted_by_target(trainer.original):
        return 0.0
    second_half = replace(trainer.original, validation_rows=np.arange(n_rows // 2, n_rows))
    losses = TrainingExperiment(trainer, second_half).initial_row_losses()
    for share in USUAL_SPLITS:
        n_validation = n_rows - int(n_rows * (1 - share))
        if np.isclose(losses[-n_validation:].mean(), val_losses[-1], rtol=1e-3):
            return share
    return 0.0


def sorted_rows(experiment: TrainingExperiment) -> Symptom | None:
    """Detect a validation_split of rows that are sorted by target, and propose to shuffle them."""
    trainer = experiment.trainer
    setup = experiment.setup
    share = trainer.fit.validation_split or infer_validation_split(trainer)
    rows = setup.rows
    n_train = int(len(rows) * (1 - share))  # as Keras computes it
    if not 0 < n_train < len(rows) or not setup.holds_out or not is_sorted_by_target(setup, share):
        return None
    steps = min(setup.steps, trainer.requested_steps or setup.steps)

    def split(train: Values, validation: Values) -> partial[Setup]:
        return partial(
            replace, train_rows=train, validation_rows=validation[:1000], steps=steps, early_stopping=False
        )

    seen = (
        f"The rows are sorted by target, and validation_split takes the last {share:.0%} without shuffling, "
        "so the model is validated on rows unlike those that it trains on."
    )
    line = "X, y = sklearn.utils.shuffle(X, y) before fit, unless the rows are a series in time"
    shuffled = np.random.default_rng(0).permutation(rows)
    fix = Fix(line, split(shuffled[:n_train], shuffled[n_train:]))
    is_last = shuffled >= rows[n_train]
    return Symptom(seen, [fix], reproduce=split(shuffled[~is_last], shuffled[is_last]))


def overfitting(experiment: TrainingExperiment) -> Symptom | None:
    """Train for as long as the user does, without early stopping, and detect memorized training rows."""
    trainer = experiment.trainer
    run = experiment.run
    if run is None or run.diverged or not experiment.setup.holds_out:
        return None
    users_epochs = trainer.fit.epochs or trainer.cloner.steps_taken / trainer.steps_per_epoch
    n_weights = sum(array.size for layer in run.weights.values() for array in layer)
    if not users_epochs and n_weights <= 100 * trainer.n_rows:
        return None  # with no epochs to go by, only a model far larger than its data is suspected
    steps_per_epoch = max(1, len(experiment.setup.train_rows) / trainer.fit.batch_size)
    steps = min(int((users_epochs or 100) * steps_per_epoch), trainer.affordable_steps)
    if steps <= run.steps[run.stop]:
        return None

    train_to_the_end = partial(replace, steps=steps, early_stopping=False)
    full = experiment.after(train_to_the_end)
    if full.run is None:
        return None
    train_loss = full.run.train_loss[-1]
    train_skill = trainer.common_loss.skill(train_loss)
    if train_skill <= MEMORIZED_SKILL or train_skill - full.skill < GENERALISATION_GAP:
        return None
    seen = (
        f"The model is overfitting: after {steps / steps_per_epoch:,.0f} epochs its loss is "
        f"{format_loss(train_loss)} on the rows that it trains on, and {format_loss(full.loss)} on others."
    )
    line = "callbacks=[EarlyStopping(patience=5, restore_best_weights=True)], with validation data"
    fix = Fix(line, partial(replace, early_stopping=True))
    return Symptom(seen, [fix], certain=bool(users_epochs), reproduce=train_to_the_end)


def too_few_steps(experiment: TrainingExperiment) -> Symptom | None:
    """Detect epochs that make at most a quarter of the steps which our best checkpoint took."""
    trainer = experiment.trainer
    run = experiment.run
    steps = trainer.requested_steps
    if run is None or not steps or trainer.cloner.steps_taken:
        return None
    best_steps = run.steps[run.stop]
    if 4 * steps > best_steps:
        return None
    seen = f"The training stops too soon: epochs={trainer.fit.epochs} makes only {steps:,} updates."
    line = f"epochs={best_steps // trainer.steps_per_epoch}"
    fix = Fix(line, partial(replace, steps=experiment.setup.steps))
    return Symptom(seen, [fix], reproduce=partial(replace, steps=steps))


def notes_on_data(experiment: TrainingExperiment, found: set[str]) -> Iterator[str]:
    """Remark on class imbalance, slow learning, too few rows and sorted rows, given the causes `found`."""
    setup = experiment.setup
    head = setup.heads[0]
    if target_type(head) in ("classes", "one-hot") and head.y.ndim <= 2:
        majority = target_matrix(setup, setup.rows).mean(axis=0).max()
        if 0.85 < majority < 1:
            yield f"{majority:.0%} of the rows are one class, so accuracy can look stuck as the loss falls."
    if not found and experiment.skill < STUCK_SKILL:
        yield f"Little is learnt in {setup.steps:,} steps: the model needs many more, or the signal is weak."
    split_was_tested = experiment.trainer.fit.validation_split or "sorted rows" in found
    if not setup.holds_out:
        yield "With too few rows to hold any out, overfitting and the labels' signal were not checked."
    elif not split_was_tested and is_sorted_by_target(setup):
        yield "The rows are sorted by target. Shuffle them if you use validation_split, which takes the last."
