"""Find the course's functions or `trace`, run them on a probe, and name the tensors that they return."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_dnn.checker.design import OUTPUT_NAMES, Design, Probe
from keras_dnn.checker.verdict import ACCIDENTS, CannotCheck
from keras_dnn.checker.vocabulary import USUAL_NAMES, call, name_of, parameters_of, role_of, tensor_name
from scratch_ref.notation import Array, Trace, split

NO_INTERFACE = (
    "Found neither L_model_forward(X, parameters) nor trace(parameters, X, Y). "
    "Code in any other style can be checked as a file."
)


@dataclass(frozen=True)
class Calling:
    """How the learner's functions want to be called."""

    keys: tuple[str, str] = ("W", "b")
    rows: bool = False  # X is (m, n0), and b is (1, n)
    kernels: bool = False  # W is (inputs, units)
    activation_means: str = "hidden"  # an `activation` argument: the hidden one, the output's, or a list
    told: bool = False  # the user named the activation
    penalty: float = 0.0


@dataclass
class LearnerPass:
    tensors: Trace = field(default_factory=dict)
    cached: Trace = field(default_factory=dict)
    error: BaseException | None = None


def is_theirs(value: Any) -> bool:
    """As opposed to `trace` after `from numpy import *`."""
    library = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and library not in ("numpy", "scratch_ref", "keras_dnn", "torch", "sympy")


class Learner:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.functions: dict[str, Callable[..., Any]] = {}
        self.classes: dict[str, tuple[type, str]] = {}
        self.data_globals: list[str] = []  # read by the functions, and to be set for each probe
        for name in sorted(namespace, key=lambda name: name in USUAL_NAMES.values()):  # the usual name wins
            value = namespace[name]
            if inspect.isclass(value):
                methods = [m for m in dir(value) if role_of(m) and is_theirs(getattr(value, m))]
                if {"forward", "backward"} & set(map(role_of, methods)):
                    self.classes |= {str(role_of(method)): (value, method) for method in methods}
            elif (role := role_of(name)) and is_theirs(value):
                self.functions[role] = value
        if "trace" in self.functions and 0 < len(parameters_of(self.functions["trace"])) < 3:
            del self.functions["trace"]  # something else of that name
        if "forward" in self.functions:
            self.classes = {}
        self.is_adapter = "trace" in self.functions
        if not (self.is_adapter or self.function("forward")):
            raise CannotCheck(NO_INTERFACE)

    def function(self, role: str) -> Callable[..., Any] | None:
        return getattr(*self.classes[role]) if role in self.classes else self.functions.get(role)

    def run(
        self, probe: Probe, design: Design, calling: Calling, *, forward_only: bool = False
    ) -> LearnerPass:
        run, values = LearnerPass(), values_for(probe, design, calling)
        self.namespace.update({name: values[name] for name in self.data_globals})
        try:
            if self.is_adapter:
                returned = call(self.functions["trace"], ("parameters", "X", "Y"), values, calling.told)
                if not isinstance(returned, Mapping):
                    raise CannotCheck(f"trace must return a dict of tensors; got {type(returned).__name__}.")
                run.tensors = named_tensors(returned, probe)
            else:
                self.run_course(run, probe, calling, values, forward_only)
        except ACCIDENTS as error:
            run.error = error
        if calling.kernels:
            run.tensors |= {name: tensor.T for name, tensor in run.tensors.items() if name.startswith("dW")}
        return run

    def run_course(
        self, run: LearnerPass, probe: Probe, calling: Calling, values: dict[str, Any], stop: bool
    ) -> None:
        functions = self.functions | self.methods(values)
        returned = call(functions["forward"], ("X", "parameters"), values, calling.told)
        AL, caches = output_and_caches(returned, functions["forward"])
        run.tensors = {f"A{probe.L}": MISSING} | named_tensors({"AL": AL}, probe)
        run.cached = cached_tensors(caches, probe)
        if stop or AL is None:
            return
        values |= {"AL": AL, "caches": caches}
        if "cost" in functions:
            try:
                cost = call(functions["cost"], ("AL", "Y"), values, calling.told)
                run.tensors["J"] = as_array(cost[0] if isinstance(cost, tuple) else cost)
            except ACCIDENTS as error:  # the gradients can still be checked
                run.error = error
        if "backward" in functions:
            returned = call(functions["backward"], ("AL", "Y", "caches"), values, calling.told)
            run.tensors |= gradients_in(returned, functions["backward"], probe)

    def methods(self, values: dict[str, Any]) -> dict[str, Callable[..., Any]]:
        instances = {owner: instance_of(owner, values) for owner in {c for c, _ in self.classes.values()}}
        return {role: getattr(instances[owner], name) for role, (owner, name) in self.classes.items()}


def instance_of(owner: type, values: dict[str, Any]) -> object:
    try:
        return call(owner, (), values)
    except ACCIDENTS:  # its methods may need nothing from the constructor
        return object.__new__(owner)


def values_for(probe: Probe, design: Design, calling: Calling) -> dict[str, Any]:
    """Fresh copies of all that a function may ask for, laid out as it expects."""
    parameters = {}
    for l in range(1, probe.L + 1):
        W, b = probe.parameters[f"W{l}"], probe.parameters[f"b{l}"]
        parameters[f"{calling.keys[0]}{l}"] = (W.T if calling.kernels else W).copy()
        parameters[f"{calling.keys[1]}{l}"] = (b.T if calling.rows else b).copy()
    names = [design.activation_name(l, probe.L) for l in range(1, probe.L + 1)]
    output = OUTPUT_NAMES[design.task]
    return {
        "parameters": parameters,
        "X": (probe.X.T if calling.rows else probe.X).copy(),
        "Y": (probe.Y.T if calling.rows else probe.Y).copy(),
        "m": probe.m,
        "sizes": list(probe.sizes),
        "penalty": calling.penalty,
        "activation": {"hidden": design.hidden[0], "output": output, "list": names}[calling.activation_means],
        "output": output,
    }


def output_and_caches(returned: Any, forward: Callable[..., Any]) -> tuple[Any, Any]:
    if returned is None:
        return None, None
    parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    for index, part in enumerate(parts[:2]):
        if isinstance(part, np.ndarray):
            return parts.pop(index), parts[0] if parts else None
    if parts and parts[0] is None:
        return None, None
    raise CannotCheck(f"{name_of(forward)} does not return (AL, caches).")


def gradients_in(returned: Any, backward: Callable[..., Any], probe: Probe) -> Trace:
    """Every dW and db is due, so one that is absent counts as missing."""
    due = {f"{kind}{l}": MISSING for l in range(1, probe.L + 1) for kind in ("dW", "db")}
    for part in returned if isinstance(returned, tuple) else [returned]:
        found = named_tensors(part, probe) if isinstance(part, Mapping) else {}
        if found.keys() & due.keys():
            return due | {name: tensor for name, tensor in found.items() if name.startswith("d")}
    unfinished = returned is None or (isinstance(returned, Mapping) and not returned)
    if unfinished and not inspect.ismethod(backward):
        return due
    raise CannotCheck(f"{name_of(backward)} does not return a dict of dW1, db1, dW2, ….")


MISSING = np.empty(0)
PER_EXAMPLE = ("Z", "A", "dZ", "dA")


def as_array(value: Any) -> Array:
    """A copy, since later steps may work in place."""
    try:
        return MISSING if value is None else np.array(value, dtype=float)
    except (TypeError, ValueError):
        return MISSING


def named_tensors(returned: Mapping[Any, Any], probe: Probe) -> Trace:
    named = {name: as_array(value) for key, value in returned.items() if (name := tensor_name(key, probe.L))}
    named = {name: upright(name, tensor, probe) for name, tensor in named.items() if tensor.size}
    tensors = {name: t for name, t in named.items() if not name.startswith("dA")} | renumbered(named, probe)
    return {name: tensor for name, tensor in tensors.items() if name == "J" or split(name)[1] > 0}


def upright(name: str, tensor: Array, probe: Probe) -> Array:
    """Examples in rows are a convention, and no mistake."""
    kind, l = split(name)
    in_rows = kind in PER_EXAMPLE and l <= probe.L and tensor.shape == (probe.m, probe.sizes[l])
    return tensor.T if in_rows and probe.m != probe.sizes[l] else tensor


def renumbered(named: Trace, probe: Probe) -> Trace:
    """Many store dA(l−1) under the key dA{l}, and some mix both ways. Its shape tells whose it is."""
    shapes = [(n, probe.m) for n in probe.sizes]
    tensors = {}
    for name, tensor in named.items():
        kind, key = split(name)
        if kind == "dA":
            layers = [l for l in (key - 1, key, key + 1) if 0 <= l <= probe.L and shapes[l] == tensor.shape]
            if len(layers) == 1 and shapes.count(tensor.shape) == 1 and layers[0] < probe.L:
                tensors[f"dA{layers[0]}"] = tensor
    return tensors


def cached_tensors(caches: Any, probe: Probe) -> Trace:
    """Z and A of each layer, where the caches have the usual layout. They only ever locate a mistake."""
    if not isinstance(caches, list | tuple) or len(caches) != probe.L:
        return {}
    if len({*probe.sizes, probe.m}) <= probe.L + 1:
        return {}
    tensors = {}
    for l, cache in enumerate(caches, start=1):
        for name, units in ((f"A{l - 1}", probe.sizes[l - 1]), (f"Z{l}", probe.sizes[l])):
            fitting = [a for a in arrays_in(cache) if a.shape == (units, probe.m) and a.dtype.kind == "f"]
            if len(fitting) == 1 and name != "A0":
                tensors[name] = as_array(fitting[0])
    return tensors


def arrays_in(value: Any, depth: int = 3) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part, depth - 1)
