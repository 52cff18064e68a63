"""Check a learner's own automatic differentiation.

A chain of dense layers uses each value once, so it cannot tell a tape that adds gradients from one that
overwrites them. Here each operation is tried alone, and then twice on the same values.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.crashes import ACCIDENTS, place_of
from keras_dnn.checker.names import arguments_of, is_own_function
from keras_dnn.checker.search import LOOSE
from keras_dnn.checker.verdict import CheckResult, Finding
from scratch_ref import numerical_gradients

POINTS = [{"x": np.array(0.7), "y": np.array(1.3)}, {"x": np.array(-0.6), "y": np.array(0.4)}]
BINARY = ("add", "mul", "sub", "div", "matmul")
UNARY = ("pow", "neg", "exp", "log", "tanh", "relu", "sigmoid", "sum", "mean")
SPELLINGS = {"mul": "multiply", "sub": "subtract", "div": "truediv divide"}
BACKWARD = re.compile(r"(?!_)\w*back(ward|prop)\w*|grad(ient)?s?", re.IGNORECASE)
OVERWRITES = "a gradient is overwritten where it should be added to, so a value used twice keeps one share"
ORDER = "a value passes its gradient on before it has all of it, or more than once"
Formula = Callable[[Any, Any], Any]


class Tape(NamedTuple):
    """One guess at how the learner's automatic differentiation is called."""

    namespace: dict[str, Any]
    node: type  # holds a value
    shape: tuple[int, ...]  # of that value: a number, or a matrix of one
    backward: Callable[..., Any]  # of the output, or of the output and the sources
    recorder: type | None  # the class, such as GradientTape, of which `backward` is a method

    def operation(self, name: str) -> Callable[..., Any] | None:
        """Find an operation, as an operator, a method or a function."""
        words = [name, *SPELLINGS.get(name, "").split()]
        found = [getattr(self.node, form.format(word), None) for word in words for form in ("__{}__", "{}")]
        return next(filter(is_own_function, found + [self.namespace.get(word) for word in words]), None)

    def run(self, formula: Formula, point: dict[str, Any]) -> tuple[float, list[float]]:
        """Return the formula's value, and its gradients by x and y."""
        tape: Any = self.recorder() if self.recorder else None
        wants = {p.name: True for p in arguments_of(self.node) if p.name == "requires_grad"}
        with tape if hasattr(tape, "__enter__") else nullcontext():
            leaves = [
                self.node(np.full(self.shape, x) if self.shape else float(x), **wants) for x in point.values()
            ]
            for leaf in leaves if hasattr(tape, "watch") else ():
                tape.watch(leaf)
            output = formula(*leaves)
        backward = partial(self.backward, tape) if self.recorder else self.backward
        if self.takes_sources(backward):
            return number(output), [number(gradient) for gradient in backward(output, leaves)]
        backward(output)
        return number(output), [number(getattr(x, "grad", getattr(x, "gradient", None))) for x in leaves]

    @staticmethod
    def takes_sources(backward: Callable[..., Any]) -> bool:
        """Tell `gradient(output, sources)` from `backward(output)`."""
        arguments = inspect.signature(backward).parameters.values()
        return sum(argument.default is argument.empty for argument in arguments) > 1

    def is_right(self, formula: Formula) -> bool | None:
        """Compare a formula's gradients with finite differences. Return None if it cannot be run."""
        verdicts = []
        for point in POINTS:  # on both sides of ReLU's kink
            with suppress(*ACCIDENTS):
                slopes = list(
                    numerical_gradients(lambda nudged: self.run(formula, nudged)[0], point).values()
                )
                if np.isfinite(slopes).all():
                    verdicts.append(np.allclose(self.run(formula, point)[1], slopes, LOOSE, 1e-6))
        return all(verdicts) if verdicts else None


def has_own_methods(owner: type) -> bool:
    """Tell a learner's class from a library's."""
    return any(map(is_own_function, vars(owner).values()))


def number(value: Any) -> float:
    """Take the number out of one of the tape's values."""
    if not isinstance(value, np.ndarray | np.generic):
        value = next(
            (getattr(value, name) for name in ("data", "value", "val") if hasattr(value, name)), value
        )
    return 0.0 if value is None else float(np.asarray(value).item())


def tapes(namespace: dict[str, Any]) -> Iterator[Tape]:
    """Yield every way in which the classes and functions of a namespace might make a tape."""
    classes = [
        value for value in reversed(namespace.values()) if inspect.isclass(value) and has_own_methods(value)
    ]
    recorders = [owner for owner in classes if "tape" in owner.__name__.lower()]
    for node, shape in product(classes, [(), (1, 1)]):
        for recorder, owner in [(None, vars(node)), (None, namespace), *((r, vars(r)) for r in recorders)]:
            passes = [f for name, f in owner.items() if BACKWARD.fullmatch(name) and is_own_function(f)]
            yield from (Tape(namespace, node, shape, backward, recorder) for backward in passes)


def with_tape(result: CheckResult, namespace: dict[str, Any]) -> CheckResult:
    """Add the verdict on a tape, if one is found that differentiates x + y or x · y correctly."""
    for tape, name in product(tapes(namespace), ("add", "mul")):
        if (join := tape.operation(name)) and tape.is_right(join):
            tried, findings = judge_operations(tape, join)
            if result.obstacle and not result.failed:
                result = CheckResult("finite differences of the tape's values")
            result.add(CheckResult(parts={"backward"}, findings=findings))
            result.notes.append(f"The tape's operations were checked one by one: {', '.join(tried)}.")
            break
    return result


def judge_operations(tape: Tape, join: Formula) -> tuple[list[str], list[Finding]]:
    """Try each operation alone, then twice on the same values. Return their names, and the mistakes."""
    findings = []
    tried = []
    overwriting = []
    for name in BINARY + UNARY:
        function = tape.operation(name)
        formula = partial(applied, name, function)
        if function is None or (is_right := tape.is_right(formula)) is None:
            continue
        tried.append(name)
        if not is_right:
            findings.append(
                Finding("backward", [f"the derivative of {name} is wrong"]).at(place_of(function))
            )
        elif tape.is_right(lambda x, y, f=formula: join(f(x, y), f(x, y))) is False:  # type: ignore[misc]
            overwriting.append(function)
    if overwriting:
        culprit = tape.backward if len(overwriting) == len(tried) > 1 else overwriting[0]
        findings.append(
            Finding("backward", [OVERWRITES], "", "gradient = gradient + share").at(place_of(culprit))
        )
    if not findings and tape.is_right(partial(diamond, join)) is False:
        right = "visit each value once, after all those that were computed from it"
        findings.append(Finding("backward", [ORDER], "", right).at(place_of(tape.backward)))
    return tried, findings


def applied(name: str, function: Any, x: Any, y: Any) -> Any:
    """Apply one of the tape's operations to as many values as it takes."""
    if name in BINARY:
        return function(x, y)
    return function(x, 3) if name == "pow" else function(x)


def diamond(join: Formula, x: Any, y: Any) -> Any:
    """Compute a value that reaches the output by paths of three lengths."""
    shared = join(x, y)
    return join(join(shared, join(join(shared, x), shared)), shared)
