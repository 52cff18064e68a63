"""Run steps of one training loop from random weights, and find which loss their gradients belong to."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.verdict import CannotCheck
from keras_dnn.checker.watching.hooks import Site
from keras_dnn.checker.watching.reconstruction import Chain, NotDense, chain_of
from keras_dnn.checker.watching.recorder import Event, Parameter, RecordedStep, Values
from keras_dnn.checker.watching.slopes import ERRATIC, Match, Objective, Slopes, same
from scratch_ref.notation import Array

STEPS = 4
ADAPTIVE = {"sqrt", "pow", "power", "sign", "abs", "maximum", "minimum", "where"}
GRADIENT_NAME = re.compile(r"(?<![a-z])d_?[wb]|grad|nabla", re.IGNORECASE)
Record = Callable[[list[Values], Collection[Site] | None], list[RecordedStep]]  # one step from each start


class NoLoss(Exception):
    """No loss depends on the parameters within this loop, so it is only a part of a step."""


class Measurement(NamedTuple):
    """The arrays that stand for the gradients, held against one objective."""

    objective: Objective
    arrays: Values
    matches: dict[Parameter, Match]
    are_moves: bool  # the arrays are the moves themselves, and not something from which those are made

    @property
    def wrong(self) -> list[Parameter]:
        return [p for p in self.arrays if p not in self.matches]

    @property
    def is_even(self) -> bool:
        factors = [match.factor for match in self.matches.values()]
        return all(same(factor, factors[0]) for factor in factors)

    @property
    def evidence(self) -> int:
        """A single number is a multiple of anything, and so is no evidence."""
        return sum(self.arrays[p].size > 1 for p in self.matches)


class Experiment:
    """Zero biases and tiny weights hide mistakes, so each step gets a start of its own."""

    def __init__(self, record: Record, own_steps: list[RecordedStep]) -> None:
        self.record, self.parameters = record, list(own_steps[0].before)
        self.run(own_steps)
        if any(
            p not in self.slopes.slopes for p in self.parameters
        ):  # such as a sum of gradients: leave it be
            self.parameters = list(self.slopes.slopes)
            self.run(own_steps)
        self.parameters = list(self.slopes.slopes)
        self.matrices = [p for p in self.parameters if p.is_matrix]
        self.trained = [p for p in self.parameters if p.update]
        self.arrays = [p for p in self.trained if self.step.before[p].size > 1]
        has_loss = any(objective.is_loss for objective in self.slopes.objectives)
        if not self.arrays or (self.arrays[0].is_piecewise and not has_loss):
            raise NoLoss

    def run(self, own_steps: list[RecordedStep]) -> None:
        if not self.parameters:
            raise NoLoss
        self.starts = scrambled(self.parameters, self.record, own_steps)
        self.steps = self.record(self.starts, None)
        if not self.steps or self.steps[-1].reshaped():
            raise CannotCheck("The training loop does not finish a step from other starting weights.")
        # An input of zeros, or a dead unit, leaves some steps with little to show.
        self.order = sorted(
            self.steps, key=lambda step: sum(not step.descent(p).any() for p in self.parameters)
        )
        self.step = self.order[0]
        self.slopes = self.measure(self.step, self.parameters)

    def measure(self, step: RecordedStep, parameters: list[Parameter]) -> Slopes:
        earlier = self.starts[: self.steps.index(step)]

        def rerun(start: Values, only: Collection[Site] | None) -> RecordedStep:
            steps = self.record([*earlier, start], only)
            if len(steps) <= len(earlier):
                raise CannotCheck(ERRATIC)
            return steps[-1]

        return Slopes(step, rerun, parameters)

    @cached_property
    def reading(self) -> Measurement:
        """The objective that accounts for the most. The moves count first, and failing them any array."""
        objectives = self.consistent or self.slopes.objectives
        moves = [self.read(o, {p: self.step.descent(p) for p in self.trained}, True) for o in objectives]
        best = max(moves, key=lambda reading: (reading.evidence, reading.is_even and reading.evidence))
        is_reworked = (
            all(self.is_reworked(p, o) for p in best.wrong)
            for o in objectives
            if o.is_loss or o is best.objective
        )
        if best.evidence and not (best.wrong and any(is_reworked)):
            return best
        others = [self.read(o, {p: self.gradient(p, o) for p in self.trained}, False) for o in objectives]
        return max([best, *(r for r in others if r.objective.is_loss)], key=lambda reading: reading.evidence)

    def is_reworked(self, p: Parameter, objective: Objective) -> bool:
        """Whether the code has this gradient, and makes more of it. A bias's may be just some dZ."""
        found = self.gradient_events(p, objective)
        if p.is_matrix or not found:
            return bool(found)
        rises = np.diff(self.step.descent(p).ravel()[np.argsort(found[0].result.ravel())])
        return self.is_clipped or bool(rises.any() and ((rises >= 0).all() or (rises <= 0).all()))

    def read(self, objective: Objective, arrays: Values, are_moves: bool) -> Measurement:
        telling = {
            p: array for p, array in arrays.items() if array.any() or self.slopes.slopes[p][objective].any()
        }
        return Measurement(objective, telling, self.slopes.matches(telling, objective), are_moves)

    def gradient(self, p: Parameter, objective: Objective) -> Array:
        """With momentum or Adam a move is no multiple of the gradient, but the code has that somewhere."""
        found = self.gradient_events(p, objective) or self.named_gradients(p)
        return p.shaped(found[0].result) if found else self.step.descent(p)

    def named_gradients(self, p: Parameter) -> list[Event]:
        events = [e for e in self.step.events if e.site.op == "=" and GRADIENT_NAME.search(e.site.variable)]
        return [event for event in events if event.result.shape == p.shape]

    def named_factor(self, p: Parameter) -> float | None:
        """What multiple of its gradient the code calls a gradient, if it has one under such a name."""
        matches = [self.slopes.match(p, e.result, self.reading.objective) for e in self.named_gradients(p)]
        return next((match.factor for match in reversed(matches) if match), None)

    @cached_property
    def is_one_number(self) -> bool:
        """With one output and one example, the gradients of all losses are multiples of each other."""
        sizes = [
            sum(A.size for A, _ in o.meeting.pairs(self.step)) for o in self.slopes.objectives if o.meeting
        ]
        return 1 in sizes and len(self.steps) > 1

    @cached_property
    def consistent(self) -> list[Objective]:
        """The objectives that the steps may descend. For one number, a second step must agree."""
        if not self.is_one_number:
            return self.slopes.objectives
        return [o for o in self.slopes.objectives if o.is_loss and self.gradient_events(self.arrays[-1], o)]

    @cached_property
    def other_slopes(self) -> Slopes:
        return self.measure(self.order[1], self.arrays)

    def gradient_events(self, p: Parameter, objective: Objective) -> list[Event]:
        """The arrays of the step that are a multiple of this gradient, and not just by chance."""
        found = self.slopes.events_matching(p, objective)
        if not self.is_one_number or objective not in self.other_slopes.slopes.get(p, ()):
            return [event for event, _ in found]
        others = self.other_slopes.events_matching(p, objective)
        return [
            e for e, factor in found if any(e.site is o.site and same(factor, again) for o, again in others)
        ]

    @cached_property
    def is_clipped(self) -> bool:
        """Whether anything is cut down to a limit or a length, so that a move need not be a gradient."""
        sizes = {P.size for P in self.step.before.values()}
        return any(
            e.operands[0].size in sizes
            if e.site.op == "norm"
            else not np.array_equal(e.result, e.operands[0])
            for e in self.step.events
            if e.operands and e.site.op in ("clip", "norm")
        )

    @cached_property
    def curling(self) -> list[Parameter]:
        """Those whose moves can descend no loss, whichever is meant. An adaptive rule leaves that open."""
        if self.is_clipped or not any(objective.meeting for objective in self.slopes.objectives):
            return []
        reworked = {event.result.shape for event in self.step.events if event.site.op in ADAPTIVE}
        plain = [p for p in self.arrays if (() if p.is_piecewise else p.shape) not in reworked]
        return [p for p in plain if any(self.slopes.curls(p, q) for q in plain)]

    @cached_property
    def own_loss(self) -> Objective | None:
        return next((objective for objective in self.slopes.objectives if objective.is_named_loss), None)

    @cached_property
    def own_standard(self) -> str:
        """The standard loss that their own amounts to, if any."""
        own, standards = self.own_loss, [o for o in self.slopes.objectives if o.standard]
        return next((o.standard for o in standards if own and self.likeness(own, o)), "")

    def likeness(self, a: Objective, b: Objective) -> float | None:
        factor = self.slopes.likeness(a, b)
        if factor and self.is_one_number:
            return factor if same(self.other_slopes.likeness(a, b) or 0, factor) else None
        return factor

    @cached_property
    def sign(self) -> float:
        """-1 if the objective that was read is one to raise. A standard loss tells, or else its name."""
        objective, standards = self.reading.objective, [o for o in self.slopes.objectives if o.standard]
        if factor := next(filter(None, (self.likeness(objective, o) for o in standards)), None):
            return float(np.sign(factor))
        factors = [match.factor for match in self.reading.matches.values()]
        return 1.0 if objective.is_loss else float(np.sign(factors[0]))

    def chain(self, step: RecordedStep) -> Chain | None:
        meetings = [
            o.meeting for o in (self.reading.objective, *reversed(self.slopes.objectives)) if o.meeting
        ]
        chains = []
        for meeting in dict.fromkeys(meetings):
            with suppress(NotDense):
                chains.append(chain_of(step, self.parameters, meeting))
        return max(chains, key=lambda chain: chain.is_known, default=None)  # `1 - A` meets `1 - Y` too


def scrambled(parameters: list[Parameter], record: Record, own_steps: list[RecordedStep]) -> list[Values]:
    """Random parameters for each step. Each matrix is scaled to its input, so that no unit saturates."""
    rng, own = np.random.default_rng(0), {p: own_steps[0].before[p] for p in parameters}
    starts = [{p: P + rng.normal(scale=0.3, size=P.shape) for p, P in own.items()} for _ in range(STEPS)]
    matrices = [p for p in own if p.is_matrix]
    for p in matrices:
        steps = own_steps if p is matrices[0] else record(starts[:2], {p.use})
        uses = [(e, s) for s in steps for e in s.events if e.site is p.use and s.owners[p] in e.owners]
        inputs = [use.operands[use.owners[0] == step.owners[p]] for use, step in uses]
        fan_in = np.sqrt(own[p].size * inputs[0].size / uses[0][0].result.size) if uses else 1
        spread = max((np.sqrt(np.mean(A**2)) for A in inputs), default=1)
        scale = (1 if p is matrices[-1] else 1.5) / np.sqrt(fan_in) / (spread if 0 < spread < np.inf else 1)
        for start in starts:
            start[p] = rng.normal(scale=scale, size=p.shape)
    return starts
