"""What a check found, as data that also prints well, and how a crash in learners' code becomes such data."""

import contextlib
import linecache
import os
import random
import re
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import scratch_ref
from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import Message, Notice, Option
from scratch_ref.notation import split

UNKNOWN, WITHHELD = "unknown", "withheld"
DRIVER = "<driver>"  # begins the file name of the lines that the check writes to call a learner's functions
UP_TO_A_FACTOR = "The gradients are taken up to one positive factor, which acts as part of the rate."
HINTS = ("where", "cause", "formula")  # each tells more than the one before
PARTS = {
    "initialisation": "the initialisation",
    "forward": "the forward pass",
    "cost": "the cost",
    "backward": "the backward pass",
    "update": "the update",
}
ADAPTER = '''\
def trace(parameters, X, Y):
    """Examples are columns: X is (n0, m), Y is (nL, m), W1 is (n1, n0) and b1 is (n1, 1)."""
    L = len(parameters) // 2
    weights = [parameters[f"W{l}"] for l in range(1, L + 1)]
    biases = [parameters[f"b{l}"] for l in range(1, L + 1)]
    # Put these into your network, then run one forward and one backward pass, with no update.
    tensors = {}
    # Fill in whichever you have, for each layer: Z1, A1, ..., J, dZ1, dA1, dW1, db1, ...
    # tensors["dW1"] = ...
    return tensors'''


class CannotCheck(Exception):
    """The code may well be right, but there is no fair way to run it."""


@dataclass(frozen=True)
class Finding:
    tensor: str  # the first of the learner's tensors in which the mistake shows, or else a part's name
    causes: list[str]  # each one reproduces the learner's numbers; none if the cause is unknown
    difference: str = ""
    formula: str = ""  # the right one
    network: str = ""
    where: str = ""  # file, cell and line
    code: str = ""
    variable: str = ""  # what the learner calls the tensor

    @property
    def cause(self) -> str:
        return "; or ".join(self.causes) or UNKNOWN

    @property
    def part(self) -> str:
        if self.tensor in PARTS:
            return self.tensor
        return {"d": "backward", "J": "cost"}.get(self.tensor[0], "forward")

    def hinted(self, hint: str) -> "Finding":
        if hint == "where":  # the difference would give the cause away
            return replace(self, causes=[WITHHELD], difference="", formula="")
        return replace(self, formula="") if hint == "cause" else self

    @property
    def heading(self) -> str:
        subject = PARTS[self.tensor].capitalize() if self.tensor in PARTS else self.tensor
        named = f" (your `{self.variable}`)" if self.variable not in ("", subject) else ""
        return f"{subject}{named} is wrong{self.network and ', on '}{self.network}."

    @property
    def facts(self) -> dict[str, str]:
        facts = {
            "Where:": self.where,
            "Code:": self.code,
            "Difference:": self.difference,
            "Cause:": self.cause if self.causes else "unknown: no known mistake gives your numbers",
            "Right:": self.formula,
        }
        return {label: fact for label, fact in facts.items() if fact}

    def __str__(self) -> str:
        return listing(self.heading, self.facts)


@dataclass(frozen=True)
class Crash:
    error: str
    where: str = ""  # file, cell, line and function
    code: str = ""
    shapes: dict[str, str] = field(default_factory=dict)
    network: str = ""

    @property
    def cause(self) -> str:
        return f"crash at {self.where}: {self.error}" if self.where else f"crash: {self.error}"

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())
        facts = {"Code:": self.code, "Error:": self.error, "Shapes:": shapes, "Network:": self.network}
        return listing(f"The code stopped{self.where and ' at '}{self.where}.", facts)


def listing(heading: str, facts: dict[str, str]) -> str:
    rows = [f"  {label:<12}" + fact.replace("\n", "\n" + " " * 14) for label, fact in facts.items() if fact]
    return "\n".join([heading, *rows])


@dataclass(repr=False)
class CheckResult(NotebookDisplay):
    design: str = ""  # the network that the code was held to
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    crash: Crash | None = None
    obstacle: str | None = None  # why there is no verdict
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.findings or self.crash)

    @property
    def passed(self) -> bool:
        return bool(self.checked) and not self.failed and not self.obstacle

    @property
    def first_mismatch(self) -> str | None:
        return self.findings[0].tensor if self.findings else None

    @property
    def cause(self) -> str | None:
        if self.findings:
            return self.findings[0].cause
        return self.crash.cause if self.crash else self.obstacle

    def __bool__(self) -> bool:
        """So that `assert check(...)` can fail."""
        return self.passed

    @property
    def scores(self) -> dict[str, int | None]:
        """For each part, 1 if it is right, 0 if it is wrong, and None if it was not checked."""
        wrong = {finding.part for finding in self.findings}
        right = {part for part, title in PARTS.items() if any(c.startswith(title) for c in self.checked)}
        return {part: 0 if part in wrong else 1 if part in right else None for part in PARTS}

    def place_from(self, other: "CheckResult") -> None:
        """Take the learner's own line from another check that found the same mistake."""
        for index, finding in enumerate(self.findings):
            for twin in other.findings:
                causes = [{cause.partition(" (")[0] for cause in f.causes} for f in (finding, twin)]
                is_same = set.intersection(*causes) or split(twin.tensor)[0] == split(finding.tensor)[0]
                if twin.where and is_same:
                    self.findings[index] = replace(
                        finding, where=twin.where, code=twin.code, variable=twin.variable
                    )
                    break

    def complete_from(self, other: "CheckResult") -> None:
        """Take the other's verdict on the initialisation and the update, as they are in training."""
        self.notes += other.notes if other.obstacle else []
        for part in ("initialisation", "update"):
            if other.scores[part] is not None:
                self.checked += [PARTS[part]] * (self.scores[part] is None)
                self.not_checked = [title for title in self.not_checked if not title.startswith(PARTS[part])]
                self.findings += [finding for finding in other.findings if finding.part == part]

    def hinted(self, hint: str) -> "CheckResult":
        return replace(self, findings=[finding.hinted(hint) for finding in self.findings])

    def to_dict(self, spell: Callable[[Option], str] = str) -> dict[str, Any]:
        shown = self._with_text(lambda text: text.spelled(spell) if isinstance(text, Message) else text)
        verdict = {"passed": self.passed, "first_mismatch": self.first_mismatch, "cause": shown.cause}
        return (
            verdict
            | {"scores": self.scores}
            | asdict(shown)
            | {"adapter": ADAPTER if self.obstacle else None}
        )

    def packed(self) -> dict[str, Any]:
        """For the way back from the child process. An option in a note stays an option."""
        return asdict(
            self._with_text(
                lambda text: [
                    [p.name] if isinstance(p, Option) else p for p in getattr(text, "parts", [text])
                ]
            )
        )

    @classmethod
    def unpacked(cls, fields: dict[str, Any]) -> "CheckResult":
        result = cls(**fields)
        result.findings = [Finding(**finding) for finding in fields["findings"]]
        result.crash = Crash(**fields["crash"]) if fields["crash"] else None
        return result._with_text(
            lambda parts: Notice(*(p if isinstance(p, str) else Option(*p) for p in parts))
        )

    def _with_text(self, change: Callable[[Any], Any]) -> "CheckResult":
        return replace(
            self, obstacle=self.obstacle and change(self.obstacle), notes=[*map(change, self.notes)]
        )

    def __repr__(self) -> str:
        return self.report()

    def report(self, spell: Callable[[Option], str] = str) -> str:
        return "\n\n".join(filter(None, [self.headline, *map(str, self.findings), self.details(spell)]))

    def details(self, spell: Callable[[Option], str] = str) -> str:
        """What the report says below the findings."""
        fields = self.to_dict(spell)
        parts = [str(self.crash)] if self.crash else []
        if obstacle := fields["obstacle"]:
            parts.append(f"No verdict on the rest: {obstacle}" if self.failed else obstacle)
            parts.append(f"Any design can be checked once you add this function:\n\n{ADAPTER}")
        facts = {
            "Held to": self.design,
            "Checked": ", ".join(self.checked),
            "Not checked": ", ".join(self.not_checked),
        }
        lines = [f"{label}: {fact}" for label, fact in facts.items() if fact]
        parts.append("\n".join(lines + [f"Note: {note}" for note in fields["notes"]]))
        if self.skipped:
            parts.append("\n  ".join(["Skipped:", *self.skipped]))
        return "\n\n".join(filter(None, parts))

    @property
    def headline(self) -> str:
        if self.passed:
            return "PASSED, as far as it goes." if self.not_checked else "PASSED."
        return "FAILED." if self.failed else "NOT CHECKED."


# Learners' code may call sys.exit(). Only KeyboardInterrupt, which is also the time limit, passes through.
ACCIDENTS = (Exception, SystemExit)
NOT_THEIRS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parent),
    str(Path(scratch_ref.__file__).parent),
    "<frozen",
    DRIVER,
)


def out_of_time(seconds: float) -> CheckResult:
    words = f"The check was still running at the time limit of {seconds:g} s. Raise "
    return CheckResult(obstacle=Notice(words, Option("timeout"), "."))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Learners print, divide by zero and seed the generator, and so do their replayed mistakes."""
    state, python_state = np.random.get_state(), random.getstate()
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            np.random.set_state(state)
            random.setstate(python_state)


def place(filename: str, line: int | None) -> str:
    return f"{Path(filename).name}, line {line}"


def located(filename: str, line: int, variable: str = "") -> dict[str, Any]:
    """The fields of a Finding that point to the learner's own line."""
    if filename.startswith(NOT_THEIRS):
        return {}
    return {
        "where": place(filename, line),
        "code": linecache.getline(filename, line).strip(),
        "variable": variable,
    }


def place_of(function: Callable[..., Any], variable: str = "") -> dict[str, Any]:
    return located(function.__code__.co_filename, function.__code__.co_firstlineno, variable)


def crash_of(error: BaseException, network: str = "", message: str = "") -> Crash:
    if isinstance(error, SyntaxError):
        where = place(error.filename or "", error.lineno)
        return Crash(f"{type(error).__name__}: {error.msg}", where, (error.text or "").strip())
    message = message or f"{type(error).__name__}: {error}".strip(": ")
    frames = traceback.walk_tb(error.__traceback__)
    theirs = [(frame, line) for frame, line in frames if not frame.f_code.co_filename.startswith(NOT_THEIRS)]
    if not theirs:
        return Crash(message, network=network)
    frame, line = theirs[-1]
    code = linecache.getline(frame.f_code.co_filename, line).strip()
    where = f"{place(frame.f_code.co_filename, line)}, in {frame.f_code.co_name}"
    return Crash(message, where, code, shapes_in(frame, code), network)


def shapes_in(frame: FrameType, code: str) -> dict[str, str]:
    """The arrays that the line names or, if it names fewer than two, all those of its function."""
    local = {
        name: str(value.shape)
        for name, value in frame.f_locals.items()
        if isinstance(value, np.ndarray | np.generic)
    }
    named = {name: local[name] for name in re.findall(r"\w+", code) if name in local}
    return named if len(named) > 1 else local
