"""Put the result of a search into words: the tensor, the cause, the difference and the right formula."""

from typing import NamedTuple

import numpy as np

from keras_dnn.checker.design import Probe
from keras_dnn.checker.mistakes import SOFTMAX_MISTAKES
from keras_dnn.checker.replay import Suspect, formula, lines_behind, replay
from keras_dnn.checker.search import LOOSE, TIGHT, Mismatch, MistakeSearch, close, equal, stage_of
from keras_dnn.checker.verdict import Finding
from scratch_ref.notation import Array, Trace, split


class DescribedMistake(NamedTuple):
    """A finding, and the tensors by which its line can be found."""

    finding: Finding
    probe: Probe
    tensors: list[tuple[str, Array, Array]]  # name, wrong value and right value; the most telling first


def describe_mistakes(search: MistakeSearch) -> list[DescribedMistake]:
    """Describe every mistake that a search came upon, in the order of computation."""
    known = [known_mistake(search, suspect) for suspect in search.theory]
    unknown = [unknown_mistake(search, mismatch) for mismatch in search.unexplained]
    return sorted(known + unknown, key=lambda description: stage_of(description.finding.tensor))


def changed_tensors(right: Trace, wrong: Trace) -> list[str]:
    """List the tensors that differ between two replays."""
    return [name for name in right if not equal(name, right[name], wrong, 1e-9)]


def known_mistake(search: MistakeSearch, suspect: Suspect) -> DescribedMistake:
    """Describe one mistake of the theory, allowing for those that were found before it."""
    design = search.design
    probe = search.shown_by[suspect]
    seen = search.given[probe]
    earlier = search.theory[: search.theory.index(suspect)]
    right = replay(design, probe, earlier)
    wrong = replay(design, probe, (*earlier, suspect))
    changed = changed_tensors(right, wrong)
    tensor = next((name for name in changed if name in seen), changed[0])

    causes: dict[str, str] = {}  # each once, in the widest scope that fits
    lines: dict[str, str] = {}  # the right one for each step at which the mistake may lie
    for alike in search.look_alikes(suspect):
        kind, l = split((changed_tensors(right, replay(design, probe, (*earlier, alike))) or changed)[0])
        l = probe.L if kind == "J" else l + (kind == "dA")
        cause = alike.mistake.cause.format(activation=design.activation_name(l, probe.L), amount=alike.amount)
        has_scope = alike.scope and alike.mistake not in SOFTMAX_MISTAKES
        causes.setdefault(cause, f"{cause} ({alike.scope})" if has_scope else cause)
        lines.setdefault(alike.mistake.step, formula(alike.mistake.step, l, probe.L, design))

    gap = difference(wrong.get(tensor, np.empty(0)), right[tensor], probe.m)
    finding = Finding(
        tensor, list(causes.values()), gap, "\n".join(dict.fromkeys(lines.values())), str(probe)
    )
    return DescribedMistake(
        finding, probe, [(name, wrong[name], right[name]) for name in changed if name in wrong]
    )


def unknown_mistake(search: MistakeSearch, mismatch: Mismatch) -> DescribedMistake:
    """Describe a difference that no known mistake accounts for."""
    probe, tensor = mismatch
    seen = search.given[probe]
    right = (search.replay(probe, ()) | search.replay(probe, search.theory))[tensor]
    gap = difference(seen[tensor], right, probe.m)
    if search.theory:
        gap += ", allowing for the other mistakes"
    finding = Finding(tensor, [], gap, lines_behind(tensor, seen, probe.L, search.design), str(probe))
    return DescribedMistake(finding, probe, [(tensor, seen[tensor], right)])


def difference(theirs: Array, ours: Array, m: int) -> str:
    """Say how a tensor differs from the right one."""
    if not theirs.size:
        return "it is missing from what the code returns"
    if theirs.squeeze().shape != ours.squeeze().shape or (theirs.ndim == 2 and theirs.shape != ours.shape):
        return f"its shape is {theirs.shape}, and should be {ours.shape}"
    theirs = theirs.reshape(ours.shape)
    if not np.isfinite(theirs).all():
        return "it holds NaN or infinity"
    if not theirs.any():
        return "it is zero throughout"
    factor = float(np.sum(theirs * ours) / np.sum(ours * ours))
    if close(theirs, factor * ours, TIGHT):
        known = {"the opposite sign": -1, "m times too large": m, "m times too small": 1 / m}
        words = "".join(f": {text}" for text, value in known.items() if np.isclose(factor, value, rtol=LOOSE))
        if ours.size == 1:
            return f"it is {theirs.item():.6g}, and should be {ours.item():.6g}: a factor of {factor:.4g}"
        return f"it is off by a constant factor of {factor:.4g}{words}"
    gaps = np.abs(theirs - ours)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{np.sum(gaps > TIGHT * np.abs(ours).max())} of {ours.size} elements differ; "
        f"at {worst} it is {theirs[worst]:.6g}, and should be {ours[worst]:.6g}"
    )
