"""A training step, as the judge sees it: parameters go in, and an output, a cost and gradients come out."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

from keras_dnn.checker.design import Probe
from keras_dnn.checker.running.recorder import Event
from keras_dnn.checker.verdict import CodeLine
from scratch_ref.notation import Array, Parameters, Trace

# The random starting points from which a step is run. Each gives one equation for each parameter, and a
# gradient is fitted with up to three unknowns. More points would only cost time.
POINTS = 5


class CostCandidate(NamedTuple):
    """A single number that the code computes from its parameters, and so perhaps its cost."""

    key: Hashable
    place: CodeLine
    is_cost: bool  # it is known to be meant as one: it is returned as such, or made of the output's logarithm
    is_total: bool = False  # it is a running total, whose sign may yet be flipped after the loop


class Outcome(NamedTuple):
    """What one run of a step gave."""

    predictions: dict[Hashable, tuple[Array, Array]]  # output and target, for each place that compares them
    numbers: dict[CostCandidate, float]  # in the order of computation
    gradients: Parameters  # by the parameter's name. In a loop, these are the moves.


class TrainingStep(ABC):
    """One training step of a learner's network.

    Attributes
    ----------
    points : list of dict
        Random values for the parameters, by name: W1, b1, … where these apply.
    is_update : bool
        Whether the gradients are really moves, with the learning rate in them.
    subtracts : bool
        Whether the code means them to be subtracted, as in `W -= rate * dW`.
    rates : dict
        The learning rate of each parameter for which it could be seen.
    reworked : set
        The parameters whose move is no multiple of the gradient, as with Adam. For these, the array
        that went into the optimiser is given.
    is_plain : bool
        Whether nothing in the step suggests a loss or an optimiser that we cannot see, as clipping does.
    rows, kernels : bool
        Whether the code keeps examples in rows, and W as (inputs, units).
    penalty_argument : str
        The learner's name for the strength of the penalty, if the check passed one.
    """

    def __init__(self, points: list[Parameters], is_update: bool) -> None:
        self.points = points
        self.is_update = is_update
        self.subtracts = True
        self.rates: dict[str, float] = {}
        self.reworked: set[str] = set()
        self.is_plain = True
        self.rows = False
        self.kernels = False
        self.penalty_argument = ""

    @abstractmethod
    def run(self, parameters: Parameters) -> Outcome:
        """Run the step from these parameters. The same parameters always give the same outcome."""

    @abstractmethod
    def traces(self) -> dict[Probe, Trace]:
        """Return the code's tensors in the reference's notation, or nothing if its layers are not dense."""

    @abstractmethod
    def events(self, probe: Probe) -> list[Event]:
        """Return the arithmetic behind one of the traces, in which a wrong tensor's line is then sought."""

    def place_of(self, name: str, gradient: Array | None = None) -> CodeLine | None:
        """Return the line that computes this gradient, or else updates the parameter, if it is known."""
        return None
