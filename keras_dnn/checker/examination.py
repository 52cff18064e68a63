"""The check of the course's functions, or of `trace`, tensor by tensor."""

import inspect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from keras_dnn.checker.course_helpers import add_helpers, borrowings
from keras_dnn.checker.design import PENALTY, Design, Options, Probe, probes, sizes_at
from keras_dnn.checker.learner import MISSING, Calling, Learner, LearnerPass
from keras_dnn.checker.recognition import (
    Trials,
    activation_argument,
    activation_meanings,
    as_named,
    common_factor,
    forward_design,
    has_biases,
    penalty_in,
    stores_parameters_otherwise,
    takes_penalty,
    with_objective,
)
from keras_dnn.checker.replay import penalty_gradient, replay
from keras_dnn.checker.suspects import NOT_FINITE, TIGHT, MistakeSearch, diagnosed, equal
from keras_dnn.checker.verdict import PARTS, UP_TO_A_FACTOR, CannotCheck, CheckResult, Finding, crash_of
from keras_dnn.checker.vocabulary import (
    ARGUMENTS,
    EMPTY,
    FUNCTIONS,
    PENALTY_HOMES,
    USUAL_NAMES,
    meaning,
    parameter_for,
)
from keras_dnn.errors import Notice, Option
from scratch_ref.notation import Trace, split


class Examination:
    def __init__(self, learner: Learner, options: Options, why_missing: Callable[[str], str | None]) -> None:
        self.learner, self.options, self.why_missing = learner, options, why_missing
        self.judged = self.usual = Design(options.hidden or ("relu",), options.tasks[0])

        trials = Trials(learner, self.usual, options.sizes)
        self.calling = trials.spelling(Calling(told=bool(options.hidden)))
        self.depth = len(options.hidden) + 1 if options.hidden and len(options.hidden) > 1 else None
        if not (self.depth or options.sizes):
            self.depth = trials.fixed_depth(trials.layout(self.calling, 3))
        self.calling = trials.layout(self.calling, self.depth or 3)

    def result(self) -> CheckResult:
        with borrowings() as borrowed:
            self.learner.run(probes(self.usual, self.depth, self.options.sizes)[0], self.usual, self.calling)
        if borrowed:
            return CheckResult(findings=borrowed)
        recognised = self.recognise()
        design = recognised or self.best_guess()
        sizes = self.options.sizes or sizes_at(self.depth or 3, design.task)
        design = replace(design, biases=has_biases(self.learner, self.calling, design, sizes))
        design = replace(design, rows=self.calling.rows, kernels=self.calling.kernels)
        result = self.judge(design)
        if not (result.crash or result.obstacle) and takes_penalty(self.learner):
            result = self.with_penalty(design, result)
        elif result.passed and parameter_for("penalty", self.learner.function("cost")):
            result.not_checked.append("the penalty (it is off by default, and only the cost takes it)")
        if result.failed and not (result.findings and result.findings[0].causes):
            self.rule_out_unfairness(design, result, bool(recognised))
        if result.findings:
            result = self.other_activation(design, self.other_output(design, result))
        elif result.passed and (design.hidden, design.task) != (self.usual.hidden, self.usual.task):
            result = self.unusual(design, result)
        if self.depth and len(design.hidden) == 1:
            result.notes.append(f"The code is written for {self.depth} layers, so no other depth was tried.")
        if result.checked:
            add_helpers(result, self.learner.namespace)
        return result

    def unusual(self, design: Design, result: CheckResult) -> CheckResult:
        """Gradients that agree show that a design is meant. Without them, its functions' names must."""
        is_forward_only = not (self.learner.is_adapter or self.learner.function("backward"))
        if is_forward_only and (meant := as_named(design, self.learner, self.options)) != design:
            return self.judge(meant)
        if not (self.options.hidden and self.options.task):
            opening = "This is not the usual design of ReLU layers and a sigmoid output. To insist, give "
            result.notes.append(Notice(opening, Option("activation"), " and ", Option("task"), "."))
        return result

    def recognise(self) -> Design | None:
        for means in activation_meanings(self.learner, self.calling):
            calling = replace(self.calling, activation_means=means)
            for task in self.options.tasks:
                sizes = self.options.sizes or sizes_at(self.depth or 3, task)
                if design := forward_design(self.learner, calling, task, self.options.hidden, sizes):
                    self.calling = calling
                    return design
        return None

    def best_guess(self) -> Design:
        """Whatever else is wrong, softmax gives itself away: on a single unit it is always 1."""
        probe = probes(self.usual, self.depth, self.options.sizes)[0]
        run = self.learner.run(probe, self.usual, self.calling, forward_only=True)
        output = run.tensors.get(f"A{probe.L}", MISSING)
        is_softmax = output.size and np.allclose(output, 1) and "multiclass" in self.options.tasks
        return replace(self.usual, task="multiclass") if is_softmax else self.usual

    def with_penalty(self, design: Design, without: CheckResult) -> CheckResult:
        """Mistakes show best without the penalty, but the right formulas need it."""
        plain, self.calling = self.calling, replace(self.calling, penalty=PENALTY)
        result = self.judge(design)
        if without.findings and not (result.findings and all(finding.causes for finding in result.findings)):
            self.calling = plain
            return replace(without, findings=[with_penalty_term(f, self.judged) for f in without.findings])
        if result.crash or result.obstacle:  # a penalty may need arguments that were left at their defaults
            without.not_checked.append(f"the penalty ({result.cause})")
            return without
        return result

    def rule_out_unfairness(self, design: Design, result: CheckResult, recognised: bool) -> None:
        """Before a failure with no known cause, make sure that it is not owed to the check itself."""
        argument = activation_argument(self.learner)
        if not recognised and argument and argument.default is EMPTY:
            raise CannotCheck(f"The code needs `{argument.name}`, and check cannot tell what to pass.")
        if result.checked and not (result.first_mismatch or "").startswith(("Z", "A")):
            return  # the forward pass is right
        if not self.learner.is_adapter and stores_parameters_otherwise(self.learner, design, self.calling):
            raise CannotCheck(
                "The file's initializer does not give W1 of shape (n1, n0), b1 of shape (n1, 1), and so on."
            )
        probe = probes(design, self.depth, self.options.sizes)[0]
        if result.findings and is_random(
            lambda: self.learner.run(probe, design, self.calling, forward_only=True).tensors
        ):
            raise CannotCheck("The forward pass draws random numbers. Switch dropout off for the check.")

    def other_output(self, design: Design, result: CheckResult) -> CheckResult:
        """A linear output is a forgotten activation, if what follows it makes no sense for a regression."""
        if design.task != "regression" or self.options.task:
            return result
        usual = replace(design, task=self.usual.task, output=None)
        if design.output and not self.learner.is_adapter:
            return self.judge(usual)
        costs = [finding for finding in result.findings if finding.tensor == "J"]
        has_cost = any(part.endswith("(J)") for part in result.checked)
        if has_cost and all(finding.causes for finding in costs):
            return result
        if len(result.findings) == 1 and result.findings[0].difference != NOT_FINITE:
            return result
        return self.judge(usual)

    def other_activation(self, design: Design, result: CheckResult) -> CheckResult:
        """An unusual activation is itself the mistake, if the backward pass expects the usual one."""
        if design.hidden == self.usual.hidden:
            return result
        other = self.judge(replace(design, hidden=self.usual.hidden))
        if not 0 < len(other.findings) <= len(result.findings) or not all(f.causes for f in other.findings):
            return result
        for finding in other.findings:
            if finding.tensor.startswith("A"):
                finding.causes.append(
                    f"{design.hidden[0]} is meant, and the derivative belongs to another activation, relu"
                )
        return other

    def judge(self, design: Design) -> CheckResult:
        batch = probes(design, self.depth, self.options.sizes)
        runs = {probe: self.learner.run(probe, design, self.calling) for probe in batch}
        seen = {probe: evidence(design, probe, run) for probe, run in runs.items()}
        design = with_objective(design, seen, free=not self.options.task, is_adapter=self.learner.is_adapter)
        if design.penalty.in_cost and penalty_elsewhere(self.learner, design, seen):
            design = replace(design, penalty=replace(design.penalty, in_gradient=False))

        if self.calling.penalty:
            takers = [parameter_for("penalty", self.learner.function(role)) for role in FUNCTIONS]
            design = replace(
                design, penalty=replace(design.penalty, argument=next(p.name for p in takers if p))
            )

        self.judged = design
        tensors, diagnosis = runs[batch[0]].tensors, diagnosed(design, seen)
        remarks = notes(design, self.calling, tensors)
        is_free = self.learner.is_adapter and "J" not in tensors and not self.options.task
        scaled = is_free and diagnosis.findings() and common_factor(design, seen)
        if scaled and is_simpler(other := diagnosed(*scaled), diagnosis):
            diagnosis = other
            remarks.append(UP_TO_A_FACTOR)
        result = CheckResult(str(diagnosis.design), findings=diagnosis.findings(), notes=remarks)
        result.checked, result.not_checked = coverage(self.learner, tensors, batch[0], diagnosis)
        self.add_errors(result, runs)
        if not (result.checked or result.failed or result.obstacle):
            result.obstacle = "trace returned none of Z1, A1, …, J, dZ1, dA1, dW1, db1, …."
        return result

    def add_errors(self, result: CheckResult, runs: dict[Probe, LearnerPass]) -> None:
        for index, (probe, run) in enumerate(runs.items()):
            if not run.error:
                continue
            if obstacle := obstacle_behind(run.error, self.learner, self.why_missing):
                result.obstacle = obstacle
                return
            crash = crash_of(run.error, str(probe))
            if not (index and probe.is_corner_case):
                result.crash = crash
                # Where the shapes happen to fit, the same slip gives wrong numbers. Its line says more.
                result.findings = [f for f in result.findings if f.causes or f.network == crash.network]
                return
            result.notes.append(f"On {probe}, a case that you may not need, there is a {crash.cause}")


def is_simpler(a: MistakeSearch, b: MistakeSearch) -> bool:
    return (len(a.unexplained), len(a.theory)) < (len(b.unexplained), len(b.theory))


def with_penalty_term(finding: Finding, design: Design) -> Finding:
    kind, l = split(finding.formula.rpartition("\n")[2].partition(" = ")[0])
    term = penalty_gradient(f"W{l}", design.penalty) if kind == "dW" else ""
    return replace(finding, formula=finding.formula + term)


def is_random(forward: Callable[[], Trace]) -> bool:
    np.random.seed(0)
    first, second = forward(), forward()
    drew = np.random.random() != np.random.RandomState(0).random()  # code may seed the generator itself
    return drew or any(not np.array_equal(first[n], second.get(n, []), equal_nan=True) for n in first)


def evidence(design: Design, probe: Probe, run: LearnerPass) -> Trace:
    """What they returned. Caches are their own business, unless the output is wrong."""
    output = f"A{probe.L}"
    if run.cached and not equal(output, run.tensors[output], replay(design, probe, until=output), 10 * TIGHT):
        return run.cached | run.tensors
    return run.tensors


STAGES = {"forward": ("Z", "A"), "cost": ("J",), "backward": ("dZ", "dA", "dW", "db")}


def coverage(
    learner: Learner, tensors: Trace, probe: Probe, diagnosis: MistakeSearch
) -> tuple[list[str], list[str]]:
    """What was checked, and what was not."""
    reached, biases = diagnosis.reached(), diagnosis.design.biases
    checked, not_checked = [], []
    kinds = {kind for kind, l in map(split, tensors) if l <= probe.L}
    for stage in STAGES:
        title = PARTS[stage]
        if present := [kind for kind in STAGES[stage] if kind in kinds & reached]:
            checked.append(f"{title} ({', '.join(present)})")
        elif learner.is_adapter or learner.function(stage):
            not_checked.append(title)
        else:
            not_checked.append(f"{title} (there is no {USUAL_NAMES[stage]})")
    if kinds & set(STAGES["backward"]):
        due = [f"{kind}{l}" for l in range(1, probe.L + 1) for kind in ("dW", "db")]
        not_checked += [name for name in due if name not in tensors and (biases or name[1] == "W")]
    return checked, not_checked


def notes(design: Design, calling: Calling, tensors: Trace) -> list[str]:
    flat = [t for name, t in tensors.items() if name.startswith("db") and t.ndim == 1 and t.size > 1]
    noticed = {
        "The code has no biases.": not design.biases,
        "db has shape (n,), so b - rate * db would broadcast to (n, n). Use keepdims=True, or reshape it.": (
            flat and not calling.rows
        ),
        "The gradients include a penalty that the cost does not show.": (
            design.penalty.strength and not design.penalty.in_cost
        ),
        "The cost's penalty is not in these gradients. An unchecked function seems to add it.": (
            design.penalty.strength and not design.penalty.in_gradient
        ),
        "The code keeps examples in rows, so its tensors were transposed for comparison.": calling.rows,
        "The code keeps W as (inputs, units), so W and dW were transposed for comparison.": calling.kernels,
    }
    return [note for note, applies in noticed.items() if applies]


def penalty_elsewhere(learner: Learner, design: Design, seen: dict[Probe, Trace]) -> bool:
    """Whether the penalty that the gradients lack is added by the update, or by a second backward pass."""
    in_gradient = penalty_in("dW", design, seen) if design.penalty.strength else None
    if in_gradient is None or in_gradient.strength:
        return False
    named = [*learner.namespace.items()]
    named += [item for owner, _ in learner.classes.values() for item in vars(owner).items()]
    homes = [f for name, f in named if PENALTY_HOMES.search(name) and inspect.isfunction(f)]
    words = [word for home in homes for word in home.__code__.co_names + home.__code__.co_varnames]
    return any(meaning(word, ARGUMENTS) == "penalty" for word in words)


def obstacle_behind(
    error: BaseException, learner: Learner, why_missing: Callable[[str], str | None]
) -> str | None:
    """Why the code could not run, if that is owed to the way it was checked and not to the learner."""
    if isinstance(error, CannotCheck):
        return str(error)
    where = crash_of(error).where
    if isinstance(error, ImportError):
        return f"{where} needs a module that is missing ({error}). Install it, or put it beside the file."
    if type(error) is NameError and (reason := why_missing(error.name or "")):
        return (
            f"{where} reads the global `{error.name}`, which comes from a line that was skipped: {reason}. "
            "Define it in the file as a function or a constant, or compute it from the arguments."
        )
    owners = tuple(owner for owner, _ in learner.classes.values())
    if isinstance(error, AttributeError) and isinstance(error.obj, owners):
        return f"{where} reads self.{error.name}, which is set outside the methods that were checked."
    return None
