"""Judge a training loop: its step, and then what only a loop can show, the start and the update."""

from collections.abc import Iterator

import numpy as np

from keras_dnn.checker.design import Options
from keras_dnn.checker.judge import judge
from keras_dnn.checker.running.loops import OUR_LOOP, TURNS, LoopFinder, first_update
from keras_dnn.checker.steps.loop import LoopStep
from keras_dnn.checker.steps.parameters import NOISE, LoopVariable
from keras_dnn.checker.update_rules import (
    DESCENT,
    PLAIN,
    STILL,
    Rule,
    UpdateHistory,
    rule_of,
    symmetry_findings,
)
from keras_dnn.checker.verdict import CannotCheck, CheckResult, Finding

STRANDED = "the update is outside the training loop, so it is made only once: indent it"
SKIPPED = "the update is left out on most turns of the loop, and their gradients are thrown away"


def judge_loop(loops: LoopFinder, options: Options, is_made_up: bool) -> CheckResult | None:
    """Give the verdict on the training loop of a run, or None if it had no such loop."""
    is_own_loop = loops.training_number not in (None, OUR_LOOP)
    if not is_own_loop and (finding := idle_loop_finding(loops)):
        return CheckResult(findings=[finding])
    if not loops.training:
        return None
    step = LoopStep(loops)
    if is_made_up and (step.has_odd_targets or (step.grown and not step.found.comparisons)):
        raise CannotCheck("The made-up data does not fit the network.")
    if findings := list(shape_findings(step)) or list(unused_bias_findings(step)):
        return CheckResult(findings=findings)

    result = judge([step], options, is_exact=False)
    if step.found.products:
        result.parts.add("initialisation")
        result.findings[:0] = initialisation_findings(step)
    if not result.failed and (rule := update_rule(step)):
        result.design += f", and {rule.name}"
        if rule.mistake:
            result.findings.append(rule.finding().at(step.place_of(next(iter(step.variables)))))
        elif is_own_loop:
            result.parts.add("update")
    if not is_own_loop:
        result.not_checked.append("the training loop (the code has none, so the check repeated its step)")
    for number, turn in loops.earlier.items():
        site = first_update([turn.start.values[address] for address in turn.updated], turn.activity)
        if site and number != loops.training_number:
            result.not_checked.append(f"an earlier training ({site.place.where})")
    return result


def idle_loop_finding(loops: LoopFinder) -> Finding | None:
    """Explain a loop that does the same on every turn, if its weights are evidently meant to be trained."""
    if loops.idle is None:
        return None
    if loops.idle.own_update:
        if alike := symmetry_findings({f"W{l}": W for l, W in enumerate(loops.idle.weights, start=1)}):
            return alike[0]
        return Rule(PLAIN, STILL, DESCENT).finding().at(loops.idle.own_update.place)
    later_update = first_update(loops.idle.weights, loops.recorder.activity)
    return Rule(PLAIN, STRANDED).finding().at(later_update.place) if later_update else None


def shape_findings(step: LoopStep) -> Iterator[Finding]:
    """Report each parameter that a turn broadcasts into another shape."""
    for name, change in step.grown.items():
        cause = f"d{name} is not of the shape of {name}, and is broadcast"
        difference = f"one step turns `{step.variables[name].name}` {change}"
        yield Finding(f"d{name}", [cause], difference).at(step.place_of(name))


def unused_bias_findings(step: LoopStep) -> Iterator[Finding]:
    """Report each array that is trained like the bias of a layer that has none, and affects nothing."""
    for network, _, _ in step.networks[:1]:
        spare = list(step.found.memory)
        for l, units in enumerate(network.probe.sizes[1:], start=1):
            fitting = (v for v in spare if step.found.own_value(v).size == units and is_dead_end(step, v))
            if f"b{l}" not in step.variables and (bias := next(fitting, None)):
                spare.remove(bias)
                product = step.found.products[step.variables[f"W{l}"]]
                difference = f"`{bias.name}` is updated, but has no effect on the loss"
                finding = Finding(f"Z{l}", ["the bias is forgotten: b is never added"], difference)
                yield finding.at(product.site.place)


def is_dead_end(step: LoopStep, variable: LoopVariable) -> bool:
    """Tell whether a turn only adds to a variable, and moves the parameters the same whatever it holds."""
    found = step.found
    values = {step.variables[name]: value for name, value in step.points[0].items()}
    ends = []
    for start in (found.own_value(variable), found.noisy(found.own_value(variable), NOISE)):
        found.run(values | {variable: start})
        ends.append([found.current(variable) - start, *map(found.current, values)])
    return all(np.allclose(first, second, 1e-9, 1e-12) for first, second in zip(*ends, strict=True))


def initialisation_findings(step: LoopStep) -> list[Finding]:
    """Check the weights with which the loop begins."""
    turns = step.found.turns
    matrices = [matrix for matrix in step.found.products if matrix.addresses[0] in turns[0].start.saved]
    weights = {matrix.name: matrix.saved_in(turns[0].start) for matrix in matrices}
    moved = {address for turn in turns for address in turn.updated}
    stuck = [matrix.name for matrix in matrices if matrix.addresses[0] not in moved and len(turns) > 1]
    return symmetry_findings(weights, stuck)


def update_rule(step: LoopStep) -> Rule | None:
    """Recognise the rule by which the loop's own first turns move the largest parameter."""
    found = step.found
    name = max(step.points[0], key=lambda name: step.points[0][name].size)
    if name in step.updates and len(found.turns) == TURNS and not found.memory:
        runs = [step.run_turn(step.points[0], turn.start) for turn in found.turns]
        if sum(any(event.site is step.updates[name].site for event in events) for events in runs) == 1:
            return Rule(PLAIN, SKIPPED, DESCENT)

    history = UpdateHistory([], [], [])
    constants: set[float] = set()
    counts_steps = False
    for turn in found.turns[:2]:
        if any(address not in turn.start.saved for v in found.variables for address in v.addresses):
            break
        own = {key: variable.saved_in(turn.start) for key, variable in step.variables.items()}
        gradient = step.gradients(own, step.run_turn(own, turn.start), turn.start)[name]
        events = found.run({}, turn.start)
        history.add(own[name], gradient, step.moves(own, turn.start)[name])
        constants |= {float(operand) for event in events for operand in event.operands if not operand.ndim}
        counts_steps |= any(event.operation == "pow" and event.result.size == 1 for event in events)
    rule = rule_of(history, constants, counts_steps)
    return rule or (None if step.reworked else Rule(PLAIN))
