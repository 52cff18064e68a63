"""Search for the mistakes that reproduce the learner's numbers, and put them into words.

Find the first tensor that differs, add the mistake that accounts for it on every probe, and go on from there.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.design import Design, Probe
from keras_dnn.checker.mistakes import MISTAKES, SOFTMAX_MISTAKES
from keras_dnn.checker.replay import SCOPES, Suspect, formula, lines_behind, replay
from keras_dnn.checker.verdict import Finding
from scratch_ref.notation import Array, Trace, split

# Shares of a tensor's largest element. LOOSE forgives float32, and an epsilon of 1e-5 in a logarithm or a
# denominator. A difference between the two counts only if a known mistake reproduces it within TIGHT.
TIGHT, LOOSE = 2e-6, 1e-3
NOT_FINITE = "it holds NaN or infinity"
NOISE = 1e-14  # what rounding leaves of a sum that is zero on paper


def close(theirs: Array, ours: Array, tolerance: float) -> bool:
    if theirs.shape != ours.shape:
        theirs, ours = theirs.squeeze(), ours.squeeze()  # (n,) for (n, 1), and (1, 1) for a number
    if theirs.shape != ours.shape:
        return False
    return bool(np.abs(theirs - ours).max() <= tolerance * np.abs(ours).max() + NOISE < np.inf)


def ratio(theirs: Array, ours: Array, tolerance: float) -> float | None:
    """The factor by which one array is a multiple of the other, if it is one and neither is zero."""
    if theirs.size != ours.size or not ours.any():
        return None
    theirs, ours = theirs.ravel(), ours.ravel()
    factor = float(theirs @ ours / (ours @ ours))
    return factor if np.linalg.norm(theirs - factor * ours) < tolerance * np.linalg.norm(theirs) else None


def equal(name: str, theirs: Array, trace: Trace, tolerance: float) -> bool:
    if name not in trace:
        return False
    ours = trace[name]
    if name.startswith("dW") and theirs.ndim == 2 and theirs.shape != ours.shape:
        return False  # (n, 1) for (1, n) is a transposition
    if name.startswith("db") and ours.ndim == 0 and theirs.size > 1 and theirs.shape[-1] == 1:
        ours = np.full(theirs.shape, ours)  # one number, spread over the shape of b
    return close(theirs, ours, tolerance)


def agrees(name: str, seen: Trace, trace: Trace, tolerance: float) -> bool:
    """Equal, or different only by a convention that changes no weight."""
    theirs, (kind, l) = seen[name], split(name)
    if equal(name, theirs, trace, tolerance):
        return True
    if kind == "Z":  # the activation may have overwritten it
        return equal(f"A{l}", theirs, trace, tolerance)
    if kind not in ("dZ", "dA"):
        return False
    m = trace["Z1"].shape[1]
    factors = (1, m, -1, -m) if f"dW{l}" in seen else (1, m)  # a sign is then judged in dW
    return any(
        equal(same, factor * theirs, trace, tolerance) for same in {name, f"dZ{l}"} for factor in factors
    )


def fit(theirs: list[Array], at_0: list[Array], at_1: list[Array]) -> float | None:
    """The x for which `at_0 + x · (at_1 − at_0)` gives their tensors, if there is one."""
    if any(not a.size == b.size == c.size for a, b, c in zip(theirs, at_0, at_1, strict=True)):
        return None
    target, start, end = (np.concatenate([a.ravel() for a in arrays]) for arrays in (theirs, at_0, at_1))
    gap, direction = target - start, end - start
    x = gap @ direction / (direction @ direction)
    return float(x) if np.linalg.norm(gap - x * direction) < 0.01 * np.linalg.norm(gap) else None


def difference(theirs: Array, ours: Array, m: int) -> str:
    if not theirs.size:
        return "it is missing from what the code returns"
    if theirs.squeeze().shape != ours.squeeze().shape or (theirs.ndim == 2 and theirs.shape != ours.shape):
        return f"its shape is {theirs.shape}, and should be {ours.shape}"
    theirs = theirs.reshape(ours.shape)
    if not np.isfinite(theirs).all():
        return NOT_FINITE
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


MOST_MISTAKES = 8
SUSPECTS = [
    Suspect(rank, mistake, scope)
    for rank, mistake in enumerate(MISTAKES)
    for scope in ([""] if mistake.step in ("J", "dAL") else SCOPES)
]
Theory = tuple[Suspect, ...]  # mistakes supposed to be made together


class Mismatch(NamedTuple):
    probe: Probe
    tensor: str


class MistakeSearch:
    def __init__(self, design: Design, seen: dict[Probe, Trace], tolerance: float) -> None:
        self.design, self.tolerance = design, tolerance
        self.seen = {  # in the order of computation
            probe: {name: tensors[name] for name in replay(design, probe) if name in tensors}
            for probe, tensors in seen.items()
        }
        self.given = seen
        self.theory: Theory = ()
        self.shown_by: dict[Suspect, Probe] = {}
        self.unexplained: list[tuple[Mismatch, Theory]] = []

    def search(self) -> "MistakeSearch":
        while mismatch := self.first_mismatch():
            found = self.explain(mismatch) if len(self.theory) < MOST_MISTAKES else ()
            self.theory += found
            self.shown_by |= dict.fromkeys(found, mismatch.probe)
            if not found:
                self.unexplained.append((mismatch, self.theory))
                if mismatch.tensor != "J":
                    break
                self.set_aside("J")  # no gradient is computed from the cost
            elif mismatch.tensor[0] != "d" and self.has_wrong_output(mismatch.probe):
                self.set_aside("d")  # what comes after a wrong output activation means little
                if mismatch.tensor != "J":
                    self.set_aside("J")
        return self

    def has_wrong_output(self, probe: Probe) -> bool:
        L, trace = probe.L, replay(self.design, probe, self.theory)
        right = self.design.activation(L, L).function(trace[f"Z{L}"])
        return not equal(f"A{L}", right, trace, 1e-12)

    def set_aside(self, *prefixes: str) -> None:
        for probe, tensors in self.seen.items():
            self.seen[probe] = {name: t for name, t in tensors.items() if not name.startswith(prefixes)}

    def first_mismatch(self) -> Mismatch | None:
        """The earliest stage that differs on any probe: forward, then cost, then backward."""
        found = [Mismatch(probe, name) for probe in self.seen if (name := self.stuck_at(probe, self.theory))]
        return min(found, key=lambda m: (m.tensor[0] == "d", m.tensor == "J"), default=None)

    def stuck_at(self, probe: Probe, theory: Theory) -> str | None:
        seen, trace = self.seen[probe], replay(self.design, probe, theory)
        return next((name for name in seen if not agrees(name, seen, trace, self.tolerance)), None)

    def explain(self, mismatch: Mismatch) -> Theory:
        """The one mistake, or failing that the two, that account for the mismatch and for most else."""
        able = list(self.able_to_cause(mismatch))
        singles: list[Theory] = [(suspect,) for suspect, _ in able]
        distinct = {(suspect.rank, effect): suspect for suspect, effect in reversed(able)}.values()
        for theories in (singles, self.pairs(list(distinct), [s for s, _ in able], mismatch)):
            verified = [t for t in theories if self.gives(mismatch, t) and self.holds_everywhere(t)]
            if verified:
                return max(verified, key=lambda theory: self.score(self.theory + theory))
        return ()

    def pairs(self, distinct: list[Suspect], able: list[Suspect], mismatch: Mismatch) -> Iterator[Theory]:
        for a, b in combinations(reversed(distinct), 2):
            if a.rank != b.rank and self.gives(mismatch, (a, b)):
                yield from ((x, y) for x in able if x.rank == a.rank for y in able if y.rank == b.rank)

    def able_to_cause(self, mismatch: Mismatch) -> Iterator[tuple[Suspect, bytes]]:
        """The suspects that change the tensor, and spoil none of the right ones before it."""
        probe, name = mismatch
        seen, before = self.seen[probe], replay(self.design, probe, self.theory)
        earlier = list(seen)[: list(seen).index(name)]
        stage = {"d": "d", "J": "J"}.get(name[0], "")
        if not stage or f"A{probe.L}" not in seen:  # nothing has cleared the forward pass
            stage += "ZA"
        for suspect in SUSPECTS:
            if suspect.mistake.step[0] not in stage or suspect in self.theory:
                continue
            if suspect.mistake.has_amount:
                suspect = self.fitted(suspect, mismatch)
            trace = replay(self.design, probe, (*self.theory, suspect), until=after(name))
            if name not in trace or equal(name, trace[name], before, 1e-12):
                continue
            if all(agrees(other, seen, trace, self.tolerance) for other in reversed(earlier)):
                yield suspect, trace[name].tobytes()

    def fitted(self, suspect: Suspect, mismatch: Mismatch) -> Suspect:
        probe, name = mismatch
        ends = [replay(self.design, probe, (*self.theory, replace(suspect, amount=x)), name) for x in (0, 1)]
        if all(name in end for end in ends):
            for factor in (1, probe.m) if split(name)[0] in ("dZ", "dA") else (1,):
                amount = fit([factor * self.seen[probe][name]], [ends[0][name]], [ends[1][name]])
                if amount:
                    return replace(suspect, amount=amount)
        return suspect

    def gives(self, mismatch: Mismatch, added: Theory) -> bool:
        probe, name = mismatch
        trace = replay(self.design, probe, self.theory + added, until=after(name))
        return agrees(name, self.seen[probe], trace, self.tolerance)

    def holds_everywhere(self, added: Theory) -> bool:
        """On every probe, the new mistakes either get further than before or change nothing so far."""
        for probe, seen in self.seen.items():
            order = [*seen, None]
            old, new = self.stuck_at(probe, self.theory), self.stuck_at(probe, self.theory + added)
            if order.index(new) < order.index(old):
                return False
            if old and new == old:
                before, now = (replay(self.design, probe, t) for t in (self.theory, self.theory + added))
                if old in before and not equal(old, before[old], now, 1e-12):
                    return False
        return True

    def score(self, theory: Theory) -> tuple[int, int]:
        """How many tensors a theory accounts for, and how many without appeal to a convention."""
        agreeing = exact = 0
        for probe, seen in self.seen.items():
            trace = replay(self.design, probe, theory)
            agreeing += sum(agrees(name, seen, trace, self.tolerance) for name in seen)
            exact += sum(equal(name, seen[name], trace, self.tolerance) for name in seen)
        return agreeing, exact

    def look_alikes(self, suspect: Suspect) -> list[Suspect]:
        """The suspect, and every other that gives the same numbers in its place."""
        probe, rest = self.shown_by[suspect], tuple(s for s in self.theory if s != suspect)
        ours, best = replay(self.design, probe, self.theory), self.score(self.theory)
        alike = [suspect]
        for other in SUSPECTS:
            if other.mistake.step[0] == suspect.mistake.step[0] and not other.mistake.has_amount:
                trace = replay(self.design, probe, (*rest, other))
                same = all(equal(name, ours[name], trace, 1e-9) for name in self.seen[probe] if name in ours)
                if same and self.score((*rest, other)) >= best:
                    alike.append(other)
        return alike

    def effect(self, suspect: Suspect, instead: Suspect | None = None) -> tuple[Trace, Trace]:
        """The trace without this mistake and with it, or one `instead`, allowing for those found before."""
        probe, earlier = self.shown_by[suspect], self.theory[: self.theory.index(suspect)]
        return replay(self.design, probe, earlier), replay(self.design, probe, (*earlier, instead or suspect))

    def changed_by(self, suspect: Suspect, instead: Suspect | None = None) -> list[str]:
        right, wrong = self.effect(suspect, instead)
        return [name for name in right if not equal(name, right[name], wrong, 1e-9)]

    def finding(self, suspect: Suspect) -> Finding:
        design, probe = self.design, self.shown_by[suspect]
        (right, wrong), changed, seen = self.effect(suspect), self.changed_by(suspect), self.given[probe]
        tensor = next((name for name in changed if name in seen), changed[0])
        causes: dict[str, str] = {}  # each once, in the widest scope that fits
        lines: dict[str, str] = {}  # the right one for each step at which the mistake may lie
        for alike in self.look_alikes(suspect):
            step = alike.mistake.step
            kind, l = split((self.changed_by(suspect, alike) or changed)[0])
            l = probe.L if kind == "J" else l + (kind == "dA")
            cause = alike.mistake.cause.format(
                activation=design.activation_name(l, probe.L), amount=alike.amount
            )
            scope = "" if alike.mistake in SOFTMAX_MISTAKES else alike.scope
            causes.setdefault(cause, f"{cause} ({scope})" if scope else cause)
            lines.setdefault(step, formula(step, l, probe.L, design))
        gap = difference(seen.get(tensor, wrong[tensor]), right[tensor], probe.m)
        return Finding(
            tensor, list(causes.values()), gap, "\n".join(dict.fromkeys(lines.values())), str(probe)
        )

    def unknowns(self) -> list[Finding]:
        return [unknown(self.design, mismatch, theory, self.given) for mismatch, theory in self.unexplained]

    def findings(self) -> list[Finding]:
        """Every mistake that can be told, in the order of computation."""
        found = [*map(self.finding, self.theory), *self.unknowns()]
        return sorted(found, key=lambda finding: (finding.tensor[0] == "d", finding.tensor == "J"))

    def reached(self) -> set[str]:
        """The kinds of tensor that were compared. A fault that cannot be allowed for hides those after it."""
        if any(mismatch.tensor[0] in "ZA" for mismatch, _ in self.unexplained):
            return {"Z", "A"}
        return {split(name)[0] for tensors in self.seen.values() for name in tensors}


def after(name: str) -> str:
    """How far to replay: Z may have been overwritten by A, and dA by dZ."""
    kind, l = split(name)
    return {"Z": f"A{l}", "dA": f"dZ{l}"}.get(kind, name)


def diagnosed(design: Design, seen: dict[Probe, Trace]) -> MistakeSearch:
    diagnosis = MistakeSearch(design, seen, TIGHT).search()
    return MistakeSearch(design, seen, LOOSE).search() if diagnosis.unexplained else diagnosis


def unknown(design: Design, mismatch: Mismatch, theory: Theory, seen: dict[Probe, Trace]) -> Finding:
    probe, tensor = mismatch
    gap = difference(
        seen[probe][tensor], (replay(design, probe) | replay(design, probe, theory))[tensor], probe.m
    )
    right = lines_behind(tensor, seen[probe], probe.L, design)
    return Finding(
        tensor, [], f"{gap}, allowing for the other mistakes" if theory else gap, right, str(probe)
    )
