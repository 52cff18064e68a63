"""Find which tensors of two recordings belong together, by their values, shapes and order."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from keras_dnn.interop.sides.base import Recording, Step
from scratch_ref.notation import Array

# Tensors closer than this may be paired by value. More would pair unrelated ones, and less would leave a
# small fault to `guess_pair`.
NEAR = 0.1
# Elements that are looked at for a distance. More would be slower, and the verdict reads them all anyway.
SAMPLE = 1024
# How frameworks differ in their layouts, as an axis and where it moves to: not at all, channels first,
# channels last, time first, and attention heads first.
MOVES = ((0, 0), (-1, 1), (1, -1), (0, 1), (1, 2))
UNRELATED = 1e6  # the distance between tensors that no layout fits


class Pair(NamedTuple):
    """A step of the leader and one of the follower, by their keys. `move` is None if no layout fits."""

    lead: str
    follow: str
    move: tuple[int, int] | None = (0, 0)

    def to_follower(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Lay out one of the leader's tensors as the follower has it."""
        return moved(values, self.move).reshape(shape)

    def to_leader(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Lay out one of the follower's tensors as the leader has it, if any layout fits."""
        if self.move is None:
            return values
        in_between = moved(np.empty(shape, bool), self.move).shape
        return moved(values.reshape(in_between), (self.move[1], self.move[0]))


def moved(values: Array, move: tuple[int, int] | None) -> Array:
    """Move one axis, as an entry of `MOVES` says."""
    return np.moveaxis(values, *move) if move and move != (0, 0) else values


@np.errstate(all="ignore")
def distance(a: Array, b: Array) -> float:
    """Measure a difference against the spread of the values, so that two nearly flat tensors are not near."""
    a = a.astype(float).ravel()
    b = b.astype(float).ravel()
    both_missing = np.isnan(a) & np.isnan(b)
    a = a[~both_missing]
    b = b[~both_missing]
    if not np.any(a != b):
        return 0.0
    spread = max(a.std(), b.std()) or abs(a).max()
    return float(np.nan_to_num(np.sqrt(np.mean((a - b) ** 2)) / spread, nan=UNRELATED, posinf=UNRELATED))


def layouts(a: Array, b: Array) -> Iterator[tuple[int, int]]:
    """Yield each move after which `a` has the shape of `b`, or differs only by a reshape."""
    if a.size != b.size:
        return
    for move in MOVES:
        if move == (0, 0) or a.ndim > max(*move, 1):
            is_reshape = move == (0, 0) and a.ndim != b.ndim
            if is_reshape or moved(a, move).squeeze().shape == b.squeeze().shape:
                yield move


def best_fit(lead: Step, follow: Step) -> tuple[float, Pair]:
    """Pair two steps in the layout that brings them nearest, and return their distance too."""
    fits = [(UNRELATED * 2, Pair(lead.key, follow.key, None))]
    for move in layouts(lead.output, follow.output):
        sample = np.linspace(0, lead.output.size - 1, min(lead.output.size, SAMPLE)).astype(int)
        gap = distance(moved(lead.output, move).flat[sample], follow.output.flat[sample])
        fits.append((gap, Pair(lead.key, follow.key, move)))
    return min(fits, key=lambda fit: fit[0])


def pair_by_key(lead: Recording, follow: Recording) -> list[Pair]:
    """Pair the steps that have the same key, as two runs of one design do."""
    shared = [(lead.steps[key], step) for key, step in follow.steps.items() if key in lead.steps]
    return [
        Pair(a.key, b.key, (0, 0) if is_same_layout(a, b) else best_fit(a, b)[1].move)
        for a, b in shared
        if a.is_float and b.is_float
    ]


def is_same_layout(a: Step, b: Step) -> bool:
    """Tell whether equal shapes show that two steps have the same layout."""
    return a.output.shape == b.output.shape and a.symbol != "X"  # an input may have been transposed


def pair_by_value(leads: Iterable[Step], follows: Iterable[Step], rounding: float) -> list[Pair]:
    """Pair the steps that are each other's nearest. Among equally near ones, the order of execution decides.

    A step that the other side lacks stays unpaired, because its neighbour's real partner is nearer.
    """
    leads = [step for step in leads if varies(step)]
    follows = [step for step in follows if varies(step)]
    fits = {(a, b): best_fit(a, b) for b, a in product(follows, leads) if a.output.size == b.output.size}
    nearest: dict[Step, float] = {}  # a gap up to twice this counts as a tie
    for steps, (gap, _) in fits.items():
        for step in steps:
            nearest[step] = min(max(gap, rounding), nearest.get(step, NEAR / 2))

    pairs = []
    taken: set[Step] = set()
    for a, b in sorted(fits, key=lambda steps: steps[0].output.ndim != steps[1].output.ndim):  # reshapes last
        gap, pair = fits[a, b]
        if gap <= 2 * min(nearest[a], nearest[b]) and not taken & {a, b}:
            taken |= {a, b}
            pairs.append(pair)
    return pairs


def varies(step: Step) -> bool:
    """Tell whether a step's values can identify it. Any two layers of dead units would look alike."""
    return step.is_float and step.symbol != "X" and bool(np.any(step.output != step.output.flat[0]))


def pair_outputs(lead: Recording, follow: Recording) -> list[Pair]:
    """Pair the outputs in order. If they are named, or their numbers differ, pair the nearest."""
    if len(lead.outputs) == len(follow.outputs) and not (lead.outputs_are_named or follow.outputs_are_named):
        return [best_fit(a, b)[1] for a, b in zip(lead.outputs, follow.outputs, strict=True)]
    fits = [[best_fit(a, b) for b in follow.outputs] for a in lead.outputs]
    rows, columns = linear_sum_assignment([[min(gap, 10) for gap, _ in row] for row in fits])
    return [fits[i][j][1] for i, j in zip(rows, columns, strict=True)]


def segment(recording: Recording, key: str, paired: Collection[str]) -> list[Step]:
    """List a step and the unpaired steps that lead to it, in order. A fault in its tensor lies in these."""
    members = {recording.steps[key]}
    for step in reversed(recording.steps.values()):
        if step in members:
            members.update(parent for parent in step.parents if parent.key not in paired)
    return [
        step for step in recording.steps.values() if step in members and (step.is_float or step.key == key)
    ]


def guess_pair(leads: list[Step], follows: list[Step]) -> Pair | None:
    """Pair two earlier steps of two segments that should have been equal, by their order and shape.

    Those are the nearest of the steps before any weights, such as two activations, or else the first two
    layers with weights.
    """
    fits = [
        best_fit(a, b)
        for a, b in product(before_weights(leads, follows), before_weights(follows, leads))
        if a.output.size == b.output.size and only_copies(a) == only_copies(b)
        if joins_branches(a, leads) == joins_branches(b, follows)
    ]
    if fits := [fit for fit in fits if fit[1].move]:
        return min(fits, key=lambda fit: fit[0])[1]

    first = next((step for step in leads[:-1] if step.has_weights), None)
    weighted = [step for step in follows[:-1] if step.has_weights]
    if not first or not weighted:
        return None
    # Two branches may run in either order, so prefer a layer that reads and writes tensors of the same sizes.
    alike = [step for step in weighted if sizes(step) == sizes(first)]
    # A layer may return more than its counterpart, as a whole sequence, from which the next steps pick.
    onward = product(up_to_next_weights(leads, first), up_to_next_weights(follows, (alike or weighted)[0]))
    fitting = [(a.output.ndim != b.output.ndim, best_fit(a, b)[1]) for a, b in onward]
    return min(fitting, key=lambda fit: (not fit[1].move, fit[0]))[1]  # a reshape fits too easily


def up_to_next_weights(steps: list[Step], start: Step) -> list[Step]:
    """List a step and those that follow it in a segment, up to the next with weights of its own."""
    if start.kind.endswith("Cell"):  # which is called in a loop
        start = [step for step in steps if step.layer is start.layer][-1]
    later = steps[steps.index(start) + 1 :]
    return [start, *takewhile(lambda step: not step.has_weights, later)]


def pair_lookups(leads: list[Step], follows: list[Step]) -> list[Pair]:
    """Pair the Keras layers of one kind that feed two segments with whole numbers, if those differ."""
    ours, theirs = (
        [parent for step in steps for parent in step.parents if is_lookup(parent)]
        for steps in (leads, follows)
    )
    return [
        Pair(a.key, b.key)
        for a, b in zip(ours, theirs, strict=False)
        if a.kind == b.kind and not np.array_equal(a.output, b.output)
    ]


def is_lookup(step: Step) -> bool:
    """Tell whether a step is a Keras layer that puts out integers, such as a StringLookup."""
    return step.output.dtype.kind in "iu" and hasattr(step.layer, "call")


def before_weights(steps: list[Step], others: list[Step]) -> list[Step]:
    """List a segment's steps before any weights, without those that change nothing.

    Its last step is in a pair already. It may get a second only if its partner in that pair changes nothing.
    """
    candidates = steps if changes_nothing(others[-1]) else steps[:-1]
    return [
        step for step in takewhile(lambda step: not step.has_weights, candidates) if not changes_nothing(step)
    ]


def joins_branches(step: Step, steps: list[Step]) -> bool:
    """Tell whether a step reads a tensor from elsewhere than the start of its segment, as a skip does."""
    return len(set(step.parents) - {*steps, *steps[0].parents[:1]}) > 0


def only_copies(step: Step) -> bool:
    """Tell whether a step hands on its input's values, perhaps in another shape."""
    return any(np.array_equal(step.output.ravel(), parent.passed_on.ravel()) for parent in step.parents)


def changes_nothing(step: Step) -> bool:
    """Tell whether a step hands on its input as it is, as dropout does in inference."""
    return any(np.array_equal(step.output, parent.passed_on) for parent in step.parents)


def sizes(step: Step) -> list[int]:
    """Return the number of elements in a step's output and in its first input."""
    return [one.output.size for one in (step, *step.parents[:1])]
