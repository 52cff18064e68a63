"""Blame the first difference between two models on a layer, and try each cause on it."""

from dataclasses import replace
from itertools import islice

import numpy as np

from keras_dnn.interop.alignment import Pair, best_fit, distance
from keras_dnn.interop.causes import CAUSES, LEFT_OVER, SUBTLE_CAUSES, Cause, Proposal, Segment, other_option
from keras_dnn.interop.paired_run import ModelPair
from keras_dnn.interop.sides.base import Step, StepReached, patched
from keras_dnn.interop.weight_matching import joint_name
from keras_dnn.parity.comparison import TensorComparison

# How many changes each cause may propose, since each costs a pass.
MAX_PROPOSALS = 24


def gap(a: Step, b: Step) -> float:
    """Measure the distance between all elements of two steps, in the layout that suits them best."""
    _, pair = best_fit(a, b)
    return distance(a.output, pair.to_leader(b.output, a.output.shape)) if pair.move else np.inf


def gap_left(proposal: Proposal, mine: Segment, theirs: Segment) -> float:
    """Apply a change to the suspect steps, with their inputs as they were, and measure the gap again."""
    last = mine.steps[-1]
    if proposal.output is not None and proposal.step is last:
        return gap(replace(last, output=proposal.output), theirs.steps[-1])
    inputs = {parent for step in mine.steps for parent in step.parents} - set(mine.steps)
    forced = {**mine.recording.forced, **{step.key: step.passed_on for step in inputs}}
    if proposal.output is not None:
        forced[proposal.step.key] = proposal.output
    try:
        with proposal.context(), patched(mine.side, "last_key", last.key):
            mine.side.record(forced=forced)
    except StepReached as reached:
        return gap(reached.args[0], theirs.steps[-1])
    except Exception:  # the user's model may refuse the change in any way
        pass
    return np.inf


@np.errstate(all="ignore")
def find_cause(models: ModelPair, pair: Pair, causes: list[Cause]) -> tuple[str, str] | None:
    """Return the name of the tensor to blame and the cause, if a change closes the gap at this pair."""
    leads, follows = models.segments(pair)
    segments = models.in_order(Segment(models.lead, leads), Segment(models.forward.follow, follows))
    allowed = min(LEFT_OVER * gap(leads[-1], follows[-1]), 8 * max(models.tolerance, models.constant_error))

    for cause in causes if pair.move else [other_option]:  # only an option can change a shape
        for theirs, mine in (segments, segments[::-1]):  # the second model is taken for the port
            for proposal in islice(cause(mine, theirs), MAX_PROPOSALS):
                if gap_left(proposal, mine, theirs) <= allowed:
                    step = proposal.blamed or proposal.step
                    other = proposal.counterpart or (theirs.steps[-1] if step is mine.steps[-1] else step)
                    names = (other.name, step.name) if mine is segments[1] else (step.name, other.name)
                    return f"{step.symbol}[{joint_name(*names)}]", proposal.text
    return None


def blame(models: ModelPair) -> tuple[dict[Pair, TensorComparison], str | None]:
    """Return the rows of the forward pass, and the cause of the first difference, if it is a known one."""
    rows = dict(models.forward.rows)
    for pair, row in rows.items():
        if row.passed and (models.given_tolerance is not None or (row.error or 0) <= models.rounding):
            continue
        found = find_cause(models, pair, SUBTLE_CAUSES if row.passed else CAUSES)
        if found:
            problem = row.problem or f"its error of {row.error:.2g} is small, but more than rounding"
            rows[pair] = replace(row, name=found[0], problem=problem, on_floor=False)
            return rows, found[1]
        if not row.passed:
            rows[pair] = replace(row, problem=f"{row.problem}{last_agreement(models, pair)}")
            break
    return rows, None


def last_agreement(models: ModelPair, pair: Pair) -> str:
    """Say where the two sides last agreed, if more than one step has come since."""
    leads, follows = models.segments(pair)
    if len(leads) == len(follows) == 1:
        return ""
    first, second = models.in_order(leads[0], follows[0])
    a, b = models.labels
    return f". They agree up to the input of {first.name!r} in {a} and {second.name!r} in {b}"
