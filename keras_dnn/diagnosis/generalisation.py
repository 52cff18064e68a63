"""Faults that remain when the model can learn: in how it is fitted and validated."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from keras_dnn.diagnosis.common_loss import STUCK
from keras_dnn.diagnosis.experiments import Attempt, Laboratory
from keras_dnn.diagnosis.results import figure
from keras_dnn.diagnosis.setups import Fix, Setup, Suspicion, Values
from keras_dnn.diagnosis.static_checks import labels_of

FIRST_STEPS = 300
BY_HEART = 0.8  # of the way from guessing to perfection, on the training rows
GAP = 0.75  # of that way, between the training rows and the others
USUAL_SPLITS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.33, 1 / 3, 0.4, 0.5)


def targets(setup: Setup, rows: Values) -> Values:
    """The first output's targets as columns of numbers. Classes get a column each."""
    head = setup.heads[0]
    y = head.y[rows].reshape(len(rows), -1)
    if labels_of(head) == "classes" and y.shape[1] == 1:
        values, counts = np.unique(y, return_counts=True)
        return np.asarray(y == values[np.argsort(-counts)[:50]], float)
    return y[:, :: max(1, y.shape[1] // 50)].astype(float)


def in_order(setup: Setup, share: float) -> bool:
    """Whether the last rows' targets are unlike the others, and each row's like those of the row before."""
    y = targets(setup, setup.rows)
    first, last = np.split(y, [int(len(y) * (1 - share))])
    shift = np.abs(first.mean(axis=0) - last.mean(axis=0)) > 0.5 * y.std(axis=0)
    return bool(shift.any() and np.square(np.diff(y, axis=0)).mean(axis=0).sum() < 0.5 * y.var(axis=0).sum())


def recorded_split(lab: Laboratory) -> float:
    """The validation_split of the model's last fit, if the last rows give the val_loss that it recorded."""
    recorded, setup = lab.cloner.history.get("val_loss"), lab.given
    if not recorded or lab.rows > 50_000 or not in_order(setup, 0.2):
        return 0.0
    losses = Attempt(lab, replace(setup, held=np.arange(lab.rows // 2, lab.rows))).standing
    for share in USUAL_SPLITS:
        if np.isclose(losses[int(lab.rows * (1 - share)) - lab.rows :].mean(), recorded[-1], rtol=1e-3):
            return share
    return 0.0


def sorted_rows(trial: Attempt) -> Suspicion | None:
    share, rows = trial.lab.habits.validation_split or recorded_split(trial.lab), trial.setup.rows
    cut = int(len(rows) * (1 - share))  # as Keras makes it
    if not 0 < cut < len(rows) or not trial.setup.holds_out or not in_order(trial.setup, share):
        return None
    shuffled = np.random.default_rng(0).permutation(rows)
    last = shuffled >= rows[cut]

    def split(setup: Setup, train: Values, held: Values) -> Setup:
        steps = min(setup.steps, (trial.lab.habits.epochs or setup.steps) * trial.lab.epoch)
        return replace(setup, train=train, held=held[:1000], steps=steps, early_stopping=False)

    seen = (
        f"The rows are sorted by target, and validation_split takes the last {share:.0%} without shuffling, "
        "so the model is validated on rows unlike those that it trains on."
    )
    line = "X, y = sklearn.utils.shuffle(X, y) before fit, unless the rows are a series in time"
    fix = Fix(line, lambda setup: split(setup, shuffled[:cut], shuffled[cut:]))
    return Suspicion(seen, [fix], control=lambda setup: split(setup, shuffled[~last], shuffled[last]))


def over_fitting(trial: Attempt) -> Suspicion | None:
    """Nearly any network over-fits a little in the end. This is about rows learnt by heart."""
    lab, setup, run, gain = trial.lab, trial.setup, trial.run, trial.lab.yardstick.gain
    if run is None or run.diverged or not setup.holds_out:
        return None
    huge = sum(w.size for layer in run.weights.values() for w in layer) > 100 * lab.rows
    known = lab.habits.epochs or lab.cloner.steps_taken / lab.epoch
    epochs = known or (100 if huge else 0)
    epoch = max(1, len(setup.train) / lab.habits.batch_size)
    steps = min(int(epochs * epoch), lab.affordable)
    if steps <= run.steps[run.stop]:
        return None

    def to_the_end(setup: Setup) -> Setup:
        return replace(setup, steps=steps, early_stopping=False)

    full = trial.after(to_the_end).run
    if full is None or not gain(full.train[-1]) > BY_HEART or gain(full.train[-1]) - gain(full.loss) < GAP:
        return None
    seen = (
        f"The model is overfitting: after {steps / epoch:,.0f} epochs its loss is {figure(full.train[-1])} "
        f"on the rows that it trains on, and {figure(full.loss)} on others."
    )
    line = "callbacks=[EarlyStopping(patience=5, restore_best_weights=True)], with validation data"
    fix = Fix(line, lambda setup: replace(setup, early_stopping=True))
    return Suspicion(seen, [fix], certain=bool(known), control=to_the_end)


def at_first(look: Callable[[Attempt], Suspicion | None]) -> Callable[[Attempt], Suspicion | None]:
    """A fault that a long training overcomes may still spoil a short one."""

    def look_early(trial: Attempt) -> Suspicion | None:
        lab = trial.lab
        steps = (lab.habits.epochs or 0) * lab.epoch or lab.cloner.steps_taken or FIRST_STEPS
        if steps >= trial.setup.steps or not (suspicion := look(trial)):
            return None
        seen = f"{suspicion.seen} That holds back the first {steps:,} steps."
        return suspicion._replace(seen=seen, control=lambda setup: replace(setup, steps=steps))

    return look_early


def too_few_steps(trial: Attempt) -> Suspicion | None:
    lab, run = trial.lab, trial.run
    steps = (lab.habits.epochs or trial.setup.steps) * lab.epoch
    if run is None or lab.cloner.steps_taken or 4 * steps > run.steps[run.stop]:
        return None
    seen = f"The training stops too soon: epochs={lab.habits.epochs} makes only {steps:,} updates."
    line = f"epochs={run.steps[run.stop] // lab.epoch}"
    fix = Fix(line, lambda setup: replace(setup, steps=trial.setup.steps))
    return Suspicion(seen, [fix], control=lambda setup: replace(setup, steps=steps))


def remarks(trial: Attempt, found: set[str]) -> Iterator[str]:
    setup, head = trial.setup, trial.setup.heads[0]
    if labels_of(head) in ("classes", "one-hot") and head.y.ndim <= 2:
        commonest = targets(setup, setup.rows).mean(axis=0).max()
        if 0.85 < commonest < 1:
            yield f"{commonest:.0%} of the rows are one class, so accuracy can look stuck as the loss falls."
    if not found and trial.gain < STUCK:
        yield f"Little is learnt in {setup.steps:,} steps: the model needs many more, or the signal is weak."
    if not setup.holds_out:
        yield "With too few rows to hold any out, over-fitting and the labels' signal were not checked."
    elif not trial.lab.habits.validation_split and "sorted rows" not in found and in_order(setup, 0.2):
        yield "The rows are sorted by target. Shuffle them if you use validation_split, which takes the last."
