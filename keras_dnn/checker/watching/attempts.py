"""Try each way into a file's training, on its own data or on guess after guess, until there is a verdict."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from keras_dnn.checker.design import Options
from keras_dnn.checker.update_rules import FORGETS, STRANDED, Rule
from keras_dnn.checker.verdict import CannotCheck, CheckResult, Crash, Finding, crash_of, located
from keras_dnn.checker.watching.crashes import is_certain
from keras_dnn.checker.watching.drivers import drivers
from keras_dnn.checker.watching.experiment import Experiment, NoLoss
from keras_dnn.checker.watching.hooks import Rewriter, Site
from keras_dnn.checker.watching.made_up import BATCHES, MANY_EXAMPLES, SINGLES, InputGuess, helper
from keras_dnn.checker.watching.observation import Observation
from keras_dnn.checker.watching.project import Entry, Project
from keras_dnn.checker.watching.reconstruction import usual_names
from keras_dnn.checker.watching.recorder import Listener, Loop, RecordedStep, Recorder, Values
from keras_dnn.checker.watching.rehearsal import Rehearsal
from keras_dnn.checker.watching.scout import Scout
from keras_dnn.checker.watching.slopes import ERRATIC
from keras_dnn.checker.workspace import Workspace

MOST_ENTRIES, MOST_GUESSES, MOST_DOUBTS = 8, 120, 3
# Any other error is often owed to a newer Python or NumPy.
SLIPS = (ValueError, IndexError, KeyError, NameError)
NO_TRAINING = "Found no loop that updates NumPy arrays, and no functions from which to make one."
FIXED_COUNT = (
    "The directions are right, but the sizes of the steps agree only for some number of examples, "
    "and the data had to be made up. Take that number from the data's shape."
)


class TooNarrow(Exception):
    """The entry has a verdict, but on a network so small that another should be tried."""


class Attempts:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        self.workspace = workspace
        self.project = Project(workspace.script)
        self.options = options
        self.rewriter = Rewriter(self.project.trains)
        self.slip: Crash | None = None  # it stands unless the learner's update is seen to run after all
        self.doubts: list[str] = []  # why loops that did train gave no verdict
        self.fallback: CheckResult | None = None  # a verdict that stands if no other guess does better
        self.has_batched = False  # whether a batch of examples has led to a doubt or a fallback
        self.stepping: list[Entry] = []  # those that got through a step
        self.imbalances: set[str] = set()  # by how much right gradients were out of step, on made-up data
        self.furthest: Rehearsal | None = None  # of the runs that ended before any step

    def result(self, own_only: bool = False) -> CheckResult:
        """With `own_only`, no entry is tried in which a driver does the update."""
        own, written = self.project.entries(), drivers(self.project)
        for entry in [*islice(own, MOST_ENTRIES), *islice(written, MOST_ENTRIES)]:
            with suppress(TooNarrow):
                if (entry.updates or not own_only) and (result := self.attempt(entry)) is not None:
                    hides_slip = self.slip and result.passed and not entry.updates
                    return CheckResult(crash=self.slip) if hides_slip else result
            if (self.doubts and not entry.calls) or (self.fallback is not None and self.fallback.failed):
                break
        if self.slip and not self.doubts and not (self.fallback is not None and self.fallback.failed):
            return CheckResult(crash=self.slip)
        if self.fallback is not None:
            return self.fallback
        if not self.doubts and (update := self.project.stranded_update()):
            place = located(update.filename, update.node.lineno)
            return CheckResult(findings=[Rule("", STRANDED).finding(**place)])
        return CheckResult(obstacle=self.doubts[0] if self.doubts else self.why_not())

    def attempt(self, entry: Entry) -> CheckResult | None:
        """Each crash suggests other sizes. They are followed up for as long as the code gets further."""
        first = InputGuess.of(self.options.sizes)
        waiting = [(replace(first, layout=layout), -1) for layout in reversed(entry.layouts)]
        most_doubts = len(self.doubts) + MOST_DOUBTS
        tried: dict[InputGuess, Rehearsal] = {}
        while waiting and len(tried) < MOST_GUESSES and len(self.doubts) < most_doubts:
            guess, best = waiting.pop()
            # One example hides what a batch has shown.
            if guess in tried or (guess.layout in SINGLES and self.has_batched):
                continue
            run, result = self.follow(entry, guess)
            tried[guess] = run
            self.has_batched |= guess.layout in BATCHES and bool(self.doubts or self.fallback is not None)
            if not result and "softmax" in map(helper, run.made_up):
                turned = self.follow(entry, replace(guess, is_turned=True))[1]  # our axis may be to blame
                result = turned if turned is not None and turned.scores["forward"] else result
            if result is not None:
                return result
            if not run.guessed:
                self.note_slip(entry, [run])
                return self.own_crash(entry, run)
            if run.progress > best:
                waiting += [(other, run.progress) for other in reversed(guess.corrected(run.sizes))]
                waiting.sort(key=lambda pair: -pair[0].m)  # many examples are slow, and so come last
        self.note_slip(entry, list(tried.values()))
        return None

    def note_slip(self, entry: Entry, runs: list[Rehearsal]) -> None:
        """If every run crashed, one of the crashes may be none of our doing."""
        if self.slip or entry in self.stepping:
            return
        for run in sorted(runs, key=lambda run: -run.progress):
            if (error := run.crash) and crash_of(error).where and entry.updates:
                is_text = error is run.bad_call or is_certain(error, self.project)
                if is_text or (run.clashed and "," not in entry.calls and self.clashes_anyway(run)):
                    self.slip = crash_of(error)
                    return

    def clashes_anyway(self, run: Rehearsal) -> bool:
        """The number of examples may be to blame: a short batch, or an `n` that we took for the features."""
        counts = {MANY_EXAMPLES, min(run.guess.n, 1000) if "n" in run.made_up else MANY_EXAMPLES}
        return all(self.rehearse(run.entry, replace(run.guess, m=m), Scout([])).clashed for m in counts)

    def follow(self, entry: Entry, guess: InputGuess) -> tuple[Rehearsal, CheckResult | None]:
        """Judge the innermost loop that holds a whole step."""
        passed_over: list[Site] = []
        while True:
            scout = Scout(passed_over)
            run = self.rehearse(entry, guess, scout)
            if not scout.loop:
                runs = filter(None, [self.furthest, run])
                self.furthest = max(runs, key=lambda run: (run.entry.updates, run.progress))
                return run, None
            try:
                return run, self.judge(entry, run, scout.loop)
            except NoLoss:
                passed_over.append(scout.loop.site)
            except CannotCheck as doubt:
                self.doubts.append(str(doubt))
                return run, None

    def rehearse(self, entry: Entry, guess: InputGuess, listener: Listener) -> Rehearsal:
        return Rehearsal(self.workspace, self.project, self.rewriter, entry, guess, listener)

    def judge(self, entry: Entry, run: Rehearsal, loop: Loop) -> CheckResult | None:
        def record(starts: list[Values], only: Collection[Site] | None = None) -> list[RecordedStep]:
            recorder = Recorder(loop, starts, only)
            self.rehearse(entry, run.guess, recorder)
            return recorder.steps

        own_steps = record([{}, {}])
        if own_steps and own_steps[0].holds_several() and loop.innermost is not loop.site:
            loop = loop._replace(site=loop.innermost)  # the update comes only every few of its turns
            own_steps = [step for step in record([{}, {}]) if any(step.descent(p).any() for p in step.before)]
        if not own_steps:
            raise CannotCheck(ERRATIC)
        if own_steps[0].reshaped():
            result = CheckResult(findings=shape_findings(own_steps[0]), notes=list(remarks(entry, run)))
            if run.guessed and is_broadcast_bias(own_steps[0]):
                self.keep(result)
            return None if run.guessed else result

        experiment = Experiment(record, own_steps)
        self.stepping.append(entry)
        dense, reading = experiment.chain(experiment.step), experiment.reading
        is_lost = not (reading.evidence and reading.objective.is_loss)
        if run.guessed and is_lost and dense and not dense.suits():
            return None
        result = Observation(experiment, self.rewriter.sites).result(own_steps, self.options, entry.updates)
        result.notes += remarks(entry, run)
        result.not_checked += self.project.other_trainings(entry)
        if not entry.updates and self.furthest and self.furthest.entry.updates and self.furthest.crash:
            result.notes.append(
                f"An attempt with its own update ended in a {crash_of(self.furthest.crash).cause}"
            )
        is_named = bool(result.findings and result.findings[0].causes)
        if not is_named and dense and 1 in dense.probe.sizes[1:-1]:  # one hidden unit hides a wrong axis
            self.keep(result)
            raise TooNarrow
        if result.passed or not run.guessed:
            return result
        if not (reading.wrong or reading.is_even or is_named):
            self.imbalances.add(result.findings[0].difference)
            if len(self.imbalances) > 1:  # it changes with the guess, so the real data may put it right
                raise CannotCheck(FIXED_COUNT)
        # A few examples make one short batch in each epoch, which can upset a factor or reset a velocity.
        is_sensitive = not reading.wrong and (not reading.is_even or FORGETS in result.findings[0].causes)
        if is_sensitive and run.guess.m < MANY_EXAMPLES and run.guess.layout in BATCHES:
            return self.follow(entry, replace(run.guess, m=MANY_EXAMPLES))[1]
        self.keep(result)  # the guess may be to blame, above all where nothing matches
        return result if reading.evidence and not run.guess.is_freakish else None

    def keep(self, result: CheckResult) -> None:
        if self.fallback is None or self.fallback.passed:
            self.fallback = result

    def own_crash(self, entry: Entry, run: Rehearsal) -> CheckResult | None:
        """A crash is the learner's only if the file has it as written, with nothing left out or made up."""
        source = self.project.main
        if entry.calls or source.is_old or source.unparsed or not isinstance(run.crash, SLIPS):
            return None
        whole = self.project.statements[: self.project.statements.index(entry.statements[-1]) + 1]
        again = self.rehearse(entry._replace(statements=whole), run.guess, Listener())
        harmless = () if isinstance(run.crash, NameError) else ImportError  # a plotting library, most likely
        if again.guessed or again.notes or not all(isinstance(error, harmless) for error in again.forgiven):
            return None
        crash = crash_of(run.crash)
        return CheckResult(crash=crash) if again.crash and crash_of(again.crash) == crash else None

    def why_not(self) -> str:
        run = self.furthest
        error = run and (run.crash or next(reversed(run.forgiven), None))
        if not (run and error):
            return NO_TRAINING
        data = ", on made-up data" if run.guessed else ""
        return (
            f"No step of training could be run{data}. The furthest attempt ended thus:\n\n{crash_of(error)}"
        )


def shape_findings(step: RecordedStep) -> list[Finding]:
    names, findings = usual_names(list(step.before)), []
    for p in step.reshaped():
        cause = f"d{names[p]} is not of the shape of {names[p]}, and is broadcast"
        difference = f"one step turns `{p.name}` from {p.shape} into {step.after[p].shape}"
        findings.append(Finding(f"d{names[p]}", [cause], difference, **p.place()))
    return findings


def is_broadcast_bias(step: RecordedStep) -> bool:
    """(n, 1) less (n,) is (n, n), whatever the data is."""
    return all(not p.is_matrix and step.after[p].shape == (step.before[p].size,) * 2 for p in step.reshaped())


def remarks(entry: Entry, run: Rehearsal) -> Iterator[str]:
    if entry.calls:
        yield f"The file's own run was not available, so the check called {entry.calls}."
    if run.guessed:
        guess = run.guess
        yield f"The data was made up, with X of shape {guess.X().shape} and Y of shape {guess.Y().shape}."
    if helpers := sorted(set(filter(helper, run.made_up))):
        yield f"The file does not define {' or '.join(helpers)}, so the usual one was supplied."
    yield from dict.fromkeys(run.notes)
