"""Decide whether a step's gradients are those of a loss, and whether the code reports that loss.

Nothing here knows where a step came from, or what anything in it is called.
"""

from collections.abc import Sequence

from keras_dnn.checker.causes import CatalogueReport, explain
from keras_dnn.checker.design import Options
from keras_dnn.checker.gradient_check import GradientCheck
from keras_dnn.checker.steps.step import TrainingStep
from keras_dnn.checker.verdict import CannotCheck, CheckResult, Finding


def judge(steps: Sequence[TrainingStep], options: Options, is_exact: bool) -> CheckResult:
    """Judge some steps of one network.

    Parameters
    ----------
    steps : list of TrainingStep
        The same code on networks of one or more shapes.
    options : Options
        The design that the user insists on.
    is_exact : bool
        Whether the gradients must be exactly those of the code's cost. If the code trains with them,
        one positive factor is only a part of its learning rate.
    """
    checks = (GradientCheck(step, is_exact) for step in steps)
    first = next(checks)
    check = first if first.is_doubtful else next((other for other in checks if other.is_doubtful), first)
    evidence = check.evidence()
    explanation = explain([check.step] if evidence.penalty.strength else steps, options, evidence)
    findings = combined_findings(check, explanation, options)

    parts = set()
    if explanation.is_forward_known or (check.fits and not findings):
        parts.add("forward")
    if check.cost_loss or check.follows_cost or explanation.has_compared("J"):
        parts.add("cost")
    if check.slopes.theirs or explanation.has_compared("d"):
        parts.add("backward")
    if any(finding.part == "forward" for finding in findings):
        parts = set()  # what follows a wrong forward pass means little
    design = ", in ".join(filter(None, [check.description, explanation.description]))
    return CheckResult(design, parts, findings=findings, notes=[] if findings else check.notes)


def combined_findings(check: GradientCheck, explanation: CatalogueReport, options: Options) -> list[Finding]:
    """Combine what finite differences found with what the catalogue can say of it."""
    named = [finding for finding in explanation.findings if finding.causes]
    is_insisted = bool(options.hidden or options.task)
    if knows_cause(check, explanation):
        return check.findings
    is_sound = bool(check.fits) and not check.is_doubtful
    if is_sound and not is_insisted and any(finding.part == "forward" for finding in named):
        return []  # gradients that fit show that an unusual forward pass is meant
    if named and (check.is_doubtful or explanation.is_complete):
        return explanation.findings
    if is_insisted and not explanation.is_forward_known:
        if check.step.is_update:
            raise CannotCheck(
                "The network is no plain chain of dense layers of the design that was asked for."
            )
        return explanation.findings
    if explanation.is_complete and (check.wrong or check.doubt) and not check.step.is_update:
        return []  # an exact replay outranks finite differences, which float32 or a kink can spoil
    return unnamed_findings(check, explanation)


def knows_cause(check: GradientCheck, explanation: CatalogueReport) -> bool:
    """Tell whether finite differences have found a more precise cause in a loop than the catalogue."""
    if not (check.step.is_update and any(finding.causes for finding in check.findings)):
        return False
    adds_gradient = check.climbs and not check.step.subtracts
    return adds_gradient or check.findings[0].part == "backward" or not explanation.is_complete


def unnamed_findings(check: GradientCheck, explanation: CatalogueReport) -> list[Finding]:
    """Return the faults that have no known cause. Raise CannotCheck if nothing speaks either way."""
    if check.findings:
        # The replay finds the first tensor that differs, and has the right formula for it.
        is_sharper = explanation.is_forward_known and explanation.findings and not check.findings[0].causes
        return explanation.findings if is_sharper and check.evidence().loss else check.findings
    if check.doubt:
        raise CannotCheck(check.doubt)
    if check.fits:
        return []
    if explanation.is_forward_known:  # with no loss or no gradients, the replay decides
        return explanation.findings
    raise CannotCheck("The forward pass is none that we know, and there are no gradients to confirm it.")
