"""Mend everything that looks wrong, then take back each change that the model does as well without.

One fault often hides another: no learning rate helps while the data holds a NaN. So a change is judged with
the other changes in place, by two copies that differ in that change alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.diagnosis.common_loss import NEGLIGIBLE, STUCK, Yardstick, beyond_chance
from keras_dnn.diagnosis.experiments import Attempt, Habits, Laboratory, restart
from keras_dnn.diagnosis.faults import MISMATCHES, MISUSES, OBSTACLES, Fault
from keras_dnn.diagnosis.generalisation import remarks
from keras_dnn.diagnosis.learnability import dead_end, is_constant
from keras_dnn.diagnosis.results import Cause, Diagnosis
from keras_dnn.diagnosis.setups import Fix, Suspicion
from keras_dnn.diagnosis.symptoms import layer_reports
from keras_dnn.errors import InputError, Option
from keras_dnn.progress import shown

HOPELESS = 0.75  # the share of what can be learnt that a slow model still lacks after a longer training
OBVIOUS = 0.3  # a gain that needs no test of chance, which a few dozen rows would fail
BEHIND = 0.4  # the share that a trained model must lack, beside a new one, for its weights to be suspected


class Lead(NamedTuple):
    fault: Fault
    suspicion: Suspicion
    fix: Fix


def diagnose(
    model: Any,
    X: Any,
    y: Any,
    *,
    batch_size: int | None = None,
    epochs: int | None = None,
    validation_split: float = 0.0,
    on_progress: Callable[[float], object] | None = None,
) -> Diagnosis:
    """Say why a compiled Keras model does not learn y from X, by retraining copies. The model is not changed.

    Give X, y and the settings as you give them to `fit`. `on_progress` is called with the share that is done.
    """
    habits = checked(Habits(32 if batch_size is None else batch_size, epochs, validation_split))
    from keras_dnn.interop.cloning import ModelCloner, isolated

    with shown("Diagnosing", on_progress) as report, isolated():
        diagnosis = Investigation(Laboratory(ModelCloner(model), X, y, habits, report)).conclude()
        report(1.0)
    return diagnosis


def checked(habits: Habits) -> Habits:
    counts = {"batch_size": habits.batch_size, "epochs": 1 if habits.epochs is None else habits.epochs}
    for name, value in counts.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(Option(name), f" must be a whole number, 1 or more; got {value!r}.")
    share = habits.validation_split
    if not isinstance(share, Real) or not 0 <= share < 1:
        raise InputError(Option("validation_split"), f" must be at least 0 and below 1; got {share!r}.")
    return habits


class Investigation:
    def __init__(self, lab: Laboratory) -> None:
        self.lab, self.start = lab, Attempt(lab, lab.given)
        self.mismatches: list[Lead] = []
        for fault in MISMATCHES:
            if suspicion := fault.look(self.trial(self.mismatches)):
                self.mismatches.append(Lead(fault, suspicion, suspicion.fixes[0]))
        self.yardstick = lab.yardstick = Yardstick(self.trial(self.mismatches).setup)
        self.attained = np.nan  # by the user's own training, which may have been far longer than ours

    def trial(self, leads: Iterable[Lead]) -> Attempt:
        return self.start.after(*(lead.fix.change for lead in leads))

    def conclude(self) -> Diagnosis:
        as_given, trained = self.start, self.lab.cloner.steps_taken > 0
        if trained:  # repeat the user's training, for its faults may have left no trace
            self.start = as_given.after(restart)
            self.attained = as_given.standing.mean()
        suspects = self.gather()
        leads = self.narrow(suspects)
        if not leads and trained and self.yardstick.lost(self.attained, self.start.loss) > BEHIND:
            self.start = as_given  # the recipe is sound, so it is the weights or nothing
            suspects = self.gather()
            leads = self.narrow(suspects)

        repaired = self.trial(leads)
        if repaired.run is None and repaired.error:
            raise repaired.error
        causes = [self.confirm(lead, leads) for lead in leads]
        if last_resort := dead_end(repaired, self.yardstick.gain(self.attained)):
            causes.append(last_resort)
        causes += self.misuses(repaired)

        found = {cause.name for cause in causes}
        cleared = [lead for lead in suspects if lead.fault.name not in found]
        notes = [
            f"Tried, and not needed{' in a long training' * lead.suspicion.slow}: {lead.fix.line}."
            for lead in cleared
        ]
        notes += remarks(repaired, found)
        if leads and self.start is not as_given:
            notes.append("The copies started from new weights. Build the model again when you change it.")
        rows = "held-out" if repaired.setup.holds_out else "training"
        return Diagnosis(
            causes,
            notes,
            layer_reports(self.start),
            f"{self.yardstick.name} on {len(repaired.setup.held):,} {rows} rows",
            repaired.setup.steps,
            self.start.shown_loss,
            repaired.shown_loss,
            self.yardstick.guessing,
        )

    def gather(self) -> list[Lead]:
        """Go through the faults twice, since mending one can bring another's symptom to light."""
        leads, seen = list(self.mismatches), set()
        if is_constant(self.trial(leads).setup):
            return leads
        for fault in OBSTACLES * 2:
            trial = self.trial(leads)
            if trial.run is None or (fault, trial) in seen or fault.name in (l.fault.name for l in leads):
                continue
            seen.add((fault, trial))
            if max(trial.gain, self.yardstick.gain(self.attained)) > 1 - fault.harm:
                continue  # it learns so well that no change could be confirmed
            if (suspicion := fault.look(trial)) and suspicion.fixes:
                lead = Lead(fault, suspicion, self.best(trial, suspicion.fixes))
                mended = trial.after(lead.fix.change)
                harmless = mended.run and (trial.gain < STUCK or mended.gain > trial.gain - NEGLIGIBLE)
                if self.helps(lead, trial, mended) if fault.guess else harmless:
                    leads.append(lead)
        return leads

    def best(self, trial: Attempt, fixes: Sequence[Fix]) -> Fix:
        """Go on to a stronger fix while that is better, or while nothing is learnt."""
        best = fixes[0]
        for fix in fixes[1:]:
            gain = trial.after(best.change).gain
            if gain < 1 - NEGLIGIBLE and trial.after(fix.change).gain > gain + NEGLIGIBLE:
                best = fix
            elif gain > STUCK:
                break
        return best

    def narrow(self, suspects: list[Lead]) -> list[Lead]:
        """Drop the changes that are not needed, the least likely first."""
        leads, order = list(suspects), [*MISMATCHES, *OBSTACLES]
        doubtful = [lead for lead in leads if not lead.suspicion.certain]
        for lead in sorted(doubtful, key=lambda lead: -order.index(lead.fault)) * 2:
            if lead in leads and not self.helps(lead, self.trial(without(leads, lead)), self.trial(leads)):
                leads.remove(lead)
        # Two changes may need each other, and yet together do no better than none.
        certain = [lead for lead in leads if lead.suspicion.certain]
        if any(self.helps(lead, self.trial(certain), self.trial(leads)) for lead in without(leads, *certain)):
            return leads
        return certain

    def helps(self, lead: Lead, before: Attempt, after: Attempt) -> bool:
        def falls_short(loss: float) -> bool:
            return self.yardstick.lost(loss, after.loss) > lead.fault.harm

        if lead.suspicion.certain or not falls_short(before.loss):
            return falls_short(before.loss)
        paired = before.setup.held is after.setup.held and after.setup.holds_out
        modest = not after.gain - before.gain > OBVIOUS
        if paired and modest and not beyond_chance(before.row_losses, after.row_losses):
            return False
        if lead.fault in OBSTACLES and not falls_short(self.attained):
            return False
        if lead.suspicion.slow and before is self.start:  # nothing else is wrong, so it may only need time
            return self.yardstick.lost(before.patient.loss, after.loss) > HOPELESS
        return True

    def confirm(self, lead: Lead, leads: list[Lead]) -> Cause:
        """A mistake that the other changes make up for is tried alone as well."""
        cause = self.judge(lead, self.trial(without(leads, lead)), self.trial(leads))
        if not cause.confirmed and (alone := self.judge(lead, self.start, self.trial([lead]))).confirmed:
            return alone
        return cause

    def judge(self, lead: Lead, before: Attempt, after: Attempt) -> Cause:
        confirmed = self.helps(lead, before, after)
        losses = before.shown_loss, after.shown_loss
        return Cause(lead.fault.name, lead.suspicion.seen, lead.fix.line, confirmed, *losses)

    def misuses(self, repaired: Attempt) -> Iterator[Cause]:
        for fault in () if is_constant(repaired.setup) else MISUSES:
            if (suspicion := fault.look(repaired)) and suspicion.control:
                lead, before = Lead(fault, suspicion, suspicion.fixes[0]), repaired.after(suspicion.control)
                cause = self.judge(lead, before, before.after(lead.fix.change))
                if cause.confirmed or suspicion.certain:
                    yield cause


def without(leads: Sequence[Lead], *dropped: Lead) -> list[Lead]:
    return [lead for lead in leads if lead not in dropped]
