"""One turn of a learner's own training loop, as a step. Its gradients are the moves of its parameters."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property

import numpy as np

from keras_dnn.checker.design import Probe
from keras_dnn.checker.running.comparisons import changed_events
from keras_dnn.checker.running.loops import LoopFinder
from keras_dnn.checker.running.recorder import SUMS, Event, Site, peak
from keras_dnn.checker.running.snapshot import Snapshot
from keras_dnn.checker.search import TIGHT, ratio
from keras_dnn.checker.steps.layers import DenseNetwork, NotDense, dense_network
from keras_dnn.checker.steps.parameters import LoopParameters, LoopVariable
from keras_dnn.checker.steps.step import POINTS, CostCandidate, Outcome, TrainingStep
from keras_dnn.checker.verdict import CannotCheck, CodeLine
from scratch_ref.notation import Array, Parameters, Trace

# What optimisers and clipping do to a gradient, after which a move is no multiple of it.
REWORKINGS = ("pow", "clip", "norm", "sign", "abs")


class LoopStep(TrainingStep):
    """A step that is one turn of the learner's loop, run with the optimiser's memory at zero."""

    def __init__(self, loops: LoopFinder) -> None:
        self.found = LoopParameters(loops)
        self.variables = usual_names(self.found)
        points = self.found.random_points(POINTS)
        super().__init__([{name: point[v] for name, v in self.variables.items()} for point in points], True)
        self.blank_memory = {variable: 0 * self.found.own_value(variable) for variable in self.found.memory}
        self.grown: dict[str, str] = {}  # the change of shape of each parameter that a turn broadcasts
        self.has_odd_targets = False
        self.updates: dict[str, Event] = {}
        self.number_sites: dict[Site, CostCandidate] = {}
        self.inspect_turn()

    def inspect_turn(self) -> None:
        """Run the turn once, to see how each parameter is updated and which numbers may be the cost."""
        point = self.points[0]
        events = self.run_turn(point)
        after = {name: self.found.current(variable) for name, variable in self.variables.items()}
        for turn in self.found.turns:
            for name, variable in self.variables.items():
                old = turn.start.saved.get(variable.addresses[0])
                new = turn.updated.get(variable.addresses[0], old)
                if isinstance(old, np.ndarray) and new is not None and new.size != old.size:
                    self.grown[name] = f"from {old.shape} into {new.shape}"
        for name in point:
            for event in events:  # the last sum that gives the new value is the update
                is_sum = event.operation in SUMS and event.result.size <= after[name].size
                if is_sum and event.result.flat[0] in after[name] and event.result.any():
                    self.updates[name] = event
        if self.grown:
            return
        moves = self.moves(point)
        self.has_odd_targets = self.are_targets_odd(events)
        self.is_plain = not (has_optimiser(events) or self.has_odd_targets)
        for name, move in moves.items():
            if rate := rate_of(move, events):
                self.rates[name] = rate
        largest = max(self.updates, key=lambda name: point[name].size, default="")
        self.subtracts = (
            not largest or self.updates[largest].operation == "sub" or self.rates.get(largest, 0) < 0
        )
        if largest and is_reworked(moves[largest], point[largest], events):
            self.reworked = {
                name for name, move in moves.items() if optimiser_input(move, point[name], events) is not None
            }
        nudged = {name: value * 1.0001 for name, value in point.items()}
        varying = [change.event for change in changed_events(events, self.run_turn(nudged))]
        self.number_sites = self.find_numbers(varying)
        self.run_turn(self.points[1])
        is_stale = all(
            np.allclose(moves[n], move, 1e-9, 1e-14) for n, move in self.moves(self.points[1]).items()
        )
        if is_stale and (self.blank_memory or any(map(np.any, moves.values()))):
            raise CannotCheck("The loop applies a gradient from an earlier turn. Apply each one at once.")

    def are_targets_odd(self, events: list[Event]) -> bool:
        """Tell whether softmax meets targets that do not add up to one. A - Y then fits no standard loss."""
        pairs = [pair for comparison in self.found.comparisons for pair in comparison.pairs(events)]
        for A, Y in pairs[:1]:
            if np.isclose(A.sum(), np.round(A.sum())) and not np.isclose(A.sum(), Y.sum()):
                return not any(np.allclose(Y.sum(axis), 1) for axis in range(Y.ndim))
        return False

    def run_turn(self, parameters: Parameters, start: Snapshot | None = None) -> list[Event]:
        return self.found.run(
            self.blank_memory | {self.variables[name]: P for name, P in parameters.items()}, start
        )

    def moves(self, before: Parameters, start: Snapshot | None = None) -> Parameters:
        """Return the old value less the new for each parameter, after a run."""
        read = (start or self.found.start).read
        after = {name: self.variables[name].gather(read) for name in before}
        if any(after[name].size != value.size for name, value in before.items()):
            raise CannotCheck("A parameter changes its shape on some turns of the loop.")
        return {name: value - after[name].reshape(value.shape) for name, value in before.items()}

    def gradients(
        self, parameters: Parameters, events: list[Event], start: Snapshot | None = None
    ) -> Parameters:
        """Return the moves after a run or, where an optimiser reworks the gradient, what went into it."""
        gradients = self.moves(parameters, start)
        for name in self.reworked:
            if (source := optimiser_input(gradients[name], parameters[name], events)) is not None:
                gradients[name] = source
        return gradients

    def run(self, parameters: Parameters) -> Outcome:
        events = self.run_turn(parameters)
        predictions: dict[Hashable, tuple[Array, Array]] = {}
        for comparison in self.found.comparisons:
            if pairs := comparison.pairs(events):
                outputs, targets = (np.concatenate(arrays, axis=None) for arrays in zip(*pairs, strict=True))
                predictions[comparison] = outputs, targets
        numbers: dict[CostCandidate, float] = {}
        for event in events:
            if (number := self.number_sites.get(event.site)) and event.result.size == 1:
                earlier = numbers.pop(number, 0.0)
                numbers[number] = event.result.item() + (0 if event.site.function == "iadd" else earlier)
        return Outcome(predictions, numbers, self.gradients(parameters, events))

    def find_numbers(self, varying: list[Event]) -> dict[Site, CostCandidate]:
        """Find the single numbers among the events. Those made from the output's logarithm are costs."""
        pairs = self.found.comparisons[0].pairs(varying) if self.found.comparisons else []
        outputs = np.concatenate([np.zeros(0), *(output.ravel() for output, _ in pairs)])
        counts = Counter(event.site for event in varying)
        from_logarithm: set[int] = set()
        numbers = {}
        for event in varying:
            takes_logarithm = event.operation == "log" and is_among(event.operands[0], outputs)
            if takes_logarithm or not from_logarithm.isdisjoint(map(id, event.sources)):
                from_logarithm.add(id(event.output))
            if event.result.size == 1:
                is_cost = id(event.output) in from_logarithm and counts[event.site] == len(pairs)
                numbers[event.site] = CostCandidate(
                    event.site, event.site.place, is_cost, event.operation in (*SUMS, "sum")
                )
        return numbers

    @cached_property
    def networks(self) -> list[tuple[DenseNetwork, list[Event], Parameters]]:
        """The dense network, the events and the gradients at two points. A cause must hold at both."""
        found = []
        with suppress(NotDense):
            for point in self.points[:2] if self.found.comparisons else []:
                events = self.run_turn(point)
                network = dense_network(point, events, self.found.comparisons[0])
                found.append((network, events, self.gradients(point, events)))
                self.rows = network.rows
                self.kernels = bool(network.transposed)
        return found

    def traces(self) -> dict[Probe, Trace]:
        rate = abs(self.rates.get("W1", 1))
        return {
            network.probe: network.trace({name: move / rate for name, move in moves.items()})
            for network, _, moves in self.networks
        }

    def events(self, probe: Probe) -> list[Event]:
        return next((events for network, events, _ in self.networks if network.probe is probe), [])

    def place_of(self, name: str, gradient: Array | None = None) -> CodeLine | None:
        """Return where the first point's gradient is computed, or else where the parameter is updated."""
        if gradient is not None and gradient.size > 1:
            for event in self.run_turn(self.points[0]):
                if ratio(event.result, gradient, 10 * TIGHT):
                    return event.site.place
        if name not in self.variables:
            return None
        variable = self.variables[name]
        use = self.updates.get(name) or self.found.products.get(variable)
        return (use.site.place if use else CodeLine())._replace(variable=variable.name)


def usual_names(found: LoopParameters) -> dict[str, LoopVariable]:
    """Name the parameters W1, b1, W2, … in the order of use. Anything else keeps the learner's name."""
    names: dict[str, LoopVariable] = {}
    layer = 0
    for variable in found.variables:
        layer += variable in found.products
        usual = f"W{layer}" if variable in found.products else f"b{layer}"
        names[usual if layer and usual not in names else f"`{variable.name}`"] = variable
    return names


def rate_of(move: Array, events: list[Event]) -> float | None:
    """Return the number by which an array was multiplied to give the move, if it was made that way."""
    for event in reversed(events):
        if event.operation == "mul" and np.isclose(peak(event.result), peak(move), TIGHT, 0):
            return next((float(operand) for operand in event.operands if not operand.ndim), None)
    return None


def optimiser_input(move: Array, parameter: Array, events: list[Event]) -> Array | None:
    """Return the last array that was squared, clipped or the like, and points the way of the move.

    With its memory at zero, every optimiser keeps the signs of the gradient.
    """
    for event in reversed(events):
        is_square = (
            event.operation == "mul" and len(event.sources) == 2 and event.sources[0] is event.sources[1]
        )
        if (
            (event.operation in REWORKINGS or is_square)
            and event.operands
            and event.operands[0].size == move.size
        ):
            source = event.operands[0].reshape(move.shape)
            agreement = np.sum(source * move) / np.sum(np.abs(source * move))
            if abs(agreement) > 0.95 and peak(source) != peak(parameter):  # that would be a penalty
                return np.asarray(np.sign(agreement) * source)
    return None


def has_optimiser(events: list[Event]) -> bool:
    """Tell whether a turn takes a root, a norm or a sign, or clips something, as plain descent does not."""
    return any(
        event.operation in ("sqrt", "sign", "norm")
        or (event.operation == "clip" and not np.array_equal(event.result, event.operands[0]))
        or (event.operation == "pow" and np.all(event.operands[-1] == 0.5))
        for event in events
    )


def is_reworked(move: Array, parameter: Array, events: list[Event]) -> bool:
    """Tell whether a move is made from its gradient by more than a constant factor."""
    source = optimiser_input(move, parameter, events) if move.size > 1 and has_optimiser(events) else None
    is_rescaled = any(event.operation == "norm" for event in events)
    return source is not None and (is_rescaled or not ratio(move, source, TIGHT))


def is_among(values: Array, outputs: Array) -> bool:
    """Tell whether each value is one of the outputs, give or take an epsilon."""
    return bool(outputs.size) and all(np.abs(outputs - value).min() < 1e-4 for value in values.flat[:20])
