"""Run two models side by side, and compare every tensor that they share.

One side leads. In the other, each paired tensor is recorded and then replaced by the leader's, so every layer
gets the leader's input and no difference is handed on. This is teacher forcing, and it applies to gradients
too. Where a tensor is outside the tolerance, the follower runs a few more times with noise in the last bit of
all that it is given, which measures how much of the difference is only rounding.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop import alignment
from keras_dnn.interop.alignment import Pair
from keras_dnn.interop.sides.base import STATISTICS, Objective, Recording, Side, Step, Weight
from keras_dnn.interop.weight_matching import SharedWeights, joint_name, shared_weights
from keras_dnn.parity.comparison import (
    TOLERANCES,
    TensorComparison,
    choose_tolerance,
    coarsest,
    compare_tensor,
)
from keras_dnn.parity.rounding import machine_epsilon, underflow
from scratch_ref.minikeras.utils import flatten
from scratch_ref.notation import Array

# More runs estimate the noise better, and each costs a pass.
NOISY_RUNS = 3
# The floor is this many times the noise. Less would fail correct models, and more would hide faults. The
# 16-bit types have too few digits to spare as much.
MARGINS = {"float64": 16, "float32": 16, "float16": 2, "bfloat16": 2}
# How often the pairs are revised, which costs a pass each time and finds about one more fault.
MAX_ROUNDS = 24
# How many faults are narrowed down to their layers. Those after them are only listed.
MAX_FAULTS = 3
# What rounding a few constants to float32 can do to a float64 result, as a share of its size.
ROUNDED_CONSTANTS = 2.0**-21


class ModelPair:
    """Two sides that have been fed the same data, and the pairs among their tensors and their weights.

    Attributes
    ----------
    leader, follower : Side
        The less precise side leads, because the other can take its values without rounding them.
    lead, follow : Recording
        A pass of each side on its own.
    pairs : list of Pair
        In the follower's order of execution.
    forward : PairedRun
        The forward pass, under the final pairs.
    """

    def __init__(self, a: Side, b: Side, tolerance: float | None = None, *, twins: bool = False) -> None:
        self.sides = (a, b)
        self.labels = (a.label, b.label)
        self.twins = twins
        recordings = [b.record(), a.record()]
        self.lead, self.follow = sorted(recordings, key=lambda one: -TOLERANCES[precision(one)])
        self.leader = self.lead.side
        self.follower = self.follow.side
        self.dtype = precision(self.lead)
        self.rounding = 4 * machine_epsilon(self.dtype)  # a relative difference up to this is only rounding
        self.given_tolerance = tolerance
        self.tolerance = choose_tolerance(tolerance, self.dtype)
        rounds = not twins and a.framework != b.framework and (a.rounds_constants or b.rounds_constants)
        self.constant_error = ROUNDED_CONSTANTS if rounds and tolerance is None else 0.0
        for recording in recordings:
            if not recording.outputs:
                raise InputError(f"the model in {recording.side.label} returns no tensor")

        self.output_pairs = alignment.pair_outputs(self.lead, self.follow)
        designs = [[(step.key, step.kind) for step in one.steps.values()] for one in recordings]
        self.pairs = alignment.pair_by_key(self.lead, self.follow)
        if twins or designs[0] == designs[1]:
            self._set_pairs(self.pairs)
        else:
            self._align()

    def in_order(self, of_leader: Any, of_follower: Any) -> tuple[Any, Any]:
        """Return two things in the order in which the user gave their sides."""
        return (of_leader, of_follower) if self.leader is self.sides[0] else (of_follower, of_leader)

    @cached_property
    def weights(self) -> SharedWeights:
        """The weights that are equal on both sides, with the leader's first in each pair."""
        shared, unshared = shared_weights(*self.in_order(self.lead, self.follow))
        return SharedWeights({name: self.in_order(*weights) for name, weights in shared.items()}, unshared)

    def segments(self, pair: Pair) -> tuple[list[Step], list[Step]]:
        """Return the steps of the leader and of the follower in which a fault at this pair must lie."""
        return (
            alignment.segment(self.lead, pair.lead, {one.lead for one in self.pairs}),
            alignment.segment(self.forward.follow, pair.follow, {one.follow for one in self.pairs}),
        )

    def name(self, pair: Pair) -> str:
        """Name a pair's tensor, such as A[act1 | dense]."""
        lead = self.lead.steps[pair.lead]
        return f"{lead.symbol}[{joint_name(*self.in_order(lead.name, self.follow.steps[pair.follow].name))}]"

    def _set_pairs(self, pairs: list[Pair]) -> None:
        """Adopt these pairs and those of the outputs, and run the forward pass under them."""
        positions = {key: i for i, key in enumerate(self.follow.steps)}
        known = {pair[:2] for pair in pairs}
        outputs = [pair for pair in self.output_pairs if pair[:2] not in known]
        self.pairs = sorted(pairs + outputs, key=lambda pair: positions[pair.follow])
        self.forward = PairedRun(self)

    def _align(self) -> None:
        """Pair the tensors that are near, and then revise the pairs for as long as that narrows a fault."""
        inputs = [pair for pair in self.pairs if self.lead.steps[pair.lead].symbol == "X"]
        near = alignment.pair_by_value(self.lead.steps.values(), self.follow.steps.values(), self.rounding)
        self._set_pairs(inputs + near)
        rejected: list[Pair] = []
        for _ in range(MAX_ROUNDS):
            failed = [pair for pair, row in self.forward.rows.items() if not row.passed][:MAX_FAULTS]
            if false_pairs := self._false_pairs(failed):
                rejected += false_pairs
                self._set_pairs([pair for pair in self.pairs if pair not in rejected])
            elif new := next(filter(None, (self._narrow(pair, rejected) for pair in failed)), None):
                self._set_pairs(self.pairs + new)
            else:
                break

    def _false_pairs(self, failed: list[Pair]) -> list[Pair]:
        """Find the pairs that were near by chance. Forcing one spoils a later pair that agreed on its own."""
        spoilers = set()
        for pair in failed:
            gap, _ = alignment.best_fit(self.lead.steps[pair.lead], self.follow.steps[pair.follow])
            if gap <= max(self.tolerance, self.constant_error):
                spoilers |= {parent.key for step in self.segments(pair)[1] for parent in step.parents}
        return [pair for pair in failed if pair.follow in spoilers and pair not in self.output_pairs]

    def _narrow(self, pair: Pair, rejected: list[Pair]) -> list[Pair]:
        """Find more pairs among the steps that lead to a failed one."""
        leads, follows = self.segments(pair)
        found = alignment.pair_by_value(leads[:-1], follows[:-1], self.rounding)
        found += [one for one in alignment.pair_lookups(leads, follows) if one not in self.pairs]
        if not set(found) - set(rejected):
            guess = alignment.guess_pair(leads, follows)
            found = [guess] if guess else []
        return [one for one in found if one not in rejected + self.pairs]

    def random_objective(self, seed: int) -> Objective:
        """Make the sum of the outputs with random weights. Unlike a loss, it is never flat."""
        random = np.random.default_rng(seed)
        weights: dict[tuple[Side, int], Array] = {}
        for pair in self.output_pairs:
            lead = self.lead.steps[pair.lead]
            follow = self.follow.steps[pair.follow]
            if lead.is_float and follow.is_float and pair.move:
                values = random.normal(size=lead.output.shape)
                weights[self.leader, self.lead.outputs.index(lead)] = values
                values = pair.to_follower(values, follow.output.shape)
                weights[self.follower, self.follow.outputs.index(follow)] = values

        def objective(side: Any, outputs: Any) -> dict[str, Any]:
            tensors = enumerate(filter(side.is_tensor, flatten(outputs)))
            return {
                "J": sum(side.weighted_sum(y, weights[side, i]) for i, y in tensors if (side, i) in weights)
            }

        return objective

    def gradient_rows(self, run: "PairedRun", prefix: str) -> list[TensorComparison]:
        """Compare a run's gradients.

        Two equal tensors may play different parts in their graphs, and so have different gradients. So a
        difference counts only if, with no gradient forced, it also shows in a weight or an input.
        """
        rows = run.gradient_rows(prefix)
        if all(row.passed for row in rows) or self.twins:
            return rows
        free = PairedRun(self, run.objective, run.training, force_gradients=False)
        if all(row.passed for row in free.gradient_rows(prefix, inner=False)):
            return [row for row in free.gradient_rows(prefix) if row.passed]
        return rows


class PairedRun:
    """One pass of both sides, in which each paired tensor of the follower is replaced by the leader's."""

    def __init__(
        self,
        models: ModelPair,
        objective: Objective | None = None,
        training: bool = False,
        force_gradients: bool = True,
    ) -> None:
        self.models = models
        self.objective = objective
        self.training = training
        self.lead = models.leader.record(objective, training=training) if objective else models.lead
        self.forced = {}
        # In reverse, so that a step which is in two pairs gets the value of the first.
        for pair in reversed(models.pairs):
            lead = self.lead.steps.get(pair.lead)
            if lead and lead.is_float and pair.move:
                shape = models.follow.steps[pair.follow].output.shape
                self.forced[pair.follow] = pair.to_follower(lead.output, shape)
                if force_gradients and lead.gradient is not None:
                    self.forced[f"d{pair.follow}"] = pair.to_follower(lead.gradient, shape)
        self.follow = models.follower.record(objective, self.forced, training)
        # A loss in float32, which is Keras' default, rounds all gradients even in a float64 model.
        scalars = [value for one in (self.lead, self.follow) for value in one.scalars.values()]
        self.dtype = coarsest([models.dtype, *(value.dtype.name for value in scalars)])

    def _steps(self) -> Iterator[tuple[Pair, Step, Step]]:
        """Yield each pair with its steps. Training may take another path than inference, and skip some."""
        for pair in self.models.pairs:
            if pair.lead in self.lead.steps and pair.follow in self.follow.steps:
                yield pair, self.lead.steps[pair.lead], self.follow.steps[pair.follow]

    @cached_property
    def rows(self) -> dict[Pair, TensorComparison]:
        """Compare each pair of the forward pass."""
        rows = {}
        for pair, lead, follow in self._steps():
            is_inner = pair not in self.models.output_pairs
            if lead.symbol == "X" and is_inner:
                continue
            # Left of 0, an activation such as ELU's e^z − 1 cancels terms of size 1.
            terms = 1.0 * (lead.output < 0) if lead.symbol == follow.symbol == "A" else 0.0
            constants = lead.symbol != "Z" or follow.symbol != "Z"
            read = partial(self._read, pair, "output")
            rows[pair] = self.compare(self.models.name(pair), lead.output, read, terms, constants, is_inner)
        return rows

    def gradient_rows(self, prefix: str, inner: bool = True) -> list[TensorComparison]:
        """Compare the gradients in the order of the backward pass. `inner` is for those of the layers."""
        rows: dict[Step, list[TensorComparison]] = {step: [] for step in self.lead.steps.values()}
        for pair, lead, follow in self._steps():
            wanted = not self.models.twins if lead.symbol == "X" else inner
            if wanted and lead.gradient is not None and follow.gradient is not None:
                # A slope such as 1 − tanh² cancels terms of size 1, which multiply the incoming gradient.
                terms: Any = sum(
                    per_unit(step.gradient)
                    for step in rows
                    if lead in step.parents and step.gradient is not None
                    if step.output.shape == lead.output.shape
                )
                read = partial(self._read, pair, "gradient")
                rows[lead].append(self.compare(prefix + self.models.name(pair), lead.gradient, read, terms))

        gradients = self.lead.gradients
        owners = {id(variable): step for step in reversed(rows) for variable in step.variables}
        for name, (mine, other) in self.models.weights.shared.items():
            has_gradient = id(mine.variable) in gradients or id(other.variable) in self.follow.gradients
            if has_gradient and name.partition("[")[0] not in (*STATISTICS, "mean", "variance"):
                # A gradient may be all rounding, as is that of the keys' bias in attention.
                step = owners.get(id(mine.variable), self.lead.outputs[0])
                terms = max(
                    (float(abs(gradients.get(id(w), np.zeros(1))).max()) for w in step.variables), default=0
                )
                read = partial(gradient_of, other)
                rows[step].append(self.compare(prefix + name, gradient_of(mine, self.lead), read, terms))
        return [row for step in reversed(rows) for row in rows[step]]

    def _read(self, pair: Pair, attribute: str, recording: Recording) -> Array:
        """Take the follower's output or gradient at a pair from a recording, in the leader's layout."""
        values = getattr(recording.steps[pair.follow], attribute)
        return pair.to_leader(values, self.lead.steps[pair.lead].output.shape)

    def scalar_row(self, name: str) -> TensorComparison:
        """Compare one of the objective's scalars."""
        return self.compare(name, self.lead.scalars[name], lambda one: one.scalars[name], float(name == "J"))

    @np.errstate(all="ignore")
    def compare(
        self,
        name: str,
        expected: Array,
        read: Callable[[Recording], Array],
        terms: Array | float = 0.0,
        constants: bool = True,
        is_inner: bool = False,
    ) -> TensorComparison:
        """Compare one of the leader's tensors with what `read` takes from the follower's recording.

        `terms` is the size of what cancels inside the step, where noise in its inputs would not show it.
        `constants` says if the step may hold any. An inner tensor may be infinite, as under a mask.
        """
        models = self.models
        actual = read(self.follow)
        # The gradient of a float32 input is rounded to float32, even in a float64 model.
        last_bit = machine_epsilon(coarsest([expected.dtype.name, actual.dtype.name]))
        expected = expected.astype(float)
        actual = actual.astype(float)
        if is_inner and expected.shape == actual.shape:
            alike = ~np.isfinite(expected) & ((expected == actual) | (np.isnan(expected) & np.isnan(actual)))
            expected = np.where(alike, 0, expected)
            actual = np.where(alike, 0, actual)
        tolerance = choose_tolerance(models.given_tolerance, self.dtype)

        def judge(floor: Array | float) -> TensorComparison:
            tensors = (expected, actual, floor)
            lead, follow, floor = map(in_columns, tensors) if models.twins else tensors
            return compare_tensor(name, *models.in_order(lead, follow), tolerance, floor, models.labels)

        row = judge(0.0)
        if row.passed or row.error is None:
            return row
        noise = np.fmax.reduce([abs(read(run).astype(float) - actual) for run in self.noisy_runs])
        rounding = per_unit(np.nan_to_num(noise, posinf=0)) + machine_epsilon(self.dtype) * terms
        floor = MARGINS[self.dtype] * rounding + last_bit * abs(expected) + underflow(self.dtype)
        return judge(floor + constants * models.constant_error * (per_unit(expected) + terms))

    @cached_property
    def noisy_runs(self) -> list[Recording]:
        """Rerun the follower with noise in the last bit of every forced tensor."""
        random = np.random.default_rng(0)
        eps = machine_epsilon(self.dtype)
        return [
            self.models.follower.record(self.objective, with_noise(self.forced, eps, random), self.training)
            for _ in range(NOISY_RUNS)
        ]


def with_noise(tensors: Mapping[str, Array], eps: float, random: np.random.Generator) -> dict[str, Array]:
    """Add noise of relative size `eps` to each tensor, but not to whole numbers, which may be ids."""
    noisy = {}
    for key, tensor in tensors.items():
        values = tensor.astype(float)
        is_whole = np.array_equal(values, values.round())
        noisy[key] = values if is_whole else np.asarray(values * (1 + eps * random.normal(size=values.shape)))
    return noisy


def precision(recording: Recording) -> str:
    """Name the coarsest dtype of a pass. One float32 step rounds all that passes through it."""
    return coarsest(step.output.dtype.name for step in recording.steps.values() if step.symbol != "X")


def per_unit(values: Array) -> Array:
    """Return the largest magnitude in each unit, which is along the last axis. A vector has just one."""
    axes = tuple(range(values.ndim - 1)) or None
    return np.broadcast_to(abs(values.astype(float)).max(axes, keepdims=True), values.shape)


def gradient_of(weight: Weight, recording: Recording) -> Array:
    """Return a weight's gradient in Keras' layout, or zeros if none has reached it."""
    raw = recording.gradients.get(id(weight.variable))
    return np.zeros(weight.read().shape) if raw is None else weight.arrange(raw)


def in_columns(values: Any) -> Array:
    """Convert a tensor to the reference's layout, where an example or a bias is a column."""
    values = np.asarray(values)
    return np.asarray(values[:, None] if values.ndim == 1 else values.T)
