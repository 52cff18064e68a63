"""Name the cause of a difference between two models' forward passes.

Each entry of `CAUSES` proposes changes to one side. A change is named only if, with it, that side reproduces
the other side's numbers.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, product, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from keras_dnn.interop.alignment import best_fit, distance
from keras_dnn.interop.sides.base import STATISTICS, Recording, Side, Step, Weight, patched
from keras_dnn.interop.weight_matching import same_values, values_for
from keras_dnn.parity.comparison import TOLERANCES, as_array, coarsest
from scratch_ref.minikeras.activations import elementwise
from scratch_ref.notation import Array

# A change must leave at most this share of the difference. More could name a cause that only comes near.
LEFT_OVER = 0.25
# Two activations are compared only if their inputs are this near, which allows for rounding to 16 bits.
SAME_INPUT = 1e-2

EPSILON_NAMES = ("epsilon", "eps", "variance_epsilon")
USUAL_EPSILONS = (1e-3, 1e-5, 1e-6, 1e-12)  # tried where the other side does not declare its own

# The options that ports get wrong: a pattern for the kinds of step, the option, and the values to try.
OPTIONS: list[tuple[str, str, tuple[Any, ...]]] = [
    ("lstm|gru|rnn|attention", "batch_first", (True, False)),
    ("lstm|gru|rnn|bidirectional", "activation", ("tanh", "relu")),
    ("lstm|gru|bidirectional", "recurrent_activation", ("sigmoid", "hard_sigmoid")),
    ("lstm|gru|rnn|bidirectional|pooling", "mask", (None,)),
    ("attention", "use_causal_mask", (True, False)),
    ("attention", "is_causal", (True, False)),
    ("attention", "num_heads", (1, 2, 3, 4, 6, 8, 12, 16)),
    ("group_?norm", "num_groups", (1, 2, 4, 8, 16, 32)),
    ("interpolate|upsampl", "align_corners", (True, False)),
    ("interpolate|upsampl", "mode", ("nearest", "nearest-exact", "bilinear", "bicubic")),
    ("upsampling|resizing", "interpolation", ("nearest", "bilinear", "bicubic")),
    ("avg_?pool", "count_include_pad", (True, False)),
    ("conv", "padding_mode", ("zeros", "reflect", "replicate", "circular")),
    ("conv|pool", "stride", (1, 2)),
    ("conv|pool", "strides", (1, 2)),
    ("conv|pool", "padding", ("valid", "same", 0, 1, 2, 3)),
    ("conv", "dilation", (1, 2, 4)),
    ("conv", "dilation_rate", (1, 2, 4)),
    ("pool", "ceil_mode", (True, False)),
    ("^pad$", "mode", ("constant", "reflect", "replicate", "circular")),
    ("^(std|var)$", "correction", (0, 1)),
]
# How many of the latest tensors may be the one that a step should have read. One search is quadratic in this.
LOOK_BACK = 12

FORMULAS: dict[str, Callable[[Array], Array]] = {name: pair[0] for name, pair in elementwise().items()} | {
    "the tanh form of gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "the sigmoid form of gelu": lambda x: x * special.expit(1.702 * x),
    "hard_sigmoid as in Keras 2": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}
FORMULAS["the exact form of gelu"] = FORMULAS.pop("gelu")
FORMULAS["no activation"] = FORMULAS.pop("linear")
del FORMULAS["leaky_relu"]  # whose slope is fitted


class Segment(NamedTuple):
    """The steps of one side in which a fault lies. The last one made the tensor that differs."""

    recording: Recording
    steps: list[Step]

    @property
    def side(self) -> Side:
        return self.recording.side

    def at(self, step: Step) -> str:
        return f"{step.name!r} in {self.side.label}"


@dataclass
class Proposal:
    """A change to one step: other values for its output, or a context in which its layer is altered."""

    text: str
    step: Step
    output: Array | None = None
    context: Callable[[], AbstractContextManager[Any]] = nullcontext
    counterpart: Step | None = None  # the other side's step, if it is not that of the pair
    blamed: Step | None = None  # the step at fault, if it is not the one that is changed


class AppliedFormula(NamedTuple):
    """What a run of steps without weights has computed from its source. An unknown function has no name."""

    name: str | None
    source: Step
    values: Array


def candidate_formulas(x: Array, y: Array) -> dict[str, Array]:
    """Apply every known activation to x. A slope is fitted to y."""
    candidates = {name: formula(x) for name, formula in FORMULAS.items()}
    negative = np.minimum(x, 0)
    for name, left in (("leaky_relu with slope", negative), ("elu with alpha", np.expm1(negative))):
        if left.any():
            factor = float(f"{np.sum(left * y) / np.sum(left**2):.4g}")
            if factor not in (0, 1):  # which are relu and elu
                candidates[f"{name} {factor:g}"] = np.maximum(x, 0) + factor * left
    for axis in reversed(range(x.ndim)):
        candidates[f"softmax over axis {axis}"] = special.softmax(x, axis)
        candidates[f"log_softmax over axis {axis}"] = special.log_softmax(x, axis)
    if x.ndim > 2:
        candidates["softmax over all axes but the first"] = special.softmax(x, tuple(range(1, x.ndim)))
    return candidates


def recognise(steps: list[Step]) -> AppliedFormula | None:
    """Find the activation that the last steps without weights have computed, if they keep the shape."""
    last = steps[-1]
    source = last
    while source.parents and source in steps and not source.groups:
        source = source.parents[0]
    if source is last or source.output.shape != last.output.shape or not source.is_float:
        return None
    y = last.output.astype(float)
    candidates = candidate_formulas(source.passed_on.astype(float), y)
    name = min(candidates, key=lambda name: distance(y, candidates[name]))
    fits = distance(y, candidates[name]) <= TOLERANCES[coarsest(["float32", last.output.dtype.name])]
    return AppliedFormula(name if fits else None, source, candidates[name])


def other_activation(mine: Segment, theirs: Segment, only_known: bool = False) -> Iterator[Proposal]:
    """Try the other side's activation: another function, form or slope, or another axis of softmax."""
    own = recognise(mine.steps)
    wanted = recognise(theirs.steps)
    if not own or not wanted or wanted.name in (None, own.name):
        return
    step = mine.steps[-1]
    apart, pair = best_fit(as_passed_on(wanted.source), as_passed_on(own.source))
    if apart > SAME_INPUT:
        return
    output = pair.to_follower(wanted.values, step.output.shape)
    is_known = own.name and distance(step.output, own.values) < LEFT_OVER * distance(step.output, output)
    if is_known or not only_known:
        text = (
            f"{mine.at(step)} applies {own.name if is_known else 'another function'}, and "
            f"{theirs.at(theirs.steps[-1])} applies {wanted.name}. Use the latter in {mine.side.label} too."
        )
        yield Proposal(text, step, output)


def as_passed_on(step: Step) -> Step:
    """Return a step with the values that later steps were given as its output."""
    return replace(step, output=step.passed_on)


def epsilon_of(step: Step) -> tuple[str, float] | None:
    """Return the name and the value of a layer's epsilon, if it has one."""
    options = vars(step.layer) if step.layer is not None else {}
    return next(((key, options[key]) for key in EPSILON_NAMES if isinstance(options.get(key), float)), None)


def other_epsilon(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try the other side's epsilon in a normalisation layer, or else the usual values."""
    declared = {found[1]: step for step in theirs.steps if (found := epsilon_of(step))}
    for step in mine.steps:
        if found := epsilon_of(step):
            key, own = found
            for wanted in declared or USUAL_EPSILONS:
                other = declared.get(wanted, theirs.steps[-1])
                if not np.isclose(own, wanted, atol=0):
                    text = (
                        f"the epsilon of {mine.at(step)} is {own:g}, and that of {theirs.at(other)} is "
                        f"{wanted:g}. Set {key}={wanted:g} in {mine.side.label}."
                    )
                    context = partial(mine.side.with_option, step, key, wanted)
                    yield Proposal(text, step, context=context, counterpart=other)


@contextmanager
def loaded(side: Side, changes: list[tuple[str, Weight, Array]]) -> Iterator[None]:
    """Give some weights other values, temporarily."""
    with side.preserving(weight.variable for _, weight, _ in changes):
        for _, weight, values in changes:
            weight.write(values)
        yield


def describe_rearrangement(own: Array, wanted: Array) -> str | None:
    """Say how a weight is a rearrangement of the one that it should be, if it is, and what to do."""
    if own.ndim > 1 and same_values(own.swapaxes(-1, -2), wanted):
        return "is transposed. Transpose it"
    if own.ndim > 2 and same_values(np.flip(own, tuple(range(own.ndim - 2))), wanted):
        return "is flipped. Flip its window"
    if same_values(np.sort(own, None), np.sort(wanted, None)):
        return "has its numbers in another order, as after a reshape or with other gates first. Reorder it"
    return None


def other_weights(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try the other side's weights, which finds a missing bias, a transposed kernel or a missed copy."""
    ours = [(step, group) for step in mine.steps for group in step.groups]
    others = [(step, group) for step in theirs.steps for group in step.groups]
    changes = []
    first = None  # the first pair of groups that differ
    for own, source in zip(ours, others, strict=False):
        for role, weight, values in values_for(source[1], own[1]):
            if weight.shape == values.shape and not same_values(weight.read(), values):
                changes.append((role, weight, values))
                first = first or (*own, *source)
    if not first:
        return
    step, group, other, other_group = first
    role, weight, values = changes[0]
    roles = list(dict.fromkeys(role for role, _, _ in changes))
    if len(other_group.weights) < len(group.weights) and roles == [role] and role not in other_group.weights:
        text = f"{theirs.at(other)} is missing the {role} that {mine.at(step)} has. Give it one, and copy it."
    elif fault := describe_rearrangement(weight.read(), values):
        text = (
            f"the {role} of {mine.at(step)} is that of {theirs.at(other)}, but {fault} in {mine.side.label}."
        )
    else:
        what = "running statistics" if set(roles) <= set(STATISTICS) else "weights"
        text = (
            f"the {what} of {mine.at(step)} were not copied from {theirs.at(other)}: they differ in "
            f"{', '.join(roles)}. Load them with copy_weights."
        )
        if roles == ["bias"] and not weight.read().any():
            text = f"the bias of {mine.at(step)} is missing: it is 0. Copy it from {theirs.at(other)}."
    yield Proposal(text, step, context=partial(loaded, mine.side, changes), counterpart=other)


def describe_scaling(parent: Step, step: Step) -> str | None:
    """Give the factor by which a step multiplies its input, if that is all it does."""
    x = parent.passed_on.astype(float)
    factor = np.sum(x * step.output) / np.sum(x**2)
    return f"a factor of {factor:.4g}" if distance(x * factor, step.output) <= SAME_INPUT else None


def extra_step(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try leaving out a step, such as a second softmax or a dropout that stays on."""
    for step in mine.steps:
        for parent in step.parents:
            if parent.is_float and parent.output.shape == step.output.shape and step.symbol != "Z":
                formula = recognise([step])
                applied = (formula and formula.name) or describe_scaling(parent, step) or step.kind
                if step.symbol == parent.symbol == "S":
                    text = f"{mine.side.label} applies softmax twice. Remove the second, {step.name!r}."
                else:
                    text = (
                        f"{mine.at(step)} applies {applied}, which is missing there in {theirs.side.label}. "
                        f"Remove it from {mine.side.label}, or add it to {theirs.side.label}."
                    )
                yield Proposal(text, step, parent.passed_on)


def missing_steps(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try adding the steps without weights that the other side starts with, such as input scaling."""
    source = next(iter(mine.steps[0].parents), None)
    start = next(iter(theirs.steps[0].parents), None)
    if not (source and start and source.is_float and start.is_float):
        return
    _, pair = best_fit(as_passed_on(start), as_passed_on(source))
    names = []
    for step in takewhile(lambda one: one.output.shape == start.output.shape, theirs.steps[:-1]):
        if step.has_weights or not pair.move:
            return
        names.append(f"{step.kind.lower()} at {step.name!r}")
        text = (
            f"{theirs.side.label} applies {' and '.join(names)}, which is missing in {mine.side.label}. "
            f"Add the same before {mine.steps[0].name!r}."
        )
        yield Proposal(text, source, pair.to_follower(step.output, source.output.shape), blamed=step)


def earlier_like(mine: Segment, like: Step) -> list[Step]:
    """List the latest tensors before the one that differs, among those of the same shape as a step's."""
    earlier = takewhile(lambda step: step is not mine.steps[-1], mine.recording.steps.values())
    return [step for step in earlier if step.is_float and step.output.shape == like.output.shape][-LOOK_BACK:]


def other_input(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try feeding a layer an earlier tensor, which finds a shortcut that branches off too late."""
    for step in mine.steps:
        for parent in (one for one in step.parents if one not in mine.steps):
            for right in reversed(earlier_like(mine, parent)):
                text = (
                    f"{mine.at(step)} reads {parent.name!r} where {theirs.side.label} reads {right.name!r}. "
                    "Give it the latter."
                )
                if right not in mine.steps:
                    yield Proposal(text, parent, right.passed_on, blamed=step)


def swapped_concatenation(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try the inputs of a concatenation in every order."""
    for step in mine.steps:
        shapes = [parent.output.shape for parent in step.parents]
        for axis in range(step.output.ndim):
            rest = {shape[:axis] + shape[axis + 1 :] for shape in [*shapes, step.output.shape]}
            if (
                len(shapes) > 1
                and len(rest) == 1
                and sum(shape[axis] for shape in shapes) == step.output.shape[axis]
            ):
                for order in permutations(step.parents):
                    names = ", ".join(repr(parent.name) for parent in order)
                    text = (
                        f"the inputs of the concatenation {mine.at(step)} are swapped. "
                        f"Join them in the order {names}, as {theirs.side.label} does."
                    )
                    yield Proposal(text, step, np.concatenate([parent.passed_on for parent in order], axis))


def flatten_order(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try permuting the axes before flattening, which finds channels first against channels last."""
    for step in mine.steps:
        for parent in step.parents[:1]:
            x = parent.passed_on
            if x.size == step.output.size and x.ndim > max(step.output.ndim, 2):
                for axes in permutations(range(1, x.ndim)):
                    text = (
                        f"{mine.at(step)} flattens in another order than {theirs.side.label}. "
                        f"Permute its input's axes to {(0, *axes)} before it."
                    )
                    yield Proposal(text, step, x.transpose(0, *axes).reshape(step.output.shape))


def same_padding(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try equal padding on both edges in place of Keras' padding="same", which is uneven with a stride."""
    for step in mine.steps:
        options = vars(step.layer) if mine.side.framework == "Keras" and step.layer is not None else {}
        window = options.get("kernel_size") or options.get("pool_size")
        if options.get("padding") != "same" or options["data_format"] != "channels_last":
            continue
        x = step.parents[0].passed_on
        widths = [(size // 2, size // 2) for size in window or ()]
        is_transposed = "Transpose" in step.kind
        if not is_transposed:
            mode: Any = "edge" if "Max" in step.kind else "constant"
            x = np.pad(x, [(0, 0), *widths, (0, 0)], mode)
        with ExitStack() as patches:
            patches.enter_context(patched(step.layer, "padding", "valid"))
            if "activation" in options:
                patches.enter_context(patched(step.layer, "activation", None))
            output = as_array(step.layer.call(x))
        if is_transposed:  # whose padding is taken off its output
            crops = zip(widths, step.output.shape[1:], strict=False)
            output = output[:, *(slice(start, start + length) for (start, _), length in crops)]
        remedy = "a Cropping layer after it" if is_transposed else "a ZeroPadding layer before it"
        text = (
            f'padding="same" pads unevenly at {mine.at(step)}, and {theirs.side.label} pads '
            f'each side by {widths[0][0]}. Use padding="valid", and put {remedy}.'
        )
        if output.shape == step.output.shape:
            yield Proposal(text, step, output)


def unbiased_deviation(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try the unbiased standard deviation in a layer norm, as one written by hand often uses."""
    step = mine.steps[-1]
    if step.symbol == "N" and step.groups and "moving_mean" not in step.groups[0].weights:
        x = step.parents[0].passed_on.astype(float)
        weights = {role: weight.read().astype(float) for role, weight in step.groups[0].weights.items()}
        variance = x.var(-1, ddof=1, keepdims=True)
        text = (
            f"{theirs.at(theirs.steps[-1])} divides by the unbiased standard deviation, and {mine.at(step)} "
            f"by the biased one. In {theirs.side.label}, take the variance with correction=0, and add "
            "epsilon inside the root."
        )
        for epsilon in USUAL_EPSILONS if all(w.shape == x.shape[-1:] for w in weights.values()) else ():
            for deviation in (np.sqrt(variance) + epsilon, np.sqrt(variance + epsilon)):
                centred = (x - x.mean(-1, keepdims=True)) / deviation
                yield Proposal(text, step, centred * weights.get("gamma", 1) + weights.get("beta", 0))


def other_option(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try each value that `OPTIONS` lists for an option of a layer or a function."""
    for step, (kinds, key, values) in product(mine.steps, OPTIONS):
        for value in values if re.search(kinds, step.kind.lower()) and mine.side.takes(step, key) else ():
            text = (
                f"{mine.at(step)} differs from {theirs.side.label} in its {key}. "
                f"Set {key}={value!r} there, or make the opposite change in {theirs.side.label}."
            )
            yield Proposal(text, step, context=partial(mine.side.with_option, step, key, value))


def reset_gate(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try reset_after=True in a GRU that applies its reset gate before the recurrent product."""
    sources = [group.weights for step in theirs.steps for group in step.groups]
    sources = [weights for weights in sources if "recurrent_bias" in weights]

    @contextmanager
    def resetting_after(cells: list[Any]) -> Iterator[None]:
        with ExitStack() as patches:
            for cell, weights in zip(cells, sources, strict=False):
                biases = np.stack([weights["bias"].read(), weights["recurrent_bias"].read()])
                patches.enter_context(patched(cell, "bias", biases))
                patches.enter_context(patched(cell, "reset_after", True))
            yield

    for step in mine.steps:
        if cells := [one for one in mine.side.family(step.layer) if vars(one).get("reset_after") is False]:
            text = (
                f"{mine.at(step)} applies its reset gate before the recurrent product, and "
                f"{theirs.side.label} after it. Set reset_after=True, and copy the weights again."
            )
            yield Proposal(text, step, context=partial(resetting_after, cells))


def last_step(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try a bidirectional layer's two final states in place of the last step of its sequence."""
    for step in mine.steps:
        for x in (parent.passed_on for parent in step.parents if parent.output.ndim == 3):
            if x[:, -1].shape == step.output.shape:
                half = x.shape[2] // 2
                text = (
                    f"{mine.at(step)} takes the last step of both directions, but the backward one ends at "
                    f"the first. Join the two final states, as {theirs.side.label} does."
                )
                yield Proposal(text, step, np.hstack([x[:, -1, :half], x[:, 0, half:]]))


def attention_scale(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try other divisors of the attention scores than the root of a head's width, by scaling the queries."""
    for step in mine.steps:
        if heads := getattr(step.layer, "num_heads", None):
            queries = step.groups[0].weights
            width = np.prod(queries["kernel"].shape[1:]) / heads
            for divisor in (1, width, np.sqrt(width * heads), np.sqrt(heads)):
                changes = [(role, w, w.read() * np.sqrt(width) / divisor) for role, w in queries.items()]
                text = (
                    f"{theirs.side.label} divides the attention scores by {divisor:.4g}, and {mine.at(step)} "
                    f"by the root of a head's width, {np.sqrt(width):.4g}. Use the latter on both sides."
                )
                yield Proposal(text, step, context=partial(loaded, mine.side, changes))


def wanted_output(mine: Segment, theirs: Segment) -> Array:
    """Return the other side's tensor, in this side's layout."""
    _, pair = best_fit(mine.steps[-1], theirs.steps[-1])
    return pair.to_leader(theirs.steps[-1].output, mine.steps[-1].output.shape).astype(float)


def other_skip(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try adding a skip connection, or starting one at another tensor."""
    step = mine.steps[-1]
    sources = earlier_like(mine, step)
    lacking = wanted_output(mine, theirs) - step.output
    for right, wrong in product(sources, [None, *sources]):
        change = right.passed_on - (wrong.passed_on if wrong else 0)
        if change.shape != lacking.shape or distance(change, lacking) > SAME_INPUT:
            continue
        text = f"{mine.at(step)} lacks a skip connection that {theirs.side.label} has. Add {right.name!r}."
        if wrong:
            text = f"{mine.at(step)} adds {wrong.name!r} where {theirs.side.label} adds {right.name!r}. "
            in_place = getattr(wrong.layer, "inplace", False)
            text += f"{wrong.name!r} works in place: set inplace=False." if in_place else "Add the latter."
        yield Proposal(text, step, step.output + change)


def other_order(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try the same numbers in the other side's order, which finds a reshape used in place of a transpose."""
    step = mine.steps[-1]
    wanted = wanted_output(mine, theirs)
    ranks = wanted.argsort(None).argsort().reshape(wanted.shape)
    text = (
        f"{mine.at(step)} has the numbers of {theirs.at(theirs.steps[-1])} in another order. "
        f"Rearrange them in {mine.side.label}: check reshapes, transposes, reversals and vocabularies."
    )
    # Many numbers of one distribution are near each other once sorted, so being near is not enough.
    if distance(np.sort(step.output, None), np.sort(wanted, None)) <= TOLERANCES["float32"]:
        yield Proposal(text, step, np.sort(step.output, None)[ranks])


def constant_offset(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try adding the same constant to every row, which finds another table of positional encodings."""
    step = mine.steps[-1]
    text = (
        f"{mine.at(step)} adds another constant than {theirs.at(theirs.steps[-1])}: their difference is the "
        "same in every row. Compare what they add, such as a table of positions or a mean."
    )
    if step.output.ndim and np.any(step.output != step.output[0]):  # with rows alike, anything would fit
        yield Proposal(text, step, step.output + np.mean(wanted_output(mine, theirs) - step.output, 0))


def constant_factor(mine: Segment, theirs: Segment) -> Iterator[Proposal]:
    """Try a constant factor, which finds a scale that is missing or doubled, such as attention's 1 / √d."""
    step = mine.steps[-1]
    factor = np.linalg.norm(theirs.steps[-1].output.astype(float)) / np.linalg.norm(step.output.astype(float))
    text = f"the output of {mine.at(step)} is off by a constant factor. Multiply it by {factor:.6g}."
    yield Proposal(text, step, step.output.astype(float) * factor)


Cause = Callable[[Segment, Segment], Iterator[Proposal]]

# These can matter by less than the tolerance, so they are tried on tensors that pass too.
SUBTLE_CAUSES: list[Cause] = [partial(other_activation, only_known=True), other_epsilon]
CAUSES: list[Cause] = [
    other_activation,
    other_epsilon,
    other_weights,
    other_option,
    extra_step,
    swapped_concatenation,
    flatten_order,
    same_padding,
    unbiased_deviation,
    reset_gate,
    last_step,
    attention_scale,
    missing_steps,
    other_skip,
    other_input,
    other_order,
    constant_factor,
    constant_offset,
]
