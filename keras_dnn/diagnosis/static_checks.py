"""Detect mistakes that show without training: in the data, and between the output, loss and labels."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod
from typing import Any

import numpy as np

from keras_dnn.diagnosis.common_loss import PROBABILITY_ACTIVATIONS
from keras_dnn.diagnosis.data import Values, non_finite_rows, without_rows
from keras_dnn.diagnosis.experiments import Detector, TrainingExperiment
from keras_dnn.diagnosis.setups import Fix, Head, Setup, Symptom
from keras_dnn.interop.cloning import CompiledLoss
from keras_dnn.interop.loss_names import CROSS_ENTROPIES

# Up to this many distinct whole numbers are always taken for classes. Higher, and counts would be too.
MAX_CLASSES_FOR_ONE_UNIT = 20
# An output's range is a mistake if it costs this share of the targets' variance. Noise explains less.
MAX_IRREDUCIBLE_ERROR = 0.05

# The ranges of the activations that are bounded on both sides, and the minima of those bounded only below.
RANGES = {"sigmoid": (0, 1), "hard_sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "softsign": (-1, 1)}
MINIMA = {"relu": 0, "softplus": 0, "exponential": 0, "elu": -1, "selu": -1.76}


def for_each_head(detect: Callable[[Setup, Head], Symptom | None]) -> Detector:
    """Turn a check of one output into a check of all. If several have the fault, their fixes are joined."""

    def detect_in_all(experiment: TrainingExperiment) -> Symptom | None:
        results = [detect(experiment.setup, head) for head in experiment.setup.heads]
        symptoms = list(filter(None, results))
        if len(symptoms) < 2:
            return symptoms[0] if symptoms else None
        fixes = [symptom.fixes[0] for symptom in symptoms]

        def fix_all(setup: Setup) -> Setup:
            for fix in fixes:
                setup = fix.change(setup)
            return setup

        distinct_lines = dict.fromkeys(fix.line for fix in fixes)
        return Symptom(
            " ".join(symptom.seen for symptom in symptoms),
            [Fix("; ".join(distinct_lines), fix_all)],
            certain=any(symptom.certain for symptom in symptoms),
        )

    return detect_in_all


def missing_inputs(experiment: TrainingExperiment) -> Symptom | None:
    """Detect NaN or infinity in X, and propose to impute each column's mean."""
    rows = non_finite_rows(experiment.setup.X)
    if not len(rows):
        return None

    def impute(X: Values) -> Values:
        if X.dtype == object:
            return X
        is_finite = np.isfinite(X)
        means = np.nanmean(np.where(is_finite, X, np.nan), axis=0)
        return np.where(is_finite, X, np.nan_to_num(means))

    line = "X = np.where(np.isfinite(X), X, np.ma.masked_invalid(X).mean(axis=0).filled(0))"
    fix = Fix(line, lambda setup: replace(setup, X=tuple(map(impute, setup.X))))
    return missing_values("X", rows, fix)


def missing_targets(experiment: TrainingExperiment) -> Symptom | None:
    """Detect NaN or infinity in y, and propose to drop those rows."""
    rows = non_finite_rows(head.y for head in experiment.setup.heads)
    if not len(rows):
        return None
    line = "keep = np.isfinite(y).reshape(len(y), -1).all(axis=1); X, y = X[keep], y[keep]"
    fix = Fix(line, lambda setup: replace(setup, train_rows=without_rows(setup.train_rows, rows)))
    return missing_values("y", rows, fix)


def missing_values(name: str, rows: Values, fix: Fix) -> Symptom:
    """Describe the missing values in X or y."""
    where = f"row {rows[0]:,}" if len(rows) == 1 else f"{len(rows):,} rows, from row {rows[0]:,} on"
    seen = f"{name} holds NaN or infinity in {where}, and one is enough to spoil the weights."
    return Symptom(seen, [fix], certain=True)


def distinct_targets(head: Head) -> Values:
    """Sort the distinct finite values of y, without the class that the loss ignores."""
    values = np.unique(head.y[np.isfinite(head.y)])
    ignored = head.loss.ignored_label
    return values if ignored is None else values[values != ignored]


def has_scalar_targets(head: Head) -> bool:
    """Tell whether y has one number for each row, or for each position in an output such as a sequence."""
    return head.y[0].size in (1, prod(head.shape[:-1]))


def target_type(head: Head) -> str:
    """Infer what y holds: "classes" by number, "one-hot" rows, "probabilities" or "continuous" values."""
    values = distinct_targets(head)
    y = np.delete(head.y, non_finite_rows([head.y]), axis=0)
    in_unit_interval = values[0] >= 0 and values[-1] <= 1
    if has_scalar_targets(head):
        max_classes = MAX_CLASSES_FOR_ONE_UNIT
        if head.units > 1 and head.loss.family != "binary":  # the model is built for many classes
            max_classes = max(max_classes, head.units, y.size // 2)
        if len(values) <= max_classes and not (values % 1).any():
            return "classes"
    elif in_unit_interval and np.allclose(y.sum(axis=-1), 1, atol=0.01):
        return "one-hot"
    return "probabilities" if in_unit_interval else "continuous"


def suitable_output(setup: Setup, head: Head) -> tuple[int, str, Any]:
    """Choose the units, activation and loss that suit the labels, close to the user's own."""
    labels = target_type(head)
    values = distinct_targets(head)
    family = head.loss.family
    columns = 1 if has_scalar_targets(head) else head.y.shape[-1]
    unit_per_class = labels == "classes" and head.units > 1

    if family not in CROSS_ENTROPIES and not (unit_per_class and setup.activation(head) == "softmax"):
        activation = "sigmoid" if set(values) == {0, 1} else "linear"
        return columns, activation, head.loss.function
    if (labels == "classes" and len(values) > 2) or (unit_per_class and family != "binary"):
        return max(head.units, int(values[-1]) + 1), "softmax", "sparse_categorical_crossentropy"
    if labels == "one-hot":
        return columns, "softmax", "categorical_crossentropy"
    if labels == "continuous":
        return columns, "linear", "mean_squared_error"
    return columns, "sigmoid", "binary_crossentropy"


def output_mismatch(seen: str, setup: Setup, head: Head, certain: bool = True) -> Symptom | None:
    """Pair a symptom with the fix that makes the output suit the labels, unless that changes nothing."""
    units, activation, suitable_loss = suitable_output(setup, head)
    loss = CompiledLoss.of(suitable_loss)
    if loss.family == head.loss.family:  # the user's own serves, with its options
        loss = head.loss
    if loss.from_logits:
        activation = "linear"

    lines = []
    shape = head.shape
    if units != head.units and head.dense_layer is not None:
        shape = (*head.shape[:-1], units)
        lines.append(f"units={units} in {setup.layers[head.dense_layer].name!r}")
    if activation != setup.activation(head) and head.activation_layer is not None:
        lines.append(f'activation="{activation}" in {setup.layers[head.activation_layer].name!r}')
    if loss is not head.loss:
        lines.append(f'loss="{loss.name}"')
    if not lines:
        return None

    def change(setup: Setup) -> Setup:
        if shape != head.shape:
            setup = setup.with_layers([head.dense_layer], units=units).with_head(head, shape=shape)
        return setup.with_layers([head.activation_layer], activation=activation).with_head(head, loss=loss)

    return Symptom(seen, [Fix(", ".join(lines), change)], certain)


@for_each_head
def labels_out_of_range(setup: Setup, head: Head) -> Symptom | None:
    """Detect labels that a cross-entropy cannot take, and that renumbering or rescaling would fix."""
    values = distinct_targets(head)
    family = head.loss.family
    highest = 1 if family == "binary" else max(head.units - 1, 1)
    if family not in CROSS_ENTROPIES or (values[0] >= 0 and values[-1] <= highest + 1e-6):
        return None
    labels = target_type(head)
    if labels == "classes" and not np.array_equal(values, np.arange(len(values))):
        y = np.where(np.isin(head.y, values), np.searchsorted(values, head.y), head.y).astype("float32")
        line = "y = np.unique(y, return_inverse=True)[1]"
    elif labels == "continuous" and family == "binary" and head.y[0].size > 1:  # such as pixels
        y = (head.y - values[0]) / np.ptp(values)
        line = "y = (y - y.min()) / (y.max() - y.min())"
    else:
        return None  # the labels are in order, and it is the output or the loss that does not fit
    seen = (
        f"The labels run from {values[0]:g} to {values[-1]:g}, "
        f"outside the range of 0 to {highest} that {head.loss.name} takes here."
    )
    return Symptom(seen, [Fix(line, lambda setup: setup.with_head(head, y=y))], certain=True)


@for_each_head
def softmax_on_one_unit(setup: Setup, head: Head) -> Symptom | None:
    """Detect a softmax over a single unit."""
    if setup.activation(head) != "softmax" or head.units > 1:
        return None
    seen = "The output is a softmax over one unit, which is 1 whatever the input."
    return output_mismatch(seen, setup, head)


@for_each_head
def wrong_loss(setup: Setup, head: Head) -> Symptom | None:
    """Detect a cross-entropy that does not suit the labels or the number of output units."""
    family = head.loss.family
    name = head.loss.name
    labels = target_type(head)
    values = distinct_targets(head)
    if family in CROSS_ENTROPIES and labels == "continuous":
        seen = (
            f"{name} is for class labels, but y is continuous, in the range {values[0]:g} to {values[-1]:g}."
        )
    elif family in ("categorical", "sparse") and head.units == 1:
        seen = f"{name} needs an output unit for each class. With one unit there is no loss to learn from."
    elif family == "binary" and labels == "classes" and len(values) > 2:
        seen = f"{name} takes labels in the range 0 to 1, but y holds {len(values)} classes."
    elif family == "categorical" and labels == "classes":
        seen = f"{name} takes one-hot labels, of shape {head.shape}, but y holds class numbers."
    elif family == "sparse" and labels != "classes":
        seen = f"{name} takes one class number as each label; got other values, of shape {head.y.shape}."
    elif family == "sparse" and values[-1] >= head.units:
        seen = f"The labels go up to {values[-1]:g}, out of range for an output of {head.units} units."
    else:
        return None
    return output_mismatch(seen, setup, head)


@for_each_head
def broadcast(setup: Setup, head: Head) -> Symptom | None:
    """Detect outputs and targets of different shapes, which the loss would broadcast."""
    target_shape = head.y.shape[1:]
    if head.loss.family == "sparse" or target_shape == head.shape:
        return None
    is_custom = head.loss.family == "custom"  # such a loss may compare different shapes on purpose
    seen = (
        f"Each output has shape {head.shape} and each target {target_shape}, "
        "so the loss broadcasts one over the other, or fails, where it should compare them one to one."
    )
    if prod(target_shape) != prod(head.shape):
        return None if is_custom else output_mismatch(seen, setup, head)

    # Keras adds or drops a last axis of length 1 by itself, except for a custom subclass of Loss.
    differ_by_last_axis = target_shape == head.shape[:-1] or head.shape == target_shape[:-1]
    is_subclass = is_custom and hasattr(head.loss.function, "call")
    if differ_by_last_axis and not is_subclass:
        return None
    shape = (-1, *head.shape)
    y = head.y.reshape(shape)
    fix = Fix(f"y = y.reshape{shape}", lambda setup: setup.with_head(head, y=y))
    return Symptom(seen, [fix], certain=not is_custom)


@for_each_head
def extra_axes(setup: Setup, head: Head) -> Symptom | None:
    """Detect an output for every time step or pixel, where each row has a single target."""
    if len(head.shape) < 2 or head.y.ndim > 2 or head.dense_layer is None or head.loss.family == "custom":
        return None
    expected_shape = head.shape[:-1] if head.loss.family == "sparse" else head.shape
    target_size = head.y[0].size
    if target_size == prod(expected_shape) or target_size not in (1, head.units):
        return None
    seen = (
        f"The output has shape {head.shape}, a prediction at every position, but each row has one target, "
        "so the loss broadcasts it or fails."
    )
    dense = setup.layers[head.dense_layer]
    line = f"Flatten() before {dense.name!r}, or return_sequences=False in a recurrent layer"

    def flatten(setup: Setup) -> Setup:
        return setup.with_layers([dense.index], preceded_by="Flatten").with_head(head, shape=(head.units,))

    return Symptom(seen, [Fix(line, flatten)], certain=True)


@for_each_head
def probabilities_as_logits(setup: Setup, head: Head) -> Symptom | None:
    """Detect an output activation together with from_logits=True."""
    activation = setup.activation(head)
    if not head.loss.from_logits or activation in (None, "linear", "log_softmax"):
        return None
    seen = (
        f"The loss has from_logits=True, so it expects raw scores, but the output has a {activation} already."
    )
    certain = activation in PROBABILITY_ACTIVATIONS
    if certain:
        seen += " Keras can often recover the logits; where it cannot, the activation is applied twice."
    return output_mismatch(seen, setup, head, certain)


@for_each_head
def logits_as_probabilities(setup: Setup, head: Head) -> Symptom | None:
    """Detect a cross-entropy that gets neither probabilities nor from_logits=True."""
    activation = setup.activation(head)
    if head.loss.family not in CROSS_ENTROPIES or head.loss.from_logits or activation in (None, "softmax"):
        return None
    needed = "sigmoid" if head.loss.family == "binary" else "softmax"
    if needed == "sigmoid" and activation in ("sigmoid", "hard_sigmoid"):
        return None
    seen = (
        f"{head.loss.name} expects probabilities, but the output is {activation}, "
        f"with neither a {needed} nor from_logits=True."
    )
    # Keras' loss replaces a sigmoid over the classes by a softmax, so such a model often learns.
    return output_mismatch(seen, setup, head, certain="sigmoid" not in str(activation))


def dropout_after_output(experiment: TrainingExperiment) -> Symptom | None:
    """Detect a Dropout as an output's last layer."""
    layers = experiment.setup.layers
    indices = [i for i in experiment.trainer.cloner.last_layers() if i is not None and layers[i].dropout]
    if not indices:
        return None
    name = layers[indices[0]].name
    seen = f"The dropout {name!r} comes after the output, so in training it zeroes the predictions."
    fix = Fix(f"remove {name!r}", lambda setup: setup.with_layers(indices, dropout=0.0))
    return Symptom(seen, [fix], certain=True)


@for_each_head
def targets_outside_output_range(setup: Setup, head: Head) -> Symptom | None:
    """Detect targets that the output's activation cannot produce."""
    if head.loss.family == "sparse":
        return None
    activation = str(setup.activation(head))
    low, high = RANGES.get(activation, (MINIMA.get(activation, -inf), inf))
    y = head.y[np.isfinite(head.y)]
    share = np.mean((y < low - 0.01) | (y > high + 0.01))
    if share > 0.02:  # a few outliers are no reason to change the activation
        seen = (
            f"The {activation} output cannot reach {share:.0%} of the targets: "
            f"its range is {low:g} to {high:g}, and theirs {y.min():.4g} to {y.max():.4g}."
        )
    elif activation == "softmax" and target_type(head) != "one-hot":
        seen = "The softmax output always adds up to 1, so it cannot reach targets whose rows do not."
    else:
        return None
    # Training cannot remove the error on targets outside the range. A custom loss may encode them on purpose.
    irreducible_error = np.mean(np.square(y - y.clip(low, high)))
    certain = head.loss.family != "custom" and irreducible_error > MAX_IRREDUCIBLE_ERROR * y.var()
    return output_mismatch(seen, setup, head, certain=bool(certain))
