"""Make steps of the course's functions or `trace`, on several probes, and hand them to the judge."""

import re
from dataclasses import replace

from keras_dnn.checker.course_helpers import reference_calls
from keras_dnn.checker.crashes import ACCIDENTS, crash_of
from keras_dnn.checker.design import PENALTY, Design, Probe, probes
from keras_dnn.checker.judge import judge
from keras_dnn.checker.names import argument_for
from keras_dnn.checker.running.stand_ins import MissingData
from keras_dnn.checker.steps.interface import Interface, InterfaceStep
from keras_dnn.checker.verdict import CannotCheck, CheckResult


def judge_interface(interface: Interface, is_exact: bool) -> CheckResult:
    """Judge the functions with no penalty, since mistakes show best so, and then with one if they take it."""
    interface = interface.in_own_layout()
    options = interface.options
    depth = None if options.sizes else interface.fixed_depth()
    design = Design(options.hidden or ("relu",), interface.task(depth or 3))
    batch = probes(design, depth, options.sizes)
    with reference_calls() as borrowed:
        interface.attempt(batch[0].sizes, forward_only=False)
    if borrowed:
        return CheckResult(findings=borrowed)

    result = judge_probes(interface, batch, is_exact)
    if result.passed and interface.penalty_argument:
        result = judge_probes(replace(interface, penalty=PENALTY), batch[:2], is_exact)
    elif (
        result.passed
        and "cost" in interface.functions
        and argument_for("penalty", interface.functions["cost"])
    ):
        result.not_checked.append("the penalty (only the cost takes it)")
    if depth and not options.hidden:
        result.notes.append(f"The code is written for {depth} layers, so no other depth was tried.")
    return result


def judge_probes(interface: Interface, batch: list[Probe], is_exact: bool) -> CheckResult:
    """Run the functions on each probe, and judge those on which they do not crash."""
    steps: list[InterfaceStep] = []
    notes = []
    try:
        for probe in batch:
            try:
                steps.append(InterfaceStep(interface, probe))
            except CannotCheck:
                raise
            except ACCIDENTS as error:
                crash = crash_of(error, str(probe))
                if is_caused_by_check(error, interface):
                    raise CannotCheck(f"The functions need something that is missing.\n\n{crash}") from error
                if not (steps and probe.is_corner_case):
                    return CheckResult(crash=crash)
                notes.append(f"On {probe}, a case that you may not need, there is a {crash.cause}")
        seen = steps[0].seen
        if not seen:
            raise CannotCheck("trace returned none of Z1, A1, …, J, dZ1, dA1, dW1, db1, ….")
        result = judge(steps, interface.options, is_exact)
    except CannotCheck as doubt:
        return CheckResult(obstacle=str(doubt))
    result.notes += notes
    if "backward" in result.parts:
        result.not_checked += [f"d{name}" for name in steps[0].points[0] if f"d{name}" not in seen]
    return result


def is_caused_by_check(error: BaseException, interface: Interface) -> bool:
    """Tell whether an error is owed to the way in which the functions were called."""
    if isinstance(error, KeyError) and error.args and isinstance(key := error.args[0], str):
        return not re.fullmatch(r"d?[WbZA]_?\d+", key, re.IGNORECASE)  # the code expects other keys than ours
    if isinstance(error, AttributeError):  # it is set outside the methods that were called
        return any(error.obj is getattr(function, "__self__", 0) for function in interface.functions.values())
    return isinstance(error, MissingData | ImportError)
