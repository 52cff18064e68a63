"""Find the losses that a step might descend, and measure their slopes by nudging each parameter."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.suspects import ratio
from keras_dnn.checker.verdict import CannotCheck
from keras_dnn.checker.watching.hooks import Site
from keras_dnn.checker.watching.recorder import Event, Parameter, RecordedStep, Values
from scratch_ref.notation import Array

NUDGE, DIRECTIONS = 3e-8, 3  # a larger nudge feels the curve of a penalty, and a smaller one the rounding
TOLERANCE = 1e-3  # forgives an epsilon in a logarithm or a denominator
DERIVATIVE_NAME = re.compile(r"grad|deriv|prime|delta|back|(?<![a-z])d_?(loss|cost|mse|j)", re.IGNORECASE)
ERRATIC = "The code does not do the same each time that it is run."
LOSS_NAME = re.compile(
    r"loss|cost|(?<![a-z])(j|mse|sse|bce|ce|nll)(?![a-z])|entropy|squared?_?err", re.IGNORECASE
)
SQUARED, BINARY, CATEGORICAL = "squared error", "binary cross-entropy", "cross-entropy"
STANDARD: dict[str, Callable[[Array, Array], Array]] = {
    SQUARED: lambda A, Y: (A - Y) ** 2 / 2,
    CATEGORICAL: lambda A, Y: -Y * np.log(A),
    BINARY: lambda A, Y: -Y * np.log(A) - (1 - Y) * np.log(1 - A),
    "absolute error": lambda A, Y: np.abs(A - Y),
}


class Meeting(NamedTuple):
    """Where an output meets its target, as in `A - Y` or `Y / A`."""

    site: Site
    side: int  # which operand is the output

    def pairs(self, step: RecordedStep) -> list[tuple[Array, Array]]:
        events = [event for event in step.until_update() if event.site is self.site]
        pairs = [(event.operands[self.side], event.operands[1 - self.side]) for event in events]
        return [(A, np.resize(Y, A.shape)) for A, Y in pairs]


class Objective(NamedTuple):
    """One of the learner's own numbers, or a standard loss of their output."""

    site: Site
    standard: str = ""
    meeting: Meeting | None = None

    def value(self, step: RecordedStep) -> float:
        if self.meeting:
            return sum(float(STANDARD[self.standard](*pair).sum()) for pair in self.meeting.pairs(step))
        results = step.results(self.site)
        return float(results[-1].sum() if self.site.op == "iadd" else sum(map(np.sum, results)))

    def suits(self, step: RecordedStep) -> bool:
        """Plain cross-entropy is for probabilities that add up to one, or for those of the true classes."""
        pairs = self.meeting.pairs(step) if self.meeting and self.standard == CATEGORICAL else []
        is_apt = all(
            np.isclose(A.sum(), Y.sum()) or (Y.all() and self.site.takes_from_part) for A, Y in pairs
        )
        return is_apt and bool(np.isfinite(self.value(step)))

    @property
    def is_named_loss(self) -> bool:
        name = re.sub(r"\[\w+\]", "", self.site.variable)  # an index j is no cost J
        return bool(LOSS_NAME.search(name)) and not (self.standard or DERIVATIVE_NAME.search(name))

    @property
    def is_loss(self) -> bool:
        return bool(self.standard) or self.is_named_loss

    def __str__(self) -> str:
        if self.standard:
            return f"the {self.standard} of the output"
        where = self.site.place().get("where")
        return f"`{self.site.variable}` ({where})" if where else "your cost"


def same(a: float, b: float) -> bool:
    return bool(abs(a - b) <= 2 * TOLERANCE * abs(b))


def changed(step: RecordedStep, nudged: RecordedStep) -> Iterator[tuple[Event, list[bool]]]:
    """The events whose result depends on the parameters, with whether each operand does."""
    for event, other in zip(step.events, nudged.events, strict=False):
        if event.site is not other.site:
            return
        if not np.array_equal(event.result, other.result, equal_nan=True):
            pairs = zip(event.operands, other.operands, strict=True)
            yield event, [not np.array_equal(a, b, equal_nan=True) for a, b in pairs]


def objectives_in(step: RecordedStep, nudged: RecordedStep) -> list[Objective]:
    """What the learner calls a loss, the last first; then the standard losses; then any other number."""
    own: dict[Site, Objective] = {}
    meetings, early = {}, {id(event) for event in step.until_update()}
    for event, depends in changed(step, nudged):
        site = event.site
        if site.op in ("=", "iadd", "itruediv", "imul") and event.result.size == 1:
            own |= {site: Objective(site)} if id(event) in early or Objective(site).is_named_loss else {}
        is_early = id(event) in early and not set(event.owners) & set(step.owners.values())
        if is_early and sorted(depends) == [False, True] and is_meeting(event, depends.index(True)):
            meetings[site] = Meeting(site, depends.index(True))
    standard = [Objective(site, name, meeting) for site, meeting in meetings.items() for name in STANDARD]
    every = sorted([*standard, *reversed(own.values())], key=lambda objective: not objective.is_named_loss)
    return [objective for objective in every if objective.suits(step)]


def is_meeting(event: Event, side: int) -> bool:
    A, Y, site = event.operands[side], event.operands[1 - side], event.site
    if site.takes_from_part and Y.size == 1:
        return True  # probabilities[range(m), y] -= 1
    is_literal = site.operands[-2:][1 - side].strip("-").replace(".", "").isdigit()
    ops = ("sub", "isub", "subtract") + (("truediv", "divide") if side else ())
    return site.op in ops and A.size == Y.size == event.result.size and not is_literal


class Match(NamedTuple):
    """An array is `factor` times the gradient, plus `decay` times the parameter or its sign."""

    factor: float
    decay: float = 0.0


class Slopes:
    """The slope of every objective along a few random directions of each parameter, at one step."""

    def __init__(
        self,
        step: RecordedStep,
        rerun: Callable[[Values, Collection[Site] | None], RecordedStep],
        parameters: list[Parameter],
    ) -> None:
        self.step, rng = step, np.random.default_rng(0)
        self.directions = {p: rng.normal(size=(DIRECTIONS, *P.shape)) for p, P in step.before.items()}
        everything = step.before | {p: step.before[p] + NUDGE * self.directions[p][0] for p in parameters}
        if any(changed(step, rerun(step.before, None))):
            raise CannotCheck(ERRATIC)
        self.objectives = objectives_in(step, rerun(everything, None))
        sites = {o.site for o in self.objectives} | {p.update for p in step.before if p.update}
        base = np.array([objective.value(step) for objective in self.objectives])
        losses = [i for i, objective in enumerate(self.objectives) if objective.is_loss]
        self.slopes: dict[Parameter, dict[Objective, Array]] = {}
        self.bends: dict[tuple[Parameter, Parameter], Array] = {}  # how nudging one changes the other's move
        for p in parameters if self.objectives else ():
            P = step.before[p]
            nudged = [rerun(step.before | {p: P + NUDGE * d}, sites) for d in self.directions[p]]
            rises = np.array([[o.value(run) for o in self.objectives] for run in nudged]) - base
            rises[:, np.abs(rises).max(axis=0) < 1e-13 * np.abs(base)] = 0  # mere rounding
            if rises[:, losses or slice(None)].any():  # otherwise it is no parameter after all
                self.slopes[p] = dict(zip(self.objectives, rises.T / NUDGE, strict=True))
                for q in parameters:
                    self.bends[p, q] = np.array(
                        [self.along(q, r.descent(q) - step.descent(q)) for r in nudged]
                    )

    def along(self, parameter: Parameter, array: Array) -> Array:
        return np.asarray(self.directions[parameter].reshape(DIRECTIONS, -1) @ array.ravel())

    def curls(self, p: Parameter, q: Parameter) -> bool:
        """Whether their moves are the gradient of no function at all.

        Second derivatives are the same in either order, but for any difference between the two rates.
        """
        there, back = self.bends[p, q], self.bends[q, p].T
        rounding = 1e-15 * sum(np.linalg.norm(self.step.before[r]) for r in (p, q))
        is_clear = min(np.linalg.norm(there), np.linalg.norm(back)) > rounding / TOLERANCE
        return bool(is_clear) and not ratio(there, back, 10 * TOLERANCE)

    def match(
        self, p: Parameter, array: Array, objective: Objective, decays: Collection[float] = ()
    ) -> Match | None:
        P = self.step.before[p]
        for decay, form in [(0.0, P), *((decay, form) for decay in decays for form in (P, np.sign(P)))]:
            rest = self.along(p, array.ravel() - decay * form.ravel())
            if factor := ratio(rest, self.slopes[p][objective], TOLERANCE):
                return Match(factor, decay)
        return None

    def events_matching(self, p: Parameter, objective: Objective) -> list[tuple[Event, float]]:
        """Every array of the step that is a multiple of this gradient, with the multiple."""
        events = [event for event in self.step.events if event.result.size == self.step.before[p].size]
        matches = [(event, self.match(p, p.shaped(event.result), objective)) for event in events]
        return [(event, match.factor) for event, match in matches if match]

    def matches(self, arrays: Values, objective: Objective) -> dict[Parameter, Match]:
        """Those arrays that are a multiple of their gradient. Any weight decay must be the same in all."""
        decays = [decay for p, array in arrays.items() for decay in self.decays(p, array, objective)]
        found = {p: self.match(p, array, objective, decays) for p, array in arrays.items()}
        matches = {p: match for p, match in found.items() if match}
        decayed = next((match for match in matches.values() if match.decay), None)
        for p in (
            matches
        ):  # a single number is a multiple of anything, so it has the decay if that evens its factor
            if decayed and arrays[p].size == 1:
                other = self.match(p, arrays[p] - decayed.decay * self.step.before[p], objective)
                matches[p] = decayed if other and same(other.factor, decayed.factor) else matches[p]
        return matches

    def decays(self, p: Parameter, array: Array, objective: Objective) -> Iterator[float]:
        P, theirs = self.step.before[p], self.along(p, array)
        for form in (P, np.sign(P)) if P.size > 2 and np.isfinite(theirs).all() else ():
            columns = np.stack([self.slopes[p][objective], self.along(p, form)], axis=1)
            weights = np.linalg.lstsq(columns, theirs)[0]
            if np.linalg.norm(columns @ weights - theirs) < TOLERANCE / 10 * np.linalg.norm(theirs):
                yield float(weights[1])

    def likeness(self, a: Objective, b: Objective, tolerance: float = TOLERANCE / 10) -> float | None:
        """The factor between two objectives, if they are one but for that and a penalty on the weights."""
        if a not in self.objectives or b not in self.objectives:
            return None
        every = [p for p, slopes in self.slopes.items() if self.step.before[p].size > 1 and slopes[b].any()]
        for parameters in (every, [p for p in every if not p.is_matrix]):
            factors = [ratio(self.slopes[p][a], self.slopes[p][b], tolerance) for p in parameters]
            if (
                factors
                and (first := factors[0])
                and all(factor and abs(factor / first - 1) <= 20 * tolerance for factor in factors)
            ):
                return first
        return None
