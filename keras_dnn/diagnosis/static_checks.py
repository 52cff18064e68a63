"""Mistakes that show without training: in the data, and between the output, the loss and the labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from math import inf, prod

import numpy as np

from keras_dnn.diagnosis.common_loss import CROSS_ENTROPIES, SQUASHING
from keras_dnn.diagnosis.experiments import Attempt
from keras_dnn.diagnosis.setups import Fix, Head, Setup, Suspicion, Values, incomplete

MOST_CLASSES_FOR_ONE_UNIT = 20  # beyond that, whole numbers are more likely amounts
RANGES = {"sigmoid": (0, 1), "hard_sigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1), "softsign": (-1, 1)}
FLOORS = {"relu": 0, "softplus": 0, "exponential": 0, "elu": -1, "selu": -1.76}
LOSS_NAMES = {
    "binary": "binary_crossentropy",
    "categorical": "categorical_crossentropy",
    "sparse": "sparse_categorical_crossentropy",
    "stock": "mean_squared_error",
}


def each_head(look: Callable[[Setup, Head], Suspicion | None]) -> Callable[[Attempt], Suspicion | None]:
    """Look at every output. Where several have the fault, one fix mends them all."""

    @wraps(look)
    def look_at_all(trial: Attempt) -> Suspicion | None:
        found = [suspicion for head in trial.setup.heads if (suspicion := look(trial.setup, head))]
        if len(found) < 2:
            return found[0] if found else None

        def mend(setup: Setup) -> Setup:
            for suspicion in found:
                setup = suspicion.fixes[0].change(setup)
            return setup

        fix = Fix("; ".join(dict.fromkeys(suspicion.fixes[0].line for suspicion in found)), mend)
        return Suspicion(" ".join(s.seen for s in found), [fix], any(s.certain for s in found))

    return look_at_all


def missing_inputs(trial: Attempt) -> Suspicion | None:
    rows = np.flatnonzero(incomplete(trial.setup.X))
    if not len(rows):
        return None

    def filled(X: Values) -> Values:
        if X.dtype == object:
            return X
        X = np.where(np.isfinite(X), X, np.nan)
        return np.where(np.isnan(X), np.nan_to_num(np.nanmean(X, axis=0)), X)

    line = "X = np.where(np.isfinite(X), X, np.ma.masked_invalid(X).mean(axis=0).filled(0))"
    fix = Fix(line, lambda setup: replace(setup, X=tuple(map(filled, setup.X))))
    return Suspicion(
        f"X holds NaN or infinity {where(rows)}, and one is enough to spoil the weights.", [fix], True
    )


def missing_targets(trial: Attempt) -> Suspicion | None:
    rows = np.flatnonzero(incomplete(head.y for head in trial.setup.heads))
    if not len(rows):
        return None
    line = "keep = np.isfinite(y).reshape(len(y), -1).all(axis=1); X, y = X[keep], y[keep]"
    fix = Fix(line, lambda setup: replace(setup, train=setup.train[~np.isin(setup.train, rows)]))
    return Suspicion(
        f"y holds NaN or infinity {where(rows)}, and one is enough to spoil the weights.", [fix], True
    )


def where(rows: Values) -> str:
    return f"in row {rows[0]:,}" if len(rows) == 1 else f"in {len(rows):,} rows, from row {rows[0]:,} on"


def values_of(head: Head) -> Values:
    ignored = head.loss.ignored_label
    return np.setdiff1d(head.y[np.isfinite(head.y)], [np.nan if ignored is None else ignored])


def width(head: Head) -> int:
    return head.shape[-1] if head.shape else 1


def labels_of(head: Head) -> str:
    """What y holds: "classes" by number, "one-hot" rows, "shares" between 0 and 1, or other "amounts"."""
    values, y = values_of(head), head.y[~incomplete([head.y])]
    within = values[0] >= 0 and values[-1] <= 1
    if y[0].size in (1, prod(head.shape[:-1])):
        most = max(width(head), y.size // 2) if width(head) > 1 and head.loss.family != "binary" else 0
        if len(values) <= max(most, MOST_CLASSES_FOR_ONE_UNIT) and not (values % 1).any():
            return "classes"
    elif within and np.allclose(y.sum(axis=-1), 1, atol=0.01):
        return "one-hot"
    return "shares" if within else "amounts"


def fitting_output(setup: Setup, head: Head) -> Fix:
    """The width, activation and loss that these labels call for, as near as may be to the user's own."""
    from keras_dnn.interop.cloning import CompiledLoss

    labels, family, units = labels_of(head), head.loss.family, width(head)
    single = head.y[0].size in (1, prod(head.shape[:-1]))
    columns, values = 1 if single else head.y.shape[-1], values_of(head)
    picks_a_class = labels == "classes" and units > 1 and setup.activation(head) == "softmax"
    if family not in CROSS_ENTROPIES and not picks_a_class:
        units, activation = columns, "sigmoid" if set(values) == {0, 1} else "linear"
    elif labels == "classes" and (len(values) > 2 or (units > 1 and family != "binary")):
        units, activation, family = max(units, int(values[-1]) + 1), "softmax", "sparse"
    elif labels == "one-hot":
        units, activation, family = columns, "softmax", "categorical"
    elif labels == "amounts":
        units, activation, family = columns, "linear", "stock"
    else:
        units, activation, family = columns, "sigmoid", "binary"
    loss = head.loss if family == head.loss.family else CompiledLoss.of(LOSS_NAMES[family])
    activation = "linear" if loss.from_logits else activation

    lines = []
    if units != width(head) and head.dense is not None:
        lines.append(f"units={units} in {setup.layers[head.dense].name!r}")
    if activation != setup.activation(head) and head.last is not None:
        lines.append(f'activation="{activation}" in {setup.layers[head.last].name!r}')
    if loss is not head.loss:
        lines.append(f'loss="{loss.name}"')

    def change(setup: Setup) -> Setup:
        if units != width(head) and head.dense is not None:
            setup = setup.with_layers([head.dense], units=units).with_head(
                head, shape=(*head.shape[:-1], units)
            )
        return setup.with_layers([head.last], activation=activation).with_head(head, loss=loss)

    return Fix(", ".join(lines), change)


def mistake(seen: str, setup: Setup, head: Head, certain: bool = True) -> Suspicion | None:
    fix = fitting_output(setup, head)
    return Suspicion(seen, [fix], certain) if fix.line else None


@each_head
def labels_out_of_range(setup: Setup, head: Head) -> Suspicion | None:
    values, family = values_of(head), head.loss.family
    top = 1 if family == "binary" else max(width(head) - 1, 1)
    if family not in CROSS_ENTROPIES or (values[0] >= 0 and values[-1] <= top + 1e-6):
        return None
    seen = f"The labels run from {values[0]:g} to {values[-1]:g}, outside the range of 0 to {top} that "
    seen += f"{head.loss.name} takes here."
    if labels_of(head) == "classes" and not np.array_equal(values, np.arange(len(values))):
        y = np.where(np.isin(head.y, values), np.searchsorted(values, head.y), head.y).astype("float32")
        line = "y = np.unique(y, return_inverse=True)[1]"
    elif labels_of(head) == "amounts" and family == "binary" and head.y[0].size > 1:  # such as pixels
        y, line = (head.y - values[0]) / np.ptp(values), "y = (y - y.min()) / (y.max() - y.min())"
    else:
        return None  # the labels are in order, and it is the output or the loss that does not fit
    return Suspicion(seen, [Fix(line, lambda setup: setup.with_head(head, y=y))], True)


@each_head
def softmax_on_one_unit(setup: Setup, head: Head) -> Suspicion | None:
    if setup.activation(head) != "softmax" or width(head) > 1:
        return None
    return mistake("The output is a softmax over one unit, which is 1 whatever the input.", setup, head)


@each_head
def wrong_loss(setup: Setup, head: Head) -> Suspicion | None:
    family, labels, name, values = head.loss.family, labels_of(head), head.loss.name, values_of(head)
    if family in CROSS_ENTROPIES and labels == "amounts":
        seen = (
            f"{name} is for class labels, but y holds amounts in the range {values[0]:g} to {values[-1]:g}."
        )
    elif family in ("categorical", "sparse") and width(head) == 1:
        seen = f"{name} needs an output unit for each class. With one unit there is no loss to learn from."
    elif family == "binary" and labels == "classes" and len(values) > 2:
        seen = f"{name} takes labels in the range 0 to 1, but y holds {len(values)} classes."
    elif family == "categorical" and labels == "classes":
        seen = f"{name} takes one-hot labels, of shape {head.shape}, but y holds class numbers."
    elif family == "sparse" and labels != "classes":
        seen = f"{name} takes one whole class number as each label, which y of shape {head.y.shape} is not."
    elif family == "sparse" and values[-1] >= width(head):
        seen = f"The labels go up to {values[-1]:g}, out of range for an output of {width(head)} units."
    else:
        return None
    return mistake(seen, setup, head)


@each_head
def broadcast(setup: Setup, head: Head) -> Suspicion | None:
    given, family = head.y.shape[1:], head.loss.family
    if family == "sparse" or given == head.shape:
        return None
    seen = f"Each output has shape {head.shape} and each target {given}, so the loss broadcasts one over the "
    seen += "other, or fails, where it should compare them one to one."
    if prod(given) == prod(head.shape):
        evened = abs(len(given) - len(head.shape)) == 1 and (
            given == head.shape[:-1] or head.shape == given[:-1]
        )
        if evened and (family != "custom" or not hasattr(head.loss.function, "call")):
            return None  # Keras evens out a last axis of one, except for a subclass of Loss
        y = head.y.reshape(-1, *head.shape)
        fix = Fix(f"y = y.reshape{(-1, *head.shape)}", lambda setup: setup.with_head(head, y=y))
        return Suspicion(seen, [fix], family != "custom")
    if family == "custom":  # which may well compare unlike things
        return None
    return mistake(seen, setup, head)


@each_head
def extra_axes(setup: Setup, head: Head) -> Suspicion | None:
    sparse, size = head.loss.family == "sparse", head.y[0].size
    matched = size == prod(head.shape[:-1] if sparse else head.shape)
    if (
        len(head.shape) < 2
        or head.y.ndim > 2
        or matched
        or head.dense is None
        or head.loss.family == "custom"
    ):
        return None
    if size not in (1, width(head)):
        return None
    seen = f"The output has shape {head.shape}, an answer at every position, but each row has one target, "
    seen += "so the loss broadcasts it or fails."
    line = (
        f"Flatten() before {setup.layers[head.dense].name!r}, or return_sequences=False in a recurrent layer"
    )

    def change(setup: Setup) -> Setup:
        return setup.with_layers([head.dense], preceded_by="Flatten").with_head(head, shape=head.shape[-1:])

    return Suspicion(seen, [Fix(line, change)], True)


@each_head
def squashed_twice(setup: Setup, head: Head) -> Suspicion | None:
    activation = setup.activation(head)
    if not head.loss.from_logits or activation in (None, "linear", "log_softmax"):
        return None
    seen = (
        f"The loss has from_logits=True, so it expects raw scores, but the output has a {activation} already."
    )
    if activation in SQUASHING:
        seen += " Keras can often reach behind it for the logits; where it cannot, they are squashed twice."
    return mistake(seen, setup, head, certain=activation in SQUASHING)


@each_head
def never_squashed(setup: Setup, head: Head) -> Suspicion | None:
    activation = setup.activation(head)
    if head.loss.family not in CROSS_ENTROPIES or head.loss.from_logits or activation in (None, "softmax"):
        return None
    if activation in ("sigmoid", "hard_sigmoid") and head.loss.family == "binary":
        return None
    needed = "sigmoid" if head.loss.family == "binary" else "softmax"
    seen = f"{head.loss.name} expects probabilities, but the output is {activation}, with neither a {needed} "
    return mistake(seen + "nor from_logits=True.", setup, head, certain="sigmoid" not in str(activation))


def dropped_output(trial: Attempt) -> Suspicion | None:
    setup = trial.setup
    layers = [setup.layers[i] for i in trial.lab.cloner.last_layers() if i is not None]
    if not (found := [layer for layer in layers if layer.dropout]):
        return None
    seen = f"The dropout {found[0].name!r} comes after the output, so in training it zeroes the answers."
    indices = [layer.index for layer in found]
    fix = Fix(f"remove {found[0].name!r}", lambda setup: setup.with_layers(indices, dropout=0.0))
    return Suspicion(seen, [fix], certain=True)


@each_head
def out_of_reach(setup: Setup, head: Head) -> Suspicion | None:
    activation, y = str(setup.activation(head)), head.y[np.isfinite(head.y)]
    low, high = RANGES.get(activation, (FLOORS.get(activation, -inf), inf))
    if head.loss.family == "sparse":
        return None
    share = np.mean((y < low - 0.01) | (y > high + 0.01))
    if share > 0.02:
        seen = f"The {activation} output cannot reach {share:.0%} of the targets: its range is {low:g} to "
        seen += f"{high:g}, and theirs {y.min():.4g} to {y.max():.4g}."
    elif activation == "softmax" and labels_of(head) != "one-hot":
        seen = "The softmax output always adds up to 1, so it cannot reach targets whose rows do not."
    else:
        return None
    return mistake(seen, setup, head, certain=bool(share > 0.5))
