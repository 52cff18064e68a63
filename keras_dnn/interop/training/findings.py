"""Compare what a pass in training adds to one in inference: dropout, the loss and the running statistics."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from keras_dnn.errors import InputError
from keras_dnn.interop.paired_run import PairedRun
from keras_dnn.interop.sides.base import Recording, Side, Weight
from keras_dnn.parity.comparison import TOLERANCES, TensorComparison, as_array, compare_tensor
from keras_dnn.parity.rounding import machine_epsilon
from scratch_ref.notation import Array

# Keras rounds an optimizer's constants to float32 even in a float64 model, so updates agree no better.
UPDATE_TOLERANCE = TOLERANCES["float32"]
# A change is read off a variable, which each side has rounded up to twice. More would hide a weight decay.
WEIGHT_ROUNDINGS = 3

VARIANCE_NOTE = (
    "PyTorch's running variance is the unbiased one, and Keras' is not. That explains all of their "
    "difference, and no setting removes it."
)


@dataclass
class Findings:
    """Some rows of a comparison, with the cause of the first that fails."""

    rows: list[TensorComparison] = field(default_factory=list)
    cause: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return not all(row.passed for row in self.rows)

    def add(self, other: "Findings", suffix: str = "") -> None:
        """Append later findings, with a suffix to the names of their rows."""
        if not self.failed:
            self.cause = other.cause
        self.rows += [replace(row, name=row.name + suffix) for row in other.rows]
        self.notes += other.notes


def compare_dropout(run: PairedRun) -> Findings:
    """Compare the rates of the dropouts, which the pass has switched off."""
    first, second = run.models.in_order(run.lead, run.follow)
    a = sorted(first.dropout)
    b = sorted(second.dropout)
    if len(a) != len(b) or not np.allclose(a, b):
        problem = f"they are {a} in {first.side.label} and {b} in {second.side.label}"
        cause = f"the dropout rates differ. Use {a} in {second.side.label} too."
        return Findings([TensorComparison("dropout rates", (len(a),), problem=problem)], cause)
    if not a:
        return Findings()
    note = "Dropout's masks differ, so its rates were compared and it was then switched off."
    return Findings([TensorComparison("dropout rates", (len(a),), 0.0, 0.0)], notes=[note])


def loss_changes(label: str, output: Array, y: Array) -> Iterator[tuple[str, Array, Array, float]]:
    """Propose changes to one side's loss: the cause, the outputs and targets to give it, and a factor."""
    if y.size == output.size and y.shape != output.shape:
        text = (
            f"the targets of shape {y.shape} broadcast against the outputs of shape {output.shape} in "
            f"{label}, so every output is compared with every target. Give them the outputs' shape."
        )
        yield text, output, y.reshape(output.shape), 1

    are_probabilities = output.min() >= 0 and output.max() <= 1
    if are_probabilities:
        text = (
            f"the loss in {label} takes logits, but is given probabilities, so it applies the softmax or "
            "sigmoid twice. Remove the model's last activation, or use a loss that takes probabilities."
        )
        yield text, np.log(output), y, 1
        yield text, special.logit(output), y, 1
    else:
        text = (
            f"the loss in {label} takes logits for probabilities. Use from_logits=True in Keras, and "
            "CrossEntropyLoss or BCEWithLogitsLoss in PyTorch."
        )
        for activated in (
            special.softmax(output, -1),
            special.expit(output),
            special.log_softmax(output, -1),
        ):
            yield text, activated, y, 1

    counts = {"the rows": len(output), "all elements": output.size, "the outputs of a row": output[0].size}
    for what, count in counts.items():
        text = f"the loss in {label} takes the sum over {what}, and the other the mean. Use one reduction."
        yield text, output, y, 1 / count
    yield f"the loss in {label} is twice the other, which has a factor of ½. Halve it.", output, y, 0.5


def loss_cause(run: PairedRun, trainers: Mapping[Side, Any], y: Any) -> str | None:
    """Name a change to one side's loss that reproduces the other's."""
    first, second = run.models.in_order(run.lead, run.follow)
    if len(first.outputs) != 1 or not isinstance(y, np.ndarray):
        return None
    tolerance = max(run.models.tolerance, UPDATE_TOLERANCE)
    for mine, theirs in ((second, first), (first, second)):
        for text, output, targets, factor in loss_changes(mine.side.label, mine.outputs[0].output, y):
            with suppress(InputError), mine.side.tape():  # the loss may refuse a change
                J = as_array(trainers[mine.side].loss(output, targets))
                if np.isclose(J * factor, theirs.scalars["J"], tolerance, atol=0):
                    return text
    return None


class RunningStatistic:
    """How one pass in training has changed a batch norm's running mean or variance."""

    def __init__(self, weight: Weight, recording: Recording) -> None:
        self.label = recording.side.label
        before = weight.read()
        self.before = before.astype(float)
        self.change = weight.arrange(recording.statistics[id(weight.variable)]) - self.before
        self.last_bit = machine_epsilon(before.dtype.name) * (abs(self.before) + abs(self.change).max())
        self.step = next(
            step for step in recording.steps.values() if id(weight.variable) in map(id, step.variables)
        )
        self.is_torch = recording.side.framework == "PyTorch"
        momentum = getattr(self.step.layer, "momentum", None)
        self.rate = np.float64(np.nan if momentum is None else self.convert(momentum))  # the batch's share

    def convert(self, rate: float) -> float:
        """Convert the batch's share to this framework's momentum, or back."""
        return rate if self.is_torch else 1 - rate

    def change_at(self, rate: float, switch_bias: bool) -> Array:
        """Compute the change at another rate, and if asked with the other framework's kind of variance."""
        of_batch = self.before + self.change / self.rate
        if switch_bias:
            n = self.step.output.size / self.before.size
            of_batch = of_batch * ((n - 1) / n if self.is_torch else n / (n - 1))
        return np.asarray(rate * (of_batch - self.before))


def compare_statistics(run: PairedRun) -> Findings:
    """Compare how far each batch norm has moved its running mean and variance."""
    found = Findings()
    tolerance = max(run.models.tolerance, UPDATE_TOLERANCE)
    for name, (lead, follow) in run.models.weights.shared.items():
        if name.startswith("moving_"):
            a, b = run.models.in_order(RunningStatistic(lead, run.lead), RunningStatistic(follow, run.follow))
            found.add(compare_statistic(name, a, b, tolerance))
    return found


def compare_statistic(name: str, a: RunningStatistic, b: RunningStatistic, tolerance: float) -> Findings:
    """Compare one statistic's change. Try the other kind of variance on it, and then the other momentum."""

    def against(change: Array, magnified: float = 1.0) -> TensorComparison:
        floor = WEIGHT_ROUNDINGS * np.maximum(a.last_bit, magnified * b.last_bit)
        return compare_tensor(f"change of {name}", a.change, change, tolerance, floor, (a.label, b.label))

    row = against(b.change)
    if row.passed:
        return Findings([row])
    switch_bias = name.startswith("moving_variance") and a.is_torch != b.is_torch
    if (switched := against(b.change_at(b.rate, switch_bias))).passed:
        return Findings([switched], notes=[VARIANCE_NOTE])
    if not against(b.change_at(a.rate, switch_bias), a.rate / b.rate).passed:
        return Findings([row])
    cause = (
        f"the batch-norm momentum of {b.step.name!r} in {b.label} is {b.convert(b.rate):g}, and that of "
        f"{a.step.name!r} in {a.label} is {a.convert(a.rate):g}. "
        f"Set momentum={b.convert(a.rate):g} in {b.label}."
    )
    remark = " PyTorch's momentum is 1 minus Keras'." if a.is_torch != b.is_torch else ""
    return Findings([row], cause + remark)
