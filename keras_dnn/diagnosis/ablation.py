"""Apply a fix for every symptom, then remove each fix that the model does as well without.

One fault often hides another: no learning rate helps while the data holds a NaN. So a fix is judged with the
other fixes in place, by two experiments that differ in that fix alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_dnn.diagnosis.common_loss import NEGLIGIBLE_SKILL, STUCK_SKILL, CommonLoss, is_significant
from keras_dnn.diagnosis.experiments import CopyTrainer, TrainingExperiment
from keras_dnn.diagnosis.faults import (
    BROKEN_GRADIENT,
    FIT_FAULTS,
    OPTIMIZATION_FAULTS,
    STATIC_FAULTS,
    UNSUITABLE_LOSS,
    Fault,
)
from keras_dnn.diagnosis.generalisation import notes_on_data
from keras_dnn.diagnosis.gradients import nan_gradient
from keras_dnn.diagnosis.layer_checks import layer_reports
from keras_dnn.diagnosis.learnability import explain_failure_to_learn, targets_are_constant
from keras_dnn.diagnosis.objectives import may_mislead, notes_on_metrics
from keras_dnn.diagnosis.results import Cause, Diagnosis
from keras_dnn.diagnosis.setups import Fix, Setup, Symptom

# The effect that a fix must keep against a longer training. A lower value would call slow models broken.
MIN_EFFECT_IF_SLOW = 0.75
# A rise in skill this large needs no significance test, which a few dozen rows could seldom pass.
OBVIOUS_RISE = 0.3
# Trained weights are examined if they lag this far behind new ones. A short fit alone explains a smaller lag.
MIN_EFFECT_OF_NEW_WEIGHTS = 0.4


class Hypothesis(NamedTuple):
    """A fault whose symptom was seen, with the fix that will test it."""

    fault: Fault
    symptom: Symptom
    fix: Fix


def run_studies(trainer: CopyTrainer) -> Diagnosis:
    """Study the model on its own loss. If it then fails by the standard loss, study it on that one too.

    The second study counts only if it does far better, since the data may be to blame and not the loss.
    """
    study = AblationStudy(trainer, STATIC_FAULTS)
    diagnosis = study.run()
    fixed = study.fixed
    if study.gradient_causes or not may_mislead(fixed.setup, diagnosis) or not UNSUITABLE_LOSS.detect(fixed):
        return diagnosis

    trained = [fixed.trained_setup, fixed.longer.trained_setup]
    if trainer.cloner.steps_taken:
        trained.append(trainer.original)
    standard = AblationStudy(trainer, (*STATIC_FAULTS, UNSUITABLE_LOSS))
    losses = [TrainingExperiment(trainer, setup).initial_row_losses().mean() for setup in trained]
    r2 = max(map(standard.common_loss.skill, losses))
    if r2 > STUCK_SKILL:
        return diagnosis
    second = standard.run()
    if standard.fixed.skill < max(r2, 0) + 2 * STUCK_SKILL:
        return diagnosis
    note = f"R² is {r2:.2f} with the model's own loss, and {standard.fixed.skill:.2f} after the change."
    return replace(second, notes=[note, *second.notes])


class AblationStudy:
    """The search for the smallest set of fixes that makes the model learn."""

    def __init__(self, trainer: CopyTrainer, static_faults: Sequence[Fault]) -> None:
        self.trainer = trainer
        self.control = TrainingExperiment(trainer, trainer.original)  # the experiment without any fix
        # The validation loss that the user's own training reached, which may have been far longer than ours.
        self.users_loss = np.nan

        self.static_hypotheses: list[Hypothesis] = []
        fixed = self.control
        for fault in static_faults:
            if symptom := fault.detect(fixed):
                fix = symptom.fixes[0]
                self.static_hypotheses.append(Hypothesis(fault, symptom, fix))
                fixed = fixed.after(fix.change)
        self.common_loss = trainer.common_loss = CommonLoss(fixed.setup)
        self.fixed = fixed  # the experiment with all the fixes that are needed so far
        self.gradient_causes: list[Cause] = []  # those that no fix repairs

    def with_fixes(
        self, hypotheses: Iterable[Hypothesis], without: Hypothesis | None = None
    ) -> TrainingExperiment:
        """Return the experiment that applies the fixes of these hypotheses, optionally leaving one out."""
        experiment = self.control
        for hypothesis in hypotheses:
            if hypothesis is not without:
                experiment = experiment.after(hypothesis.fix.change)
        return experiment

    def run(self) -> Diagnosis:
        """Run the whole study, and report its causes."""
        as_given = self.control
        if self.trainer.cloner.steps_taken:  # train from the start, where the symptoms still show
            self.control = as_given.after(Setup.reinitialized)
            self.users_loss = as_given.initial_row_losses().mean()
        tried = self.propose()
        kept = self.ablate(tried)
        if not kept and self.trained_weights_lag():
            self.control = as_given  # the model and the data are sound, so examine the trained weights
            tried = self.propose()
            kept = self.ablate(tried)

        kept = self.examine_gradients(kept)
        fixed = self.fixed = self.with_fixes(kept)
        causes = self.gradient_causes + [self.confirm(hypothesis, kept) for hypothesis in kept]
        if not self.gradient_causes:
            if fixed.run is None and fixed.error:
                raise fixed.error
            if failure := explain_failure_to_learn(fixed, self.common_loss.skill(self.users_loss)):
                causes.append(failure)
            if not targets_are_constant(fixed.setup):
                causes += self.causes_in_fit(fixed)

        found = {cause.name for cause in causes}
        notes = []
        for fault, symptom, fix in tried:
            if fault.name not in found:
                outcome = "not needed in a long training" if symptom.may_be_slow else "not needed"
                if fixed.skill < STUCK_SKILL:
                    outcome = "not enough"
                notes.append(f"Tried, and {outcome}: {fix.line}.")
        notes += notes_on_data(fixed, found)
        notes += notes_on_metrics(fixed)
        if kept and self.control is not as_given:
            notes.append("The copies started from new weights. Build the model again when you change it.")

        rows = "held-out" if fixed.setup.holds_out else "training"
        return Diagnosis(
            causes,
            notes,
            layer_reports(self.control),
            measure=f"{self.common_loss.name} on {len(fixed.setup.validation_rows):,} {rows} rows",
            steps=fixed.setup.steps,
            loss=self.control.reported_loss,
            repaired_loss=fixed.reported_loss,
            guessing_loss=self.common_loss.baseline,
        )

    def examine_gradients(self, kept: list[Hypothesis]) -> list[Hypothesis]:
        """Look for a broken gradient. Add its fix to `kept` if that helps, or else record it as a cause."""
        # A lower learning rate can put off a NaN without removing its source.
        at_own_rate = self.with_fixes(
            hypothesis for hypothesis in kept if hypothesis.fault.name != "rate too high"
        )
        if cause := nan_gradient(at_own_rate):
            self.gradient_causes.append(cause)
            return kept
        fixed = self.with_fixes(kept)
        symptom = BROKEN_GRADIENT.detect(fixed)
        if not symptom or targets_are_constant(fixed.setup):
            return kept
        for fix in symptom.fixes:
            hypothesis = Hypothesis(BROKEN_GRADIENT, symptom, fix)
            if self.helps(hypothesis, fixed, fixed.after(fix.change)):
                return self.ablate([hypothesis, *kept])
        self.gradient_causes.append(
            Cause(BROKEN_GRADIENT.name, symptom.seen, symptom.advice, confirmed=False)
        )
        return kept

    def trained_weights_lag(self) -> bool:
        """Tell whether the user has trained the model, and it does far worse than a briefly trained copy."""
        if not self.trainer.cloner.steps_taken:
            return False
        return self.common_loss.effect(self.users_loss, self.control.loss) > MIN_EFFECT_OF_NEW_WEIGHTS

    def propose(self) -> list[Hypothesis]:
        """Look for each fault's symptom with the earlier fixes in place, and add its fix if harmless."""
        hypotheses = list(self.static_hypotheses)
        if targets_are_constant(self.with_fixes(hypotheses).setup):
            return hypotheses
        examined = set()
        for fault in OPTIMIZATION_FAULTS * 2:  # two passes, since one fix can bring out another's symptom
            before = self.with_fixes(hypotheses)
            already_fixed = any(fault.name == hypothesis.fault.name for hypothesis in hypotheses)
            if before.run is None or already_fixed or (fault, before) in examined:
                continue
            examined.add((fault, before))
            if max(before.skill, self.common_loss.skill(self.users_loss)) > 1 - fault.min_effect:
                continue  # it learns so well that no fix could have the effect needed
            symptom = fault.detect(before)
            if not symptom or not symptom.fixes:
                continue
            hypothesis = Hypothesis(fault, symptom, choose_fix(before, symptom.fixes))
            after = before.after(hypothesis.fix.change)
            accepted = self.helps(hypothesis, before, after) if fault.speculative else harmless(before, after)
            if accepted:
                hypotheses.append(hypothesis)
        return hypotheses

    def ablate(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """Drop the fixes that are not needed, by backward elimination. Certain mistakes always stay."""
        certain = [hypothesis for hypothesis in hypotheses if hypothesis.symptom.certain]
        doubtful = [hypothesis for hypothesis in hypotheses if not hypothesis.symptom.certain]
        # The last in the list of faults is dropped first, so that root causes remain.
        all_faults = STATIC_FAULTS + OPTIMIZATION_FAULTS
        doubtful.sort(key=lambda hypothesis: -all_faults.index(hypothesis.fault))

        kept = list(hypotheses)
        for hypothesis in doubtful * 2:  # two passes, since dropping one fix can make another needless
            if hypothesis in kept:
                ablated = self.with_fixes(kept, without=hypothesis)
                if not self.helps(hypothesis, ablated, self.with_fixes(kept)):
                    kept.remove(hypothesis)

        # Two fixes may need each other, and yet together do no better than neither.
        before = self.with_fixes(certain)
        after = self.with_fixes(kept)
        for hypothesis in kept:
            if hypothesis in doubtful and self.helps(hypothesis, before, after):
                return kept
        return certain

    def helps(self, hypothesis: Hypothesis, before: TrainingExperiment, after: TrainingExperiment) -> bool:
        """Decide whether the fix lowers the validation loss by enough, and by more than chance."""
        fault, symptom, _ = hypothesis
        effect = self.common_loss.effect
        large_enough = effect(before.loss, after.loss) > fault.min_effect
        if symptom.certain or not large_enough:
            return large_enough

        paired = before.setup.validation_rows is after.setup.validation_rows and after.setup.holds_out
        obvious = after.skill - before.skill > OBVIOUS_RISE
        if paired and not obvious and not is_significant(before.row_losses, after.row_losses):
            return False
        if fault in OPTIMIZATION_FAULTS and effect(self.users_loss, after.loss) <= fault.min_effect:
            return False  # the user's own training got there without the fix
        if symptom.may_be_slow and before is self.control:  # nothing else is wrong, so it may only need time
            return effect(before.longer.loss, after.loss) > MIN_EFFECT_IF_SLOW
        return True

    def confirm(self, hypothesis: Hypothesis, kept: list[Hypothesis]) -> Cause:
        """Test a fix with the others in place. If they make up for its absence, test it alone as well."""
        cause = self.compare(hypothesis, self.with_fixes(kept, without=hypothesis), self.with_fixes(kept))
        if cause.confirmed:
            return cause
        alone = self.compare(hypothesis, self.control, self.with_fixes([hypothesis]))
        return alone if alone.confirmed else cause

    def compare(self, hypothesis: Hypothesis, before: TrainingExperiment, after: TrainingExperiment) -> Cause:
        """Report a hypothesis as a cause, with the losses of the experiments without and with its fix."""
        fault, symptom, fix = hypothesis
        confirmed = self.helps(hypothesis, before, after)
        return Cause(fault.name, symptom.seen, fix.line, confirmed, before.reported_loss, after.reported_loss)

    def causes_in_fit(self, fixed: TrainingExperiment) -> Iterator[Cause]:
        """Test the faults in how `fit` is called, by reproducing each and then fixing it."""
        for fault in FIT_FAULTS:
            symptom = fault.detect(fixed)
            if symptom and symptom.reproduce:
                fix = symptom.fixes[0]
                before = fixed.after(symptom.reproduce)
                cause = self.compare(Hypothesis(fault, symptom, fix), before, before.after(fix.change))
                if cause.confirmed or symptom.certain:
                    yield cause


def choose_fix(experiment: TrainingExperiment, fixes: Sequence[Fix]) -> Fix:
    """Start with the mildest fix, and try stronger ones while they do better, or while nothing is learnt."""
    best = fixes[0]
    for fix in fixes[1:]:
        skill = experiment.after(best.change).skill
        can_improve = skill < 1 - NEGLIGIBLE_SKILL
        if can_improve and experiment.after(fix.change).skill > skill + NEGLIGIBLE_SKILL:
            best = fix
        elif skill > STUCK_SKILL:
            break
    return best


def harmless(before: TrainingExperiment, after: TrainingExperiment) -> bool:
    """Tell whether a fix trains without an error and loses no skill. A stuck model has none to lose."""
    if after.run is None:
        return False
    return before.skill < STUCK_SKILL or after.skill > before.skill - NEGLIGIBLE_SKILL
