"""Detect inputs and targets far from the size of 1 that initializers and learning rates are made for."""

from dataclasses import replace
from functools import partial

import numpy as np

from keras_dnn.diagnosis.data import Values, as_columns, mean_and_std, rms
from keras_dnn.diagnosis.experiments import TrainingExperiment
from keras_dnn.diagnosis.setups import Fix, Head, Setup, Symptom
from keras_dnn.diagnosis.static_checks import MINIMA, for_each_head

# Data of a size between these counts as scaled. A narrower range costs more runs, a wider one misses faults.
SMALL = 0.02
LARGE = 10
# Sound models often predict targets up to this size, so scaling those must have a larger effect to count.
HUGE = 1000
# The length of a short training, if the user's is unknown. Fewer steps would blame scaling more often.
SHORT_TRAINING_STEPS = 300

LOOKUP_LAYERS = ("Embedding", "IntegerLookup", "CategoryEncoding", "Hashing")  # their inputs are IDs


def size_of(values: Values) -> float:
    """Measure the root mean square of the largest column."""
    return float(rms(as_columns(values), axis=0).max())


def describe_range(what: str, low: float, high: float) -> str:
    """Say that the inputs or the targets are not scaled."""
    return f"The {what} are not scaled: they run from {low:.4g} to {high:.4g}, where a size near 1 is best."


def is_unscaled(experiment: TrainingExperiment, X: Values) -> bool:
    """Tell whether an input is too large or too small, and still is when it reaches a layer with a kernel.

    A Normalization or Rescaling layer may have scaled it on the way. Strings and IDs are never scaled.
    """
    if X.dtype == object:
        return False
    sample = X[experiment.setup.sample_rows]
    size = size_of(sample)
    unscaled = False
    for index, statistics in experiment.layers_at_start.items():
        layer = experiment.setup.layers[index]
        if layer.kind in LOOKUP_LAYERS and np.array_equal(statistics.input.ravel(), sample.ravel()):
            return False
        if layer.has_kernel:
            size_at_layer = size_of(statistics.input)
            if min(size, size_at_layer) > LARGE or max(size, size_at_layer) < SMALL:
                unscaled = True
    return unscaled


def unscaled_inputs(experiment: TrainingExperiment) -> Symptom | None:
    """Detect unscaled inputs. Propose to divide pixels by their maximum, and to standardize anything else."""
    unscaled = {index: X for index, X in enumerate(experiment.setup.X) if is_unscaled(experiment, X)}
    if not unscaled:
        return None
    first, *others = unscaled.values()
    low = min(X.min() for X in unscaled.values())
    high = max(X.max() for X in unscaled.values())
    # Many of an image's pixels come near the maximum, whereas few of a table's columns share a range.
    bright_share = np.mean(first[experiment.setup.sample_rows].max(axis=0) > high / 2)
    is_image = not others and low >= 0 and high <= 255 and first[0].size >= 64 and bright_share > 0.3
    if is_image:
        line = f"X = X / {high:.4g}"
    else:
        axes = 0 if first.ndim <= 2 else tuple(range(first.ndim - 1))
        line = f"X = (X - X.mean({axes})) / (X.std({axes}) + 1e-12)"

    def scale(setup: Setup) -> Setup:
        inputs = list(setup.X)
        for index in unscaled:
            X = inputs[index]
            mean, std = (0, high) if is_image else mean_and_std(X)
            inputs[index] = np.asarray((X - mean) / std, X.dtype)
        return replace(setup, X=tuple(inputs))

    return Symptom(describe_range("inputs", low, high), [Fix(line, scale)])


def unscaled_inputs_in_short_training(experiment: TrainingExperiment) -> Symptom | None:
    """Detect unscaled inputs that our training overcomes, but that may spoil the user's shorter one."""
    trainer = experiment.trainer
    steps = trainer.requested_steps or trainer.cloner.steps_taken or SHORT_TRAINING_STEPS
    if steps >= experiment.setup.steps:
        return None
    symptom = unscaled_inputs(experiment)
    if not symptom:
        return None
    seen = f"{symptom.seen} That holds back the first {steps:,} steps."
    return Symptom(seen, symptom.fixes, reproduce=partial(replace, steps=steps))


@for_each_head
def unscaled_targets(setup: Setup, head: Head) -> Symptom | None:
    """Detect a regression's unscaled targets, and propose to standardize them."""
    # The other families need labels or positive targets, and a custom loss might.
    if head.loss.family not in ("numbers", "signs", "distributions"):
        return None
    size = size_of(head.y[setup.validation_rows])
    if SMALL <= size <= LARGE:
        return None
    mean, std = mean_and_std(head.y)
    line = "y = (y - y.mean(0)) / y.std(0)"
    bounded_below = setup.activation(head) in MINIMA  # it could not reach the negative targets
    if bounded_below:
        line += ", with a linear output"

    def standardize(setup: Setup) -> Setup:
        if bounded_below:
            setup = setup.with_layers([head.activation_layer], activation="linear")
        y = (setup.heads[head.index].y - mean) / std
        return setup.with_head(head, y=y.astype("float32"), mean=mean, std=std)

    seen = describe_range("targets", np.nanmin(head.y), np.nanmax(head.y))
    return Symptom(seen, [Fix(line, standardize)], may_be_slow=SMALL <= size <= HUGE)


def extreme_targets(experiment: TrainingExperiment) -> Symptom | None:
    """Detect targets that are tiny or in the thousands, which hardly any sound model has."""
    symptom = unscaled_targets(experiment)
    return symptom if symptom and not symptom.may_be_slow else None
