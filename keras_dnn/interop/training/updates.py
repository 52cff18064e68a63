"""Compare two optimizers' updates from the same gradients, and name the settings that explain a difference.

A setting is named only if each side's replay in NumPy reproduces its own optimizer, and taking that setting
from the other side changes the updates.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from keras_dnn.interop.training.findings import UPDATE_TOLERANCE, WEIGHT_ROUNDINGS, Findings
from keras_dnn.interop.training.update_rules import (
    History,
    UpdateInput,
    Updates,
    UpdateSettings,
    can_replay,
    replay,
)
from keras_dnn.parity.comparison import TensorComparison, compare_tensor
from keras_dnn.parity.rounding import machine_epsilon
from scratch_ref.notation import Array

# What a cause calls each setting, and what else a reader must know to change it.
TOPICS = {
    "rule": ("the optimizer", ""),
    "trainable": ("whether it is trained", ""),
    "learning_rate": ("the learning rate", ""),
    "momentum": ("the momentum (Adam's beta_1)", ""),
    "nesterov": ("the form of momentum: nesterov", ""),
    "dampening": ("the form of momentum: dampening", "Keras has no dampening."),
    "keras_momentum": (
        "the form of momentum: whether the velocity includes the learning rate",
        "The forms agree only while the rate is constant.",
    ),
    "beta_2": ("the decay of the squared gradients (beta_2, or RMSprop's rho or alpha)", ""),
    "epsilon": ("the optimizer's epsilon", ""),
    "weight_decay": ("the decoupled weight decay", "That is Keras' weight_decay, and AdamW's in PyTorch."),
    "l2": (
        "the L2 term in the gradient",
        "That is PyTorch's weight_decay outside AdamW, and twice the factor of Keras' L2 regularizer.",
    ),
    "clipnorm": ("gradient clipping by each tensor's norm (clipnorm)", "PyTorch clips by the joint norm."),
    "global_clipnorm": ("gradient clipping by the joint norm (global_clipnorm)", ""),
    "clipvalue": ("gradient clipping by value (clipvalue)", ""),
    "clips_l2": ("whether gradient clipping includes the L2 term", ""),
}
# Each framework has its own form of these, so they are named only if no setting differs.
FORMS = ("keras_epsilon", "keras_momentum", "clips_l2")

EPSILON_NOTE = (
    "Keras and PyTorch add the optimizer's epsilon at different places: in Adam, before and after the bias "
    "correction. That explains all of the updates' difference, and no setting removes it."
)


@dataclass
class UpdateLog:
    """What one side's optimizer was given in each step, and what it did."""

    label: str
    history: History = field(default_factory=list)
    updates: Updates = field(default_factory=dict)
    floors: Updates = field(default_factory=dict)  # how far rounding the weight may have moved each update

    def append(self, inputs: dict[str, UpdateInput], after: dict[str, Array]) -> None:
        """Log a step, from its inputs and the weights after it."""
        self.history.append(inputs)
        for name, weight in after.items():
            before = inputs[name].weight
            last_bit = machine_epsilon(weight.dtype.name) * np.maximum(abs(before), abs(weight))
            self.updates[len(self.history), name] = weight - before
            self.floors[len(self.history), name] = WEIGHT_ROUNDINGS * last_bit

    def with_settings_of(self, keys: list[str], other: "UpdateLog") -> "UpdateLog":
        """Return this log as it would be with some of the other's settings."""
        history = with_settings(self.history, other.history, keys)
        old = replay(self.history)
        new = replay(history)
        updates = {key: update + new[key] - old[key] for key, update in self.updates.items()}
        return replace(self, history=history, updates=updates)

    def replayed(self) -> "UpdateLog":
        """Return the log of the replay, whose updates are free of rounding."""
        return UpdateLog(self.label, self.history, replay(self.history))


def update_rows(a: UpdateLog, b: UpdateLog) -> list[TensorComparison]:
    """Compare the two sides' update of each weight in each step."""
    rows = []
    for (t, name), update in a.updates.items():
        floor = np.maximum(a.floors.get((t, name), 0), b.floors.get((t, name), 0))
        title = f"update of {name} in step {t}"
        rows.append(
            compare_tensor(title, update, b.updates[t, name], UPDATE_TOLERANCE, floor, (a.label, b.label))
        )
    return rows


def agree(a: UpdateLog, b: UpdateLog) -> bool:
    return all(row.passed for row in update_rows(a, b))


def compare_updates(a: UpdateLog, b: UpdateLog) -> Findings:
    """Compare the updates of all steps, and find the settings that explain a difference."""
    if agree(a, b):
        return Findings(update_rows(a, b))
    found = differences(a.history, b.history)
    if not all(map(is_reproduced, (a, b))):
        keys = ["learning_rate"] if differs_by_rate(a, b, found) else []
    elif "rule" in found:
        keys = ["rule"]
    else:
        if found.pop("keras_epsilon", None):
            in_keras = a if next(iter(a.history[0].values())).settings.keras_epsilon else b
            a, b = (log.with_settings_of(["keras_epsilon"], in_keras) for log in (a, b))
            if agree(a, b):
                return Findings(update_rows(a, b), notes=[EPSILON_NOTE])
        keys = [key for key in found if matters(key, list(found), a.replayed(), b.replayed())]
        keys = [key for key in keys if key not in FORMS] or keys

    sentences = {key: describe(key, found[key], (a.label, b.label)) for key in found}
    if not keys:
        return Findings(
            update_rows(a, b), notes=[f"Unconfirmed: {sentences[k]}" for k in found if k not in FORMS]
        )
    cause = " Also, ".join(sentences[key] for key in keys)
    advice = "Set it to 0 in PyTorch." if keys == ["dampening"] else f"Change {b.label} to match."
    return Findings(update_rows(a, b), f"{cause} {advice}")


def is_reproduced(log: UpdateLog) -> bool:
    """Tell whether the replay gives a log's updates. Widen its floors by what rounding a gradient does."""
    if not can_replay(log.history):
        return False
    exact = log.replayed()
    nudged = replay(log.history, 1 + 4 * machine_epsilon("float32"))
    for key, update in exact.updates.items():  # where an L2 term cancels the gradient, Adam magnifies that
        log.floors[key] = log.floors[key] + abs(nudged[key] - update)
    return agree(log, exact)


def differs_by_rate(a: UpdateLog, b: UpdateLog, found: dict[str, tuple[str, Any, Any]]) -> bool:
    """Tell whether the learning rates explain it all. Any optimizer's update is proportional to its rate."""
    _, rate_a, rate_b = found.get("learning_rate", ("", 1, 1))
    ratio = rate_a / (rate_b or 1)
    updates = {key: update * ratio for key, update in b.updates.items()}
    floors = {key: floor * ratio for key, floor in b.floors.items()}
    return agree(a, replace(b, updates=updates, floors=floors))


def matters(key: str, keys: list[str], a: UpdateLog, b: UpdateLog) -> bool:
    """Tell whether this one setting makes a difference, given either side's values for the others."""
    others = [other for other in keys if other != key]
    return not (agree(a, b.with_settings_of(others, a)) and agree(b, b.with_settings_of([key], a)))


def with_settings(history: History, source: History, keys: list[str]) -> History:
    """Return a history with some of its settings taken from another."""
    return [
        {
            name: one._replace(
                settings=replace(one.settings, **{k: getattr(other[name].settings, k) for k in keys})
            )
            for name, one in step.items()
        }
        for step, other in zip(history, source, strict=True)
    ]


def differences(first: History, second: History) -> dict[str, tuple[str, Any, Any]]:
    """Find each setting that differs, with the first weight for which it does and both values."""
    found: dict[str, tuple[str, Any, Any]] = {}
    for key in (one.name for one in fields(UpdateSettings)):
        for step, other in zip(first, second, strict=True):
            for name, one in step.items():
                a = getattr(one.settings, key)
                b = getattr(other[name].settings, key)
                if a != b and not (isinstance(a, float) and np.isclose(a, b, atol=0)):
                    found.setdefault(key, (name, a, b))
    return found


def describe(key: str, difference: tuple[str, Any, Any], labels: tuple[str, str]) -> str:
    """Say in a sentence how one setting differs."""
    topic, remark = TOPICS.get(key, (key, ""))
    name, *values = difference
    a, b = (f"{value:.6g}".replace("inf", "off") if isinstance(value, float) else value for value in values)
    subject = f"for {name}, {topic}" if key in ("trainable", "weight_decay", "l2") else topic
    return f"{subject} is {a} in {labels[0]} and {b} in {labels[1]}. {remark}".strip()
