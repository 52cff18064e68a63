"""Check the course's initialiser and update, each by itself, and that the work is the learner's own."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import scratch_ref
from keras_dnn.checker.learner import is_theirs
from keras_dnn.checker.update_rules import (
    CLIMBS,
    DESCENT,
    STILL,
    STRAYS,
    Rule,
    UpdateHistory,
    rule_of,
    symmetry,
)
from keras_dnn.checker.verdict import ACCIDENTS, CheckResult, Finding, located, place_of
from keras_dnn.checker.vocabulary import ARGUMENTS, EMPTY, INITIALIZER, UPDATER, call, meaning, parameters_of
from scratch_ref.notation import Parameters

SIZES = [4, 6, 5, 7]
SETTINGS = {"beta": 0.9, "beta1": 0.9, "beta2": 0.999, "momentum": 0.9, "epsilon": 1e-8, "eps": 1e-8}
SETTING_OF_ROLE = {"rate": 0.1, "penalty": 0.0, "sizes": SIZES}
REFERENCE = Path(scratch_ref.__file__).parent
# The reference may lend its activations, initialisers and notation, but none of these.
WORK = re.compile(r"\w*(forward|backward|trace|cost|loss|predict|gradient|step|train|fit)\w*")


def add_helpers(result: CheckResult, namespace: dict[str, Any]) -> None:
    functions = {name: f for name, f in namespace.items() if inspect.isfunction(f) and is_theirs(f)}
    starts = [
        start
        for name, f in functions.items()
        if INITIALIZER.match(name) and (start := start_of(f)) is not None
    ]
    if starts:
        result.checked.insert(0, "the initialisation")
        if all(starts):  # beside a sound one, zeros are there to show what goes wrong
            result.findings += starts[-1]
    for name, update in functions.items():
        if UPDATER.match(name):
            rule = rule_followed(update)
            (result.checked if rule else result.not_checked).append(f"the update ({name})")
            result.findings += [rule.finding(**place_of(update))] if rule and rule.mistake else []


def start_of(initialize: Callable[..., Any]) -> list[Finding] | None:
    """What is wrong with the weights that it draws. None if it cannot be called."""
    with suppress(*ACCIDENTS):
        drawn = call(initialize, ("sizes",), {"sizes": list(SIZES)})
        if weights := {name: W for name, W in drawn.items() if name[0] in "Ww"}:
            return [
                replace(finding, **place_of(initialize, finding.variable)) for finding in symmetry(weights)
            ]
    return None


def rule_followed(update: Callable[..., Any]) -> Rule | None:
    """The rule of all parameters, or the first mistake in one. None if the update is not understood."""
    try:
        histories = histories_under(update)
    except ACCIDENTS:
        return None
    defaults = [p.default for p in parameters_of(update) if isinstance(p.default, float)]
    has_momentum = any(p.name in ("beta", "beta1", "momentum") for p in parameters_of(update))
    rules = [rule_of(history, defaults, has_momentum, counts=False) for history in histories]
    for history, rule in zip(histories, rules, strict=True):
        if not np.any(history.descents):
            return Rule("no update", STILL, DESCENT)
        if np.all(history.descents[0] * history.gradients[0] < 0):
            return Rule("", CLIMBS, DESCENT)
        if not rule and history.strays():
            return Rule("", STRAYS, DESCENT)
    return next((rule for rule in rules if rule and rule.mistake), rules[0] if all(rules) else None)


def histories_under(update: Callable[..., Any]) -> list[UpdateHistory]:
    """Two steps on random gradients. An argument that is not known is taken for the optimiser's memory."""
    rng = np.random.default_rng(0)
    shapes = scratch_ref.Architecture(SIZES, task="regression").shapes
    histories = {name: UpdateHistory([], [], []) for name in shapes}
    arguments: dict[str, Any] = {}
    memories = []
    for p in parameters_of(update):
        role = meaning(p.name, ARGUMENTS)
        if p.default is EMPTY and (p.name in SETTINGS or role in SETTING_OF_ROLE):
            arguments[p.name] = SETTINGS.get(p.name, SETTING_OF_ROLE.get(role or ""))
        elif p.default is EMPTY and role not in ("parameters", "gradients") and p.name != "t":
            arguments[p.name] = {
                d + name: np.zeros(shape) for name, shape in shapes.items() for d in ("d", "")
            }
            memories.append(p.name)
    for t in (1, 2):
        # Fresh values, or weight decay would look like a memory of the last gradient.
        parameters: Parameters = {name: rng.normal(size=shape) for name, shape in shapes.items()}
        before = {name: P.copy() for name, P in parameters.items()}
        gradients = {f"d{name}": rng.normal(size=shape) for name, shape in shapes.items()}
        given = {"parameters": parameters, "gradients": {name: g.copy() for name, g in gradients.items()}}
        for p in parameters_of(update):
            if p.name == "t" or meaning(p.name, ARGUMENTS) in given:
                arguments[p.name] = given.get(meaning(p.name, ARGUMENTS) or "", t)
        if not any(value is parameters for value in arguments.values()):
            raise TypeError("the parameters are kept somewhere else")
        returned = update(**arguments)
        parameters, *kept = returned if isinstance(returned, tuple) else [returned or parameters]
        if not any(part is arguments[name] for part in kept for name in memories):
            arguments |= {
                name: part for name, part in zip(memories, kept, strict=False) if isinstance(part, Mapping)
            }
        for name, history in histories.items():
            history.values.append(before[name].ravel())
            history.gradients.append(gradients[f"d{name}"].ravel())
            history.descents.append((before[name] - parameters[name]).reshape(before[name].size))
    return list(histories.values())


@contextmanager
def borrowings() -> Iterator[list[Finding]]:
    """Notice the learner's code calling the reference, which would agree with itself."""
    found: list[Finding] = []

    def notice(frame: FrameType, event: str, argument: Any) -> None:
        code, caller = frame.f_code, frame.f_back
        if event != "call" or found or not caller:
            return
        if code.co_filename.startswith(str(REFERENCE)) and WORK.fullmatch(code.co_name):
            cause = f"the work is done by scratch_ref's {code.co_name}, and not by this code"
            found.append(Finding("backward", [cause], **located(caller.f_code.co_filename, caller.f_lineno)))

    outer = sys.getprofile()
    sys.setprofile(notice)
    try:
        yield found
    finally:
        sys.setprofile(outer)
