"""Search for the mistakes that reproduce a learner's numbers.

Find the first tensor that differs, add the mistake that accounts for it on every probe, and go on from there.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.design import Design, Probe
from keras_dnn.checker.mistakes import MISTAKES
from keras_dnn.checker.replay import SCOPES, Suspect, replay
from scratch_ref.notation import Array, Trace, split

MOST_MISTAKES = 8
# A search gives up after this many replays of a small network, about a second. A replay of a large one counts
# for more. A higher limit would name more pairs of mistakes, and slow down every file with an unknown one.
MOST_REPLAYS = 6000
MULTIPLICATIONS_PER_REPLAY = 300_000
# Shares of a tensor's largest element. LOOSE forgives float32, and an epsilon of 1e-5 in a logarithm or a
# denominator. A difference between the two counts only if a known mistake reproduces it within TIGHT.
TIGHT = 2e-6
LOOSE = 1e-3
NOISE = 1e-14  # what rounding leaves of a sum that is zero on paper


def close(theirs: Array, ours: Array, tolerance: float) -> bool:
    """Tell whether two arrays agree, within a share of our largest element."""
    theirs, ours = theirs.squeeze(), ours.squeeze()  # accept (n,) for (n, 1), and (1, 1) for a number
    if theirs.shape != ours.shape:
        return False
    return bool(np.abs(theirs - ours).max() <= tolerance * np.abs(ours).max() + NOISE < np.inf)


def ratio(theirs: Array, ours: Array, tolerance: float) -> float | None:
    """Return the factor by which one array is a multiple of the other, if it is one and neither is zero."""
    if theirs.size != ours.size or not ours.any():
        return None
    theirs, ours = theirs.ravel(), ours.ravel()
    factor = float(theirs @ ours / (ours @ ours))
    return factor if np.linalg.norm(theirs - factor * ours) < tolerance * np.linalg.norm(theirs) else None


def equal(name: str, theirs: Array, trace: Trace, tolerance: float) -> bool:
    """Tell whether an array is the trace's tensor of that name."""
    if name not in trace:
        return False
    ours = trace[name]
    if name.startswith("dW") and theirs.ndim == 2 and theirs.shape != ours.shape:
        return False  # (n, 1) for (1, n) is a transposition
    if name.startswith("db") and ours.ndim == 0 and theirs.size > 1 and theirs.shape[-1] == 1:
        ours = np.full(theirs.shape, ours)  # one number, spread over the shape of b
    return close(theirs, ours, tolerance)


def agrees(name: str, seen: Trace, trace: Trace, tolerance: float) -> bool:
    """Tell whether a tensor is the trace's, or differs only by a convention that changes no weight."""
    theirs = seen[name]
    kind, l = split(name)
    if equal(name, theirs, trace, tolerance):
        return True
    if kind == "Z":  # the activation may have overwritten it
        return equal(f"A{l}", theirs, trace, tolerance)
    if kind not in ("dZ", "dA"):
        return False
    m = trace["Z1"].shape[1]
    factors = (1, m, -1, -m) if f"dW{l}" in seen else (1, m)  # a sign is then judged in dW
    return any(
        equal(same, factor * theirs, trace, tolerance) for same in {name, f"dZ{l}"} for factor in factors
    )


Theory = tuple[Suspect, ...]  # mistakes that are supposed to be made together


class Mismatch(NamedTuple):
    """The first tensor that differs on a probe."""

    probe: Probe
    tensor: str


class MistakeSearch:
    """A greedy search of the catalogue for the mistakes that give the learner's tensors. It runs at once.

    Parameters
    ----------
    design : Design
        The network that is meant.
    seen : dict
        The learner's tensors on each probe.
    tolerance : float
        The difference that counts, as a share of a tensor's largest element.
    is_scale_free : bool
        Whether the gradients may all have one positive factor, such as a learning rate.
    tries_pairs : bool
        Whether to try two mistakes at once where no single one will do.

    Attributes
    ----------
    theory : tuple of Suspect
        The mistakes found, and in `shown_by` the probe that showed each.
    unexplained : list of Mismatch
        What no known mistake accounts for.
    """

    def __init__(
        self,
        design: Design,
        seen: dict[Probe, Trace],
        tolerance: float,
        is_scale_free: bool = False,
        tries_pairs: bool = True,
    ) -> None:
        self.design = design
        self.given = seen
        self.tolerance = tolerance
        self.is_scale_free = is_scale_free
        self.tries_pairs = tries_pairs
        self.suspects = distinct_suspects({probe.L for probe in seen})
        self.replays = 0.0
        self.theory: Theory = ()
        self.shown_by: dict[Suspect, Probe] = {}
        self.unexplained: list[Mismatch] = []
        self.seen = {  # in the order of computation
            probe: {name: tensors[name] for name in replay(design, probe) if name in tensors}
            for probe, tensors in seen.items()
        }
        self.search()

    def replay(self, probe: Probe, theory: Theory, until: str = "") -> Trace:
        """Replay a theory. If the scale is free, the gradients are brought to the size of the learner's."""
        size = sum(map(np.size, probe.parameters.values()))
        multiplications = (probe.m + 20) * size  # 20 for the other passes over W
        self.replays += 1 + multiplications / MULTIPLICATIONS_PER_REPLAY
        last = f"dW{probe.L}"
        trace = replay(self.design, probe, theory, last if until == f"dZ{probe.L}" else until)
        if not (self.is_scale_free and last in trace and last in self.given[probe]):
            return trace
        factor = float(np.linalg.norm(self.given[probe][last]) / np.linalg.norm(trace[last]))
        factor = factor if 0 < factor < np.inf else 1.0
        return {name: factor * tensor if name[0] == "d" else tensor for name, tensor in trace.items()}

    def search(self) -> None:
        """Explain one mismatch after another, until none is left or one has no known cause."""
        while mismatch := self.first_mismatch():
            found = self.explain(mismatch) if len(self.theory) < MOST_MISTAKES else ()
            self.theory += found
            self.shown_by |= dict.fromkeys(found, mismatch.probe)
            if not found:
                self.unexplained.append(mismatch)
                if mismatch.tensor != "J":
                    return
                self.set_aside("J")  # no gradient is computed from the cost
            elif mismatch.tensor[0] != "d" and self.has_wrong_output(mismatch.probe):
                self.set_aside("d", "J")  # what comes after a wrong output activation means little

    def has_wrong_output(self, probe: Probe) -> bool:
        trace = self.replay(probe, self.theory)
        right = self.design.activation(probe.L, probe.L).function(trace[f"Z{probe.L}"])
        return not equal(f"A{probe.L}", right, trace, 1e-12)

    def set_aside(self, *prefixes: str) -> None:
        """Stop comparing the tensors whose names begin with these prefixes."""
        for probe, tensors in self.seen.items():
            self.seen[probe] = {name: t for name, t in tensors.items() if not name.startswith(prefixes)}

    def first_mismatch(self) -> Mismatch | None:
        """Return the earliest stage that differs on any probe."""
        found = [
            Mismatch(probe, name)
            for probe in self.seen
            if (name := self.first_difference(probe, self.theory))
        ]
        return min(found, key=lambda mismatch: stage_of(mismatch.tensor), default=None)

    def first_difference(self, probe: Probe, theory: Theory) -> str | None:
        seen = self.seen[probe]
        trace = self.replay(probe, theory)
        return next((name for name in seen if not agrees(name, seen, trace, self.tolerance)), None)

    def explain(self, mismatch: Mismatch) -> Theory:
        """Return the one mistake, or else the two, that account for the mismatch and for most else."""
        effects = dict(self.able_to_cause(mismatch))
        singles: list[Theory] = [(suspect,) for suspect in effects]
        for theories in (singles, self.pairs(effects, mismatch)):
            verified = [t for t in theories if self.gives(mismatch, t) and self.holds_everywhere(t)]
            if verified:
                return max(verified, key=lambda theory: self.merit(self.theory + theory, mismatch.probe))
        return ()

    def merit(self, theory: Theory, probe: Probe) -> tuple[int, bool, int, bool]:
        """Rank a theory by its score. It is better if it needs no fitted constant, and no free scale."""
        agreeing, exact = self.score(theory)
        last = f"dW{probe.L}"
        is_to_scale = equal(
            last, self.given[probe].get(last, np.empty(0)), replay(self.design, probe, theory), LOOSE
        )
        return agreeing, not any(suspect.mistake.has_amount for suspect in theory), exact, is_to_scale

    def pairs(self, effects: dict[Suspect, bytes], mismatch: Mismatch) -> Iterator[Theory]:
        """Yield the pairs of suspects that give the tensor, in all their scopes."""
        distinct = {(suspect.rank, effect): suspect for suspect, effect in effects.items()}
        for first, second in combinations(distinct.values(), 2):
            if not self.tries_pairs or self.replays > MOST_REPLAYS:
                return
            if first.rank != second.rank and self.gives(mismatch, (first, second)):
                yield from (
                    (a, b) for a in effects if a.rank == first.rank for b in effects if b.rank == second.rank
                )

    def able_to_cause(self, mismatch: Mismatch) -> Iterator[tuple[Suspect, bytes]]:
        """Yield each suspect that changes the tensor and spoils no earlier one, with the tensor it gives."""
        probe, name = mismatch
        seen = self.seen[probe]
        before = self.replay(probe, self.theory)
        earlier = list(seen)[: list(seen).index(name)]
        stages = {stage_of(name)} if f"A{probe.L}" in seen else {0, stage_of(name)}
        for suspect in self.suspects:
            if (
                stage_of(suspect.mistake.step) not in stages
                or suspect in self.theory
                or self.replays > MOST_REPLAYS
            ):
                continue
            if suspect.mistake.has_amount:
                suspect = self.with_fitted_amount(suspect, mismatch)
            trace = self.replay(probe, (*self.theory, suspect), until=last_alias(name))
            changes_it = name in trace and not equal(name, trace[name], before, 1e-12)
            if changes_it and all(agrees(other, seen, trace, self.tolerance) for other in reversed(earlier)):
                yield suspect, trace[name].tobytes()

    def with_fitted_amount(self, suspect: Suspect, mismatch: Mismatch) -> Suspect:
        """Fit a mistake's own constant, in which the tensor is linear."""
        probe, name = mismatch
        theirs = self.seen[probe][name]
        ends = [
            self.replay(probe, (*self.theory, replace(suspect, amount=x)), name).get(name) for x in (0, 1)
        ]
        if ends[0] is not None and ends[1] is not None and theirs.size == ends[0].size == ends[1].size:
            for factor in (1, probe.m) if split(name)[0] in ("dZ", "dA") else (1,):
                if amount := ratio(factor * theirs.ravel() - ends[0].ravel(), ends[1] - ends[0], 0.01):
                    return replace(suspect, amount=amount)
        return suspect

    def gives(self, mismatch: Mismatch, added: Theory) -> bool:
        """Tell whether the added mistakes reproduce the tensor that differs."""
        probe, name = mismatch
        trace = self.replay(probe, self.theory + added, until=last_alias(name))
        return agrees(name, self.seen[probe], trace, self.tolerance)

    def holds_everywhere(self, added: Theory) -> bool:
        """Tell whether the new mistakes get further on every probe, or change nothing so far."""
        theory = self.theory + added
        for probe, seen in self.seen.items():
            order = [*seen, None]
            old = self.first_difference(probe, self.theory)
            new = self.first_difference(probe, theory)
            if order.index(new) < order.index(old):
                return False
            if old and new == old:
                before = self.replay(probe, self.theory)
                if old in before and not equal(old, before[old], self.replay(probe, theory), 1e-12):
                    return False
        return True

    def score(self, theory: Theory) -> tuple[int, int]:
        """Count the tensors that a theory accounts for, and those that it gives exactly."""
        agreeing = 0
        exact = 0
        for probe, seen in self.seen.items():
            trace = self.replay(probe, theory)
            agreeing += sum(agrees(name, seen, trace, self.tolerance) for name in seen)
            exact += sum(equal(name, seen[name], trace, TIGHT) for name in seen)
        return agreeing, exact

    def look_alikes(self, suspect: Suspect) -> list[Suspect]:
        """List the suspect, and every other that gives the same numbers in its place."""
        probe = self.shown_by[suspect]
        rest = tuple(other for other in self.theory if other != suspect)
        ours = self.replay(probe, self.theory)
        best = self.score(self.theory)
        alike = [suspect]
        for other in self.suspects:
            is_like = other.mistake.step[0] == suspect.mistake.step[0] and not other.mistake.has_amount
            if is_like and self.replays < 2 * MOST_REPLAYS:
                trace = self.replay(probe, (*rest, other))
                is_same = all(
                    equal(name, ours[name], trace, 1e-9) for name in self.given[probe] if name in ours
                )
                if is_same and self.score((*rest, other)) >= best:
                    alike.append(other)
        return alike


def distinct_suspects(depths: set[int]) -> list[Suspect]:
    """List every mistake in every scope, without the scopes that mean the same layers at these depths."""
    layers = [(l, L) for L in sorted(depths) for l in range(1, L + 1)]
    scopes: dict[tuple[bool, ...], str] = {}
    for scope, applies in SCOPES.items():
        scopes.setdefault(tuple(applies(l, L) for l, L in layers), scope)
    return [
        Suspect(rank, mistake, scope)
        for rank, mistake in enumerate(MISTAKES)
        for scope in ([""] if mistake.step in ("J", "dAL") else scopes.values())
    ]


def stage_of(name: str) -> int:
    """Return 0 for a tensor or a step of the forward pass, 1 for the cost, and 2 for the backward pass."""
    return {"J": 1, "d": 2}.get(name[0], 0)


def last_alias(name: str) -> str:
    """Return how far to replay for a tensor: Z may have been overwritten by A, and dA by dZ."""
    kind, l = split(name)
    return {"Z": f"A{l}", "dA": f"dZ{l}"}.get(kind, name)
