"""The course's functions, or `trace`, as steps on small networks of several shapes.

The functions are known by the course's names or, under any other names, by their arguments.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from keras_dnn.checker.crashes import ACCIDENTS
from keras_dnn.checker.design import CLASSES, OUTPUT_NAMES, Design, Options, Probe, draw, sizes_at
from keras_dnn.checker.names import argument_for, arguments_of, call, is_own_function, plain, required_roles
from keras_dnn.checker.running.recorder import Event
from keras_dnn.checker.running.stand_ins import Absent
from keras_dnn.checker.steps.step import POINTS, CostCandidate, Outcome, TrainingStep
from keras_dnn.checker.steps.tensors import MISSING, as_array, cached_tensors, gradients_in, named_tensors
from keras_dnn.checker.verdict import CannotCheck, CodeLine
from scratch_ref.notation import Parameters, Trace, split

Function = Callable[..., Any]
# Each function's name in the course, and the roles of its arguments.
NAMES = {
    "forward": r"l(model|layer|layermodel)forward(s|pass|prop|propagation)?",
    "cost": r"compute(cost|loss)",
    "backward": r"l(model|layer|layermodel)back(ward|wards|wardpass|(ward)?prop(agation)?)",
}
ARGUMENTS = {
    "trace": ["parameters", "X", "Y"],
    "forward": ["X", "parameters"],
    "cost": ["AL", "Y"],
    "backward": ["AL", "Y", "caches"],
}
DEEPEST_FIXED = 8  # the most layers of code that takes one depth only
LAYOUT_SIZES = [sizes_at(depth, "binary") for depth in (3, 2, 4, 5)]  # code may take one depth only
COST = CostCandidate("J", CodeLine(variable="J"), is_cost=True)


def find_functions(namespace: Mapping[str, Any]) -> dict[str, Function]:
    """Find `trace`, or the forward pass with any cost and backward pass, among functions and methods."""
    if is_adapter(namespace.get("trace")):
        return {"trace": namespace["trace"]}
    functions = {name: value for name, value in namespace.items() if is_own_function(value)}
    for owner in filter(inspect.isclass, namespace.values()):
        methods = {name: value for name, value in vars(owner).items() if is_own_function(value)}
        if by_name(methods, "forward") or by_arguments(methods, "backward"):
            instance = blank_instance(owner)
            functions = {name: getattr(instance, name) for name in methods} | functions
    found = {role: by_name(functions, role) for role in ("forward", "cost", "backward")}
    found["backward"] = found["backward"] or by_arguments(functions, "backward")
    if found["backward"] or found["forward"]:
        found = {role: function or by_arguments(functions, role) for role, function in found.items()}
    return {role: function for role, function in found.items() if function and found["forward"]}


def is_adapter(value: Any) -> bool:
    """Tell `trace(parameters, X, Y)` from NumPy's `trace`, a Plotly trace and a helper of that name."""
    if not callable(value) or isinstance(value, Absent) or "numpy" in str(getattr(value, "__module__", "")):
        return False
    return not (is_own_function(value) and 0 < len(arguments_of(value)) < 3)


def by_name(functions: dict[str, Function], role: str) -> Function | None:
    """Return the last function that has the course's name for a role."""
    return next(
        (functions[name] for name in reversed(functions) if re.fullmatch(NAMES[role], plain(name))), None
    )


def by_arguments(functions: dict[str, Function], role: str) -> Function | None:
    """Return the first function that takes the course's arguments for a role. A cost must also act as one."""
    for function in functions.values():
        roles = required_roles(function, [*ARGUMENTS[role], "parameters", "X", "penalty"])
        given = {*roles, "AL"} if set(roles) == {"parameters", "caches", "Y"} else set(roles)  # plain.py's
        is_match = None not in given and set(ARGUMENTS[role]) <= given
        if is_match and (role != "cost" or varies_smoothly(function)):
            return function
    return None


def varies_smoothly(function: Function) -> bool:
    """Tell a cost from an accuracy or a derivative: it is one number that follows small changes."""
    with suppress(*ACCIDENTS):
        Y = np.array([[0.0, 1.0, 1.0]])
        values = [call(function, {"AL": 0.1 + scale * Y, "Y": Y}, ARGUMENTS["cost"]) for scale in (0.7, 0.71)]
        return bool(np.size(values[0]) == 1 and values[0] != values[1])
    return False


def blank_instance(owner: type) -> object:
    """Make an object whose methods can be called. They may need nothing from its constructor."""
    try:
        return call(owner, {"sizes": [4, 6, 5, 1], "rate": 0.1}, [])
    except ACCIDENTS:
        return object.__new__(owner)


class AnySpelling(dict[str, Any]):
    """Parameters that also answer to `w1`, `B1` and `W_1`."""

    def __missing__(self, key: str) -> Any:
        for name, value in self.items():
            if plain(name) == plain(key):
                return value
        raise KeyError(key)


@dataclass(frozen=True)
class Interface:
    """A learner's functions, and the way in which they want to be called."""

    functions: dict[str, Function]
    options: Options
    globals: dict[str, Any]  # where a notebook's functions look for `m` and `parameters`
    recording: Callable[[], AbstractContextManager[list[Event]]] = lambda: nullcontext([])
    rows: bool = False
    kernels: bool = False
    penalty: float = 0.0

    def tensors(self, probe: Probe, forward_only: bool = False) -> Trace:
        """Run the functions on a probe, and return their tensors in the reference's notation."""
        values = self.arguments(probe)
        self.globals.update(m=values["m"], parameters=values["parameters"])
        insist = ["penalty", "keep", "drop", *["activation"] * bool(self.options.hidden)]
        np.random.seed(0)  # the same dropout on every run

        def run(role: str) -> Any:
            return call(self.functions[role], values, ARGUMENTS[role], insist)

        if "trace" in self.functions:
            returned = run("trace")
            if not isinstance(returned, Mapping):
                raise CannotCheck(f"trace must return a dict of tensors; got {type(returned).__name__}.")
            return named_tensors(returned, probe)

        returned = run("forward")
        if isinstance(returned, Mapping):  # the output is in the cache
            returned = returned.get(f"A{probe.L}"), returned
        parts = returned if isinstance(returned, tuple | list) else [returned]
        values["AL"], values["caches"] = [*parts, None, None][:2]
        tensors = {f"A{probe.L}": MISSING} | named_tensors({"AL": values["AL"]}, probe)
        tensors = cached_tensors(values["caches"], probe) | tensors
        if forward_only or values["AL"] is None:
            return tensors
        if "cost" in self.functions:
            cost = run("cost")
            tensors["J"] = as_array(cost[0] if isinstance(cost, tuple) else cost)
        if "backward" in self.functions:
            tensors |= gradients_in(run("backward"), probe)
        return {name: t.T if self.kernels and name.startswith("dW") else t for name, t in tensors.items()}

    def arguments(self, probe: Probe) -> dict[str, Any]:
        """Return fresh copies of all that a function may ask for, laid out as it expects."""
        parameters = AnySpelling()
        for name, value in probe.parameters.items():
            is_turned = self.kernels if name.startswith("W") else self.rows
            parameters[name] = (value.T if is_turned else value).copy()
        return {
            "parameters": parameters,
            "X": (probe.X.T if self.rows else probe.X).copy(),
            "Y": (probe.Y.T if self.rows else probe.Y).copy(),
            "m": probe.m,
            "sizes": list(probe.sizes),
            "penalty": self.penalty,
            "keep": 1.0,
            "drop": 0.0,
            "switch": False,
            "rate": 0.1,
            "output": OUTPUT_NAMES[self.options.task or "binary"],
            "activation": (self.options.hidden or ["relu"])[0],
        }

    # Finding out, by trying, which networks the functions take.

    def attempt(self, sizes: tuple[int, ...], forward_only: bool = True) -> Trace | BaseException:
        """Return the tensors for a network of these sizes, or the error."""
        try:
            return self.tensors(draw(Design(task="regression"), sizes, 7), forward_only)
        except ACCIDENTS as error:
            return error

    def reaches_output(self, depth: int) -> bool:
        """Tell whether the forward pass goes through all layers of a network this deep."""
        tensors = self.attempt(sizes_at(depth, "binary"))
        if isinstance(tensors, BaseException):
            return False
        if f"A{depth}" in tensors:
            return tensors[f"A{depth}"].size == 7
        return max((split(name)[1] for name in tensors), default=0) in (0, depth)

    def fixed_depth(self) -> int | None:
        """Return the number of layers that the code is written for, or None if it takes any number."""
        if len(self.options.hidden) > 1:
            return len(self.options.hidden) + 1
        shortfalls = (KeyError, IndexError, ValueError) if "trace" in self.functions else KeyError
        for depth in range(1, DEEPEST_FIXED + 1):
            if not isinstance(self.attempt(sizes_at(depth, "binary")), shortfalls):
                is_fixed = depth > 1 or "trace" in self.functions
                return depth if is_fixed and not self.reaches_output(depth + 1) else None
        for depth in range(1, DEEPEST_FIXED + 1):  # it crashes at every depth
            if not isinstance(self.attempt(sizes_at(depth, "binary")), KeyError):
                return depth if depth > 1 else None
        return None

    def in_own_layout(self) -> "Interface":
        """Return the interface with the code's array layout, such as examples in rows.

        Another layout is accepted only if the backward pass runs in it too, since `A @ W` may be a mistake.
        """
        for sizes in [self.options.sizes] if self.options.sizes else LAYOUT_SIZES:
            if "trace" not in self.functions and isinstance(self.attempt(sizes), ValueError):
                for rows, kernels in product([True, False], repeat=2):
                    other = replace(self, rows=rows, kernels=kernels)
                    tensors = other.attempt(sizes, forward_only=False)
                    if isinstance(tensors, dict) and "dW1" in tensors:
                        return other
        return self

    def task(self, depth: int) -> str:
        """Detect the task. Softmax outputs add up to one, and their gradients to zero."""
        if self.options.task:
            return self.options.task
        sizes = self.options.sizes or (*sizes_at(depth, "binary")[:-1], CLASSES)
        with suppress(*ACCIDENTS):
            tensors = self.tensors(draw(Design(task="multiclass"), sizes, 7), forward_only=True)
            L = len(sizes) - 1
            if f"A{L}" in tensors:
                adds_up = any(np.allclose(tensors[f"A{L}"].sum(axis), 1) for axis in (0, 1, None))
            else:
                adds_up = np.allclose(tensors[f"dW{L}"].sum(axis=0), 0)
            return "multiclass" if adds_up or (self.options.sizes and sizes[-1] > 1) else "binary"
        return "binary"

    @property
    def penalty_argument(self) -> str:
        """The name under which the gradients take a penalty's strength, if they do."""
        function = self.functions.get("trace") or self.functions.get("backward")
        return argument_for("penalty", function) if function else ""


class InterfaceStep(TrainingStep):
    """One pass through a learner's functions, on one probe."""

    def __init__(self, interface: Interface, probe: Probe) -> None:
        self.interface = interface
        self.probe = probe
        self.seen = interface.tensors(probe)
        names = list(probe.parameters)
        if "trace" in interface.functions and self.ignores_biases():
            names = [name for name in names if name.startswith("W")]
            self.probe = without_biases(probe)
        rng = np.random.default_rng(0)
        points = [
            {
                name: probe.parameters[name] * rng.uniform(0.7, 1.3, probe.parameters[name].shape)
                for name in names
            }
            for _ in range(POINTS)
        ]
        super().__init__(points, is_update=False)
        self.rows = interface.rows
        self.kernels = interface.kernels
        self.penalty_argument = interface.penalty_argument if interface.penalty else ""

    def ignores_biases(self) -> bool:
        """Tell whether the code ignores the biases that it is given, and has no gradients for them."""
        bare = self.interface.tensors(without_biases(self.probe))
        return all(
            split(name)[0] != "db" and np.array_equal(t, bare.get(name, ())) for name, t in self.seen.items()
        )

    def run(self, parameters: Parameters) -> Outcome:
        tensors = self.interface.tensors(replace(self.probe, parameters=self.probe.parameters | parameters))
        output = tensors.get(f"A{self.probe.L}", MISSING)
        cost = tensors.get("J")
        return Outcome(
            {"AL": (output.ravel(), self.probe.Y.ravel())} if output.size == self.probe.Y.size else {},
            {} if cost is None else {COST: cost.item() if cost.size == 1 else np.nan},
            {name: tensors[f"d{name}"] for name in parameters if f"d{name}" in tensors},
        )

    def traces(self) -> dict[Probe, Trace]:
        return {self.probe: self.seen}

    def events(self, probe: Probe) -> list[Event]:
        with self.interface.recording() as events:
            if probe is self.probe:
                self.interface.tensors(probe)
        return events


def without_biases(probe: Probe) -> Probe:
    """Return the probe with all biases at zero."""
    return replace(probe, parameters={name: P * name.startswith("W") for name, P in probe.parameters.items()})
