"""Check the course's initialiser and update, each by itself, and that the work is the learner's own."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import numpy as np

import scratch_ref
from keras_dnn.checker import update_rules
from keras_dnn.checker.crashes import ACCIDENTS, LIBRARY_PATHS, place_at, place_of
from keras_dnn.checker.names import (
    NO_DEFAULT,
    argument_for,
    arguments_of,
    is_own_function,
    required_roles,
    role_of,
)
from keras_dnn.checker.update_rules import DESCENT, Rule, UpdateHistory
from keras_dnn.checker.verdict import CheckResult, Finding

SIZES = [4, 6, 5, 7]
SETTINGS = {"rate": 0.1, "momentum": 0.9, "beta2": 0.999, "epsilon": 1e-8, "penalty": 0.0, "sizes": SIZES}
# The reference may lend its activations, initialisers and notation, but none of these.
REFERENCE_WORK = re.compile(r"\w*(forward|backward|trace|cost|loss|predict|gradient|step|train|fit)\w*")


def judge_helpers(namespace: dict[str, Any]) -> CheckResult:
    """Judge every function that takes only the layer sizes, or takes the parameters and their gradients."""
    result = CheckResult()
    starts: list[list[Finding]] = []
    for function in filter(is_own_function, list(namespace.values())):
        roles = required_roles(function, ["sizes", "parameters", "gradients"])
        with suppress(*ACCIDENTS):  # a function that fails here has some other purpose
            if roles == ["sizes"]:
                starts += initialisation_findings(function)
            elif {"parameters", "gradients"} <= set(roles) and (rule := rule_followed(function)):
                result.parts.add("update")
                if rule.mistake:
                    result.findings.append(rule.finding().at(place_of(function)))
    if starts:
        result.parts.add("initialisation")
        if all(starts):  # one sound initialiser is enough: the others may be demonstrations
            result.findings[:0] = starts[-1]
    return result


def initialisation_findings(initialise: Callable[..., Any]) -> Iterator[list[Finding]]:
    """Yield the list of what is wrong with the weights that a function draws, if it draws any."""
    if weights := {name: W for name, W in initialise(list(SIZES)).items() if name[0] in "Ww"}:
        yield [
            finding.at(place_of(initialise, finding.variable))
            for finding in update_rules.symmetry_findings(weights)
        ]


def rule_followed(update: Callable[..., Any]) -> Rule | None:
    """Return the rule of all parameters, or the first mistake in one. Return None if it is not understood."""
    defaults = [argument.default for argument in arguments_of(update) if isinstance(argument.default, float)]
    rules = []
    for history in update_histories(update):
        rule = update_rules.rule_of(history, defaults, counts_steps=False)
        if not np.any(history.descents):
            return Rule("", update_rules.STILL, DESCENT)
        if np.all(history.descents[0] * history.gradients[0] < 0):
            return Rule("", update_rules.CLIMBS, DESCENT)
        if not rule:
            if history.strays():
                return Rule("", update_rules.STRAYS, DESCENT)
        elif rule.name in (update_rules.PLAIN, update_rules.SIGNS) and argument_for("momentum", update):
            return Rule("", update_rules.FORGETS, update_rules.MOMENTUM)
        elif rule.mistake:
            return rule
        rules.append(rule)
    return rules[0] if all(rules) else None


def update_histories(update: Callable[..., Any]) -> list[UpdateHistory]:
    """Make two steps on random gradients. Unknown arguments are taken for the optimiser's memory."""
    rng = np.random.default_rng(0)
    shapes = scratch_ref.Architecture(SIZES, task="regression").shapes
    histories = {name: UpdateHistory([], [], []) for name in shapes}
    required = [argument.name for argument in arguments_of(update) if argument.default is NO_DEFAULT]
    roles = {name: role_of(name, [*SETTINGS, "parameters", "gradients", "t"]) for name in required}
    memory: dict[str, Any] = {
        argument: {prefix + name: np.zeros(shape) for name, shape in shapes.items() for prefix in ("d", "")}
        for argument, role in roles.items()
        if role is None
    }
    for t in (1, 2):
        # Fresh values, or weight decay would look like a memory of the last gradient.
        before = {name: rng.normal(size=shape) for name, shape in shapes.items()}
        gradients = {name: rng.normal(size=shape) for name, shape in shapes.items()}
        parameters = {name: P.copy() for name, P in before.items()}
        values = SETTINGS | {"t": t, "parameters": parameters}
        values["gradients"] = {f"d{name}": gradient.copy() for name, gradient in gradients.items()}
        returned = update(**memory, **{name: values[role] for name, role in roles.items() if role})
        after, *kept = returned if isinstance(returned, tuple) else [returned or parameters]
        if not any(part is own for part in kept for own in memory.values()):  # it builds its memory anew
            memory |= {
                name: part for name, part in zip(memory, kept, strict=False) if isinstance(part, Mapping)
            }
        for name, history in histories.items():
            history.add(before[name], gradients[name], (before[name] - after[name]).reshape(shapes[name]))
    return list(histories.values())


@contextmanager
def reference_calls() -> Iterator[list[Finding]]:
    """Collect a finding if the learner's code calls the reference, which would always agree with itself."""
    found: list[Finding] = []

    def notice(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        is_reference = event == "call" and frame.f_globals.get("__name__", "").startswith("scratch_ref.")
        if is_reference and not found and REFERENCE_WORK.fullmatch(code.co_name):
            cause = f"the work is done by scratch_ref's {code.co_name}, and not by this code"
            while frame.f_back and frame.f_code.co_filename.startswith(LIBRARY_PATHS):
                frame = frame.f_back
            found.append(Finding("backward", [cause]).at(place_at(frame.f_code.co_filename, frame.f_lineno)))

    outer = sys.getprofile()
    sys.setprofile(notice)
    try:
        yield found
    finally:
        sys.setprofile(outer if callable(outer) else None)
