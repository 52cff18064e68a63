"""Find which weights of two models belong together, and copy them from one to the other."""

from collections.abc import Iterator
from functools import partial
from math import isclose
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from keras_dnn.errors import InputError
from keras_dnn.interop.sides.base import STATISTICS, Recording, Step, Weight, WeightGroup
from keras_dnn.parity.rounding import machine_epsilon
from scratch_ref.notation import Array

# Keras' names for the weights of its stock layers, and the symbols of those that have a gradient.
SYMBOLS = {"kernel": "W", "embeddings": "W", "bias": "b", "gamma": "gamma", "beta": "beta", "alpha": "alpha"}
STOCK_ROLES = {*SYMBOLS, *STATISTICS, "recurrent_kernel", "recurrent_bias"}

MISFIT = 1e9  # the cost of matching two groups whose shapes differ, which outweighs all others together


class WeightPair(NamedTuple):
    """Two weights in the same layout. Either is None if only the other side has it."""

    role: str
    first: Weight | None
    second: Weight | None


class SharedWeights(NamedTuple):
    """The weights that two models have in common, and the layers whose weights have no equal."""

    shared: dict[str, tuple[Weight, Weight]]  # by names such as "W[fc1 | dense]"
    unshared: list[str]


class Place(NamedTuple):
    """Where a group of weights lies in its model's graph."""

    inputs: frozenset[str]  # those that reach it
    depth: int  # the most groups on any path from an input
    followed_by: frozenset[str]  # the kinds of step that read its result


def pair_weights(first: WeightGroup, second: WeightGroup) -> list[WeightPair]:
    """Pair the weights of two groups by their names. Those of a custom layer go by their order."""
    theirs = dict(second.weights)
    if not set(first.weights) | set(theirs) <= STOCK_ROLES:
        unnamed = [role for role in first.weights if role not in theirs]
        spare = [role for role in theirs if role not in first.weights]
        theirs |= {role: theirs.pop(other) for role, other in zip(unnamed, spare, strict=False)}
    pairs = []
    for role in first.weights | theirs:
        mine = first.weights.get(role)
        other = theirs.get(role)
        pairs.append(WeightPair(role, mine, reshaped(other, mine) if mine and other else other))
    return pairs


def reshaped(weight: Weight, template: Weight) -> Weight:
    """Give a weight the shape of another, where they differ only in how they split or order their axes."""
    shape = weight.shape
    wanted = template.shape
    if shape == wanted or np.prod(shape) != np.prod(wanted):
        return weight
    if shape == wanted[::-1] and len(shape) == 2:
        return weight.then(np.transpose)
    is_regrouping = len(shape) != len(wanted) or 1 in (*shape[-2:], *wanted[-2:])  # heads, or depthwise
    return weight.then(lambda values: values.reshape(wanted)) if is_regrouping else weight


def why_misfit(first: WeightGroup, second: WeightGroup) -> str | None:
    """Say why one group cannot take the other's weights, or return None if it can."""
    for role, mine, other in pair_weights(first, second):
        if mine and other and mine.shape != other.shape:
            return f"its {role} has the shape {mine.shape}, and that of {second.name!r} {other.shape}"
        if not (mine and other) and role != "recurrent_bias":
            return f"of it and {second.name!r}, only {(first if mine else second).name!r} has a {role}"
    return None


def values_for(source: WeightGroup, target: WeightGroup) -> Iterator[tuple[str, Weight, Array]]:
    """Yield each of the target's weights with its role, and the values that make it compute as the source.

    PyTorch's LSTM and RNN add two biases where Keras' have one, so that one takes their sum.
    """
    for role, weight, given in pair_weights(target, source):
        if weight and given:
            values = given.read()
            if role == "bias" and "recurrent_bias" in source.weights.keys() - target.weights.keys():
                values = values + source.weights["recurrent_bias"].read()
            yield role, weight, values
        elif weight:
            yield role, weight, np.full(weight.shape, 1.0 if role == "gamma" else 0.0)


def same_values(a: Array, b: Array) -> bool:
    """Tell whether two weights are equal, but for rounding to float32 or to the dtype of either."""
    eps = max(map(machine_epsilon, (a.dtype.name, b.dtype.name, "float32")))
    return a.shape == b.shape and np.allclose(a.astype(float), b.astype(float), eps, eps * abs(a).max() / 64)


def places(recording: Recording) -> dict[WeightGroup, Place]:
    """List each group of weights once, with its place, depth first from the outputs.

    That order, unlike the order of execution or of declaration, is the same in every framework.
    """
    inputs: dict[Step, frozenset[str]] = {}
    depths: dict[Step, int] = {}
    readers: dict[Step, set[str]] = {step: set() for step in recording.steps.values()}
    for step in readers:
        sources = [inputs[parent] for parent in step.parents]
        inputs[step] = frozenset().union(*sources) or frozenset([step.name])
        depths[step] = max((depths[parent] for parent in step.parents), default=0) + len(step.groups)
        for parent in step.parents:
            readers[parent].add(step.kind.lower().replace("_", ""))

    found: dict[tuple[str, int], tuple[WeightGroup, Place]] = {}
    for step in [*ancestors(recording.outputs), *readers]:
        for i, group in enumerate(step.groups):
            place = Place(inputs[step], depths[step] - len(step.groups) + i, frozenset(readers[step]))
            variable = next(iter(group.weights.values())).variable
            found.setdefault((group.name, id(variable)), (group, place))
    return dict(found.values())


def ancestors(steps: list[Step]) -> list[Step]:
    """List the steps and all that they depend on, each after its parents."""
    finished: dict[Step, None] = {}
    stack = steps[::-1]
    while stack:  # no recursion, since a graph can be very deep
        waiting = [parent for parent in stack[-1].parents if parent not in finished]
        if waiting:
            stack.append(waiting[0])
        else:
            finished[stack.pop()] = None
    return list(finished)


def match_groups(
    first: Recording, second: Recording, by_value: bool
) -> list[tuple[WeightGroup, WeightGroup]]:
    """Match the groups of two models one to one, at the lowest total cost.

    Shapes count most, then values if `by_value`, the place in the graph, the name and last the order.
    """
    ours = places(first)
    theirs = places(second)
    fingerprints = {group: fingerprint(group) for group in [*ours, *theirs]}
    costs = np.zeros((len(ours), len(theirs)))
    for i, (a, here) in enumerate(ours.items()):
        for j, (b, there) in enumerate(theirs.items()):
            size, norm = fingerprints[a]
            other_size, other_norm = fingerprints[b]
            costs[i, j] = (
                MISFIT * (size != other_size or why_misfit(a, b) is not None)
                + 1e6 * (by_value and not isclose(norm, other_norm, rel_tol=1e-6))
                + 1e4 * (here.inputs != there.inputs)
                + 1e3 * min(abs(here.depth - there.depth), 9)
                + 1e2 * (short_name(a) != short_name(b))
                + 1e1 * (here.followed_by != there.followed_by)
                + 1e-3 * (i - j) ** 2
            )
    rows, columns = linear_sum_assignment(costs)
    return [(list(ours)[i], list(theirs)[j]) for i, j in zip(rows, columns, strict=True)]


def fingerprint(group: WeightGroup) -> tuple[int, float]:
    """Return the size and the norm of a group's largest weight, which no change of layout alters."""
    largest = max((weight.read() for weight in group.weights.values()), key=np.size)
    return largest.size, float(np.linalg.norm(largest.astype(float)))


def short_name(group: WeightGroup) -> str:
    """Return the last part of a group's path, whether Keras' "/" or PyTorch's "." separates the parts."""
    return group.name.replace("/", ".").rpartition(".")[2]


def transfer(source: Recording, target: Recording) -> None:
    """Load the source's weights into the target. If any layer has no match, raise and change nothing."""
    matches = match_groups(source, target, by_value=False)
    refusal = f"cannot copy the weights from {source.side.label} to {target.side.label}:"
    fitting = [(a, b) for a, b in matches if not why_misfit(a, b)]
    for a, b in matches:
        if (a, b) not in fitting and a.learned and b.learned:
            raise InputError(f"{refusal} {a.name!r} has no match, since {why_misfit(a, b)}")
    for i, recording in enumerate((source, target)):
        matched = {key for pair in fitting for key in pair[i].ids}
        for group in places(recording):
            if group.learned and group.ids - matched:  # a tied weight needs a match for only one of its uses
                raise InputError(f"{refusal} {group.name!r} in {recording.side.label} has no match")
    # All values are read before any is written, since the two models may share variables.
    for _, weight, values in [one for a, b in fitting for one in values_for(a, b)]:
        weight.write(values)


def shared_weights(first: Recording, second: Recording) -> SharedWeights:
    """Pair the weights that are equal in two models, and list the layers of all others."""
    shared = {}
    equal: set[tuple[int, int]] = set()
    for a, b in match_groups(first, second, by_value=True):
        pairs = [(role, mine, other) for role, mine, other in pair_weights(a, b) if mine and other]
        pairs = [(role, mine, with_rows_of(mine, other)) for role, mine, other in pairs]
        # A bias is left out of this test, since a recurrent layer may split it in two.
        if pairs and all(same_values(x.read(), y.read()) for role, x, y in pairs if role != "bias"):
            equal |= a.ids | b.ids
            for role, mine, other in pairs:
                shared[f"{SYMBOLS.get(role, role)}[{joint_name(a.name, b.name)}]"] = (mine, other)
    groups = [*places(first), *places(second)]
    unshared = [group.name for group in groups if group.learned and group.ids - equal]
    return SharedWeights(shared, list(dict.fromkeys(unshared)))


def with_rows_of(template: Weight, weight: Weight) -> Weight:
    """Put a kernel's rows in the order of another's. After a Flatten, they may rightly differ."""
    wanted = template.read()
    values = weight.read()
    if wanted.ndim != 2 or wanted.shape != values.shape or same_values(wanted, values):
        return weight
    ranks = np.argsort(np.lexsort(wanted.astype(np.float32).T))
    order = np.lexsort(values.astype(np.float32).T)[ranks]
    return weight.then(partial(np.take, indices=order, axis=0))


def joint_name(first: str, second: str) -> str:
    """Name a layer by both its names, if they differ."""
    return first if first == second else f"{first} | {second}"
