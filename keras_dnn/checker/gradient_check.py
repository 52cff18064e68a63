"""Compare a step's gradients with finite differences, to find the loss that they descend."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from keras_dnn.checker.causes import GradientEvidence
from keras_dnn.checker.design import Penalty
from keras_dnn.checker.search import LOOSE, ratio
from keras_dnn.checker.slopes import (
    BINARY,
    CATEGORICAL,
    OUTPUT,
    SQUARED,
    Fit,
    Loss,
    Slopes,
    StandardLoss,
    have_same_factor,
)
from keras_dnn.checker.steps.step import CostCandidate, TrainingStep
from keras_dnn.checker.update_rules import CLIMBS, DESCENT, STILL
from keras_dnn.checker.verdict import Finding

NO_LOSS = (
    "The steps follow neither a loss that the code computes nor a standard one.\n"
    "Compute the loss that you mean in each turn of the loop, before the update."
)


class GradientCheck:
    """The comparison of one step with finite differences.

    Attributes
    ----------
    loss : StandardLoss, CostCandidate or None
        The loss that most gradients fit.
    fits : dict
        The fit of each gradient that has one. The other parameters are `wrong`.
    cost, cost_loss, cost_fits
        The number that the code reports, the standard loss of which it is a multiple, and that fit.
    findings : list of Finding
        The faults, mostly with no cause yet.
    doubt : str
        Why there can be no verdict, unless the catalogue of mistakes explains the step.
    """

    def __init__(self, step: TrainingStep, is_exact: bool) -> None:
        self.step = step
        self.is_exact = is_exact
        self.slopes = slopes = Slopes(step)
        self.notes: list[str] = []
        self.doubt = ""
        standards = [loss for loss in slopes.of if isinstance(loss, StandardLoss)]
        self.outputs = [loss for loss in standards if loss.name == OUTPUT]
        self.standards = [loss for loss in standards if loss.name != OUTPUT]
        self.numbers = [
            loss for loss in slopes.of if isinstance(loss, CostCandidate) and not self.is_output(loss)
        ]
        self.cost, self.cost_loss, self.cost_fits = self.find_cost()

        candidates: list[Loss] = [*self.standards, *reversed(self.numbers)]
        candidates.sort(key=lambda loss: loss != self.cost_loss)  # in a tie, the first wins
        self.loss = max(candidates, key=lambda loss: len(slopes.gradient_fits(loss)), default=None)
        self.fits = slopes.gradient_fits(self.loss) if self.loss else {}
        without_effect = [name for name in slopes.names if slopes.of and not self.has_effect(name)]
        self.unused = [name for name in without_effect if not self.has_zero_gradient(name)]
        self.wrong = [
            name for name in slopes.theirs if slopes.of and name not in [*self.fits, *without_effect]
        ]
        self.all_fit = bool(self.fits) and not self.wrong
        self.findings = list(self.find_faults())

    def has_zero_gradient(self, name: str) -> bool:
        """Tell whether the code gives a parameter no gradient, as it should a bias before batch norm."""
        sizes = {key: np.nanmax(np.abs(theirs), initial=0) for key, theirs in self.slopes.theirs.items()}
        return name in sizes and bool(sizes[name] < 1e-9 * max(sizes.values()))

    def is_output(self, number: CostCandidate) -> bool:
        """Tell whether a number merely follows the output, as the error `y - a` does."""
        return not number.is_cost and any(self.slopes.loss_fits(number, output) for output in self.outputs)

    def has_effect(self, name: str) -> bool:
        """Tell whether a parameter changes any loss or output."""
        return any(np.any(np.abs(slopes[name]) > 0) for slopes in self.slopes.of.values())

    def find_cost(self) -> tuple[CostCandidate | None, StandardLoss | None, dict[str, Fit]]:
        """Find the last number that is a multiple of a standard loss, or else is meant as a cost."""
        meant = [number for number in self.numbers if number.is_cost]
        for number in reversed(meant or self.numbers):
            for loss in self.standards:
                if fits := self.slopes.loss_fits(number, loss):
                    return number, loss, fits
        return next(reversed(meant), None), None, {}

    @property
    def is_doubtful(self) -> bool:
        return bool(self.findings or self.doubt)

    @property
    def follows_cost(self) -> bool:
        """Whether the gradients are those of one of the code's own numbers, which is no standard loss."""
        return isinstance(self.loss, CostCandidate) and self.all_fit

    @property
    def climbs(self) -> bool:
        """Whether every gradient points the wrong way. A number of the code's may be one to raise."""
        is_signed = isinstance(self.loss, StandardLoss) or not self.step.is_update or self.step.subtracts
        return is_signed and self.all_fit and all(fit.factor < 0 for fit in self.fits.values())

    @property
    def description(self) -> str:
        if not self.fits:
            return ""
        if isinstance(self.loss, StandardLoss):
            return f"finite differences of the {self.loss.name}"
        return "finite differences of your own cost"

    def evidence(self) -> GradientEvidence:
        """Sum up what the search for a cause should know."""
        loss = self.loss if self.fits and isinstance(self.loss, StandardLoss) else self.cost_loss
        if self.cost_loss and loss and (loss.name == SQUARED or (self.is_exact and loss.name != CATEGORICAL)):
            loss = self.cost_loss
        has_cost_fault = any(finding.tensor == "J" for finding in self.findings)
        is_cost_settled = self.cost_loss and self.slopes.theirs and not has_cost_fault
        is_exact = self.is_exact and self.cost is not None and (self.is_doubtful or not self.fits)
        cost = None if self.cost is None or (is_cost_settled and not is_exact) else self.cost
        return GradientEvidence(
            loss.name if loss else "",
            self.penalty(),
            [outcome.numbers.get(cost, np.nan) for outcome in self.slopes.outcomes] if cost else [],
            is_exact=bool(is_exact),
            is_measured=not self.step.is_update,
        )

    def penalty(self) -> Penalty:
        """Return the penalty that the cost shows, or else the gradients, on the summed loss."""
        for fits in (self.cost_fits, self.fits):
            decayed = {name: fit for name, fit in fits.items() if fit.decay}
            last = [name for name in self.slopes.names if name.startswith("W")][-1:]
            if last and (fit := decayed.get(last[0])):
                on_biases = any(name.startswith("b") for name in decayed)
                strength = abs(fit.decay / fit.factor) / fit.power
                return Penalty(strength, fit.power, on_biases=on_biases, in_cost=fits is self.cost_fits)
        return Penalty()

    # The faults.

    def find_faults(self) -> Iterator[Finding]:
        """Yield the faults of the first kind that there is. Each kind makes those after it meaningless."""
        if self.unused:
            name = self.unused[0]
            tensor = f"Z{name[1:]}" if name[1:].isdigit() else "forward"
            yield Finding(tensor, [], f"{name} has no effect on the loss")
        elif self.wrong:
            yield from self.wrong_gradient()
        elif self.climbs:
            causes = [CLIMBS] if self.step.is_update else []
            yield self.finding(
                next(iter(self.fits)), "every gradient has the opposite sign", causes, is_update=True
            )
        else:
            yield from self.uneven_factors()
            yield from self.wrong_penalty()
            yield from self.wrong_cost()

    def finding(self, name: str, difference: str, causes: list[str], is_update: bool = False) -> Finding:
        """Describe a fault in a parameter's gradient, or in its update."""
        if is_update and self.step.is_update:
            return Finding("update", causes, difference, DESCENT).at(self.step.place_of(name))
        gradient = self.slopes.outcomes[0].gradients[name]
        tensor = f"d{name}" if name[1:].isdigit() else "backward"
        return Finding(tensor, causes, difference).at(self.step.place_of(name, gradient))

    def wrong_gradient(self) -> Iterator[Finding]:
        """Report the gradients that fit no loss, unless the code may descend one that we cannot see."""
        still = [name for name in self.wrong if not self.slopes.theirs[name].any()]
        has_evidence = self.cost is not None or (self.fits and isinstance(self.loss, StandardLoss))
        if still and self.step.is_update:
            yield self.finding(
                still[0], f"{still[0]} affects the loss, and stays as it is", [STILL], is_update=True
            )
        elif has_evidence or (self.standards and self.step.is_plain):
            name = max(reversed(self.wrong), key=lambda name: name.startswith("W"))
            loss = self.description.removeprefix("finite differences of ") or "any loss"
            yield self.finding(
                name, f"the steps of {', '.join(self.wrong[:6])} are not the gradient of {loss}", []
            )
        else:
            self.doubt = NO_LOSS

    def uneven_factors(self) -> Iterator[Finding]:
        """Report a gradient whose size is out of step with the others, unless the learning rates differ."""
        fits = {name: fit for name, fit in self.fits.items() if name not in self.step.reworked}
        if len(fits) < len(self.fits):  # those that an optimiser reworks have no rate in them
            fits = {
                name: self.fits[name] for name in self.step.reworked if self.step.points[0][name].size > 1
            }
        if have_same_factor(fits):
            return
        largest = max(fits, key=lambda name: self.step.points[0][name].size)
        times = {name: fit.factor / fits[largest].factor for name, fit in fits.items()}
        name = max(times, key=lambda name: abs(times[name] - 1))
        difference = f"for its gradient, {name} moves {times[name]:.4g} times as far as {largest}"
        rates = self.step.rates
        is_same_sign = min(times.values()) > 0
        if is_same_sign and self.step.is_update and not rates.keys() >= fits.keys():
            self.doubt = f"The directions are right, but {difference}. Is that meant, or a slip?"
        elif (
            is_same_sign
            and rates
            and have_same_factor({n: Fit(f.factor / abs(rates[n])) for n, f in fits.items()})
        ):
            self.notes.append(f"The gradients are right, but the rates differ: {difference}.")
        else:
            yield self.finding(name, difference, [])

    def wrong_penalty(self) -> Iterator[Finding]:
        """Report weight decay that differs from the cost's. Decay that the cost does not show is a choice."""
        for name, fit in self.fits.items():
            reported = self.cost if self.cost and self.loss == self.cost_loss else self.loss
            if reported and ratio(self.slopes.theirs[name], self.slopes.of[reported][name], LOOSE):
                continue
            in_gradient = fit.decay / fit.factor
            cost_fit = self.cost_fits.get(name, Fit(1.0)) if self.loss == self.cost_loss else Fit(1.0)
            in_cost = cost_fit.decay / cost_fit.factor
            if in_cost and not in_gradient:
                cause = "the L2 term is in the cost but not in the gradient"
            elif in_cost and abs(in_gradient / in_cost - 1) > 0.05:
                cause = (
                    f"the L2 term in the gradient is {in_gradient / in_cost:.3g} times what the cost implies"
                )
            elif in_gradient < 0:
                cause = "the L2 term in the gradient has a flipped sign"
            else:
                if in_gradient and not in_cost:
                    self.notes.append("The gradients include a penalty that the cost does not show.")
                continue
            finding = self.finding(name, "", [cause])
            yield replace(finding, formula="dW = dW + 2 * c * W  # for c * np.sum(W ** 2) in the cost")
            return

    def wrong_cost(self) -> Iterator[Finding]:
        """Report a cost that is not the loss which the gradients belong to."""
        if self.cost is None or not self.standards:
            return
        if self.follows_cost:
            yield from self.wrong_factor(next(iter(self.fits.values())).factor)
            return
        if self.cost_loss is None:
            yield Finding("J", [], "it is no standard loss, and not the one that is descended").at(
                self.cost.place
            )
            return
        cost_factor = next(iter(self.cost_fits.values())).factor
        if cost_factor < 0 and self.cost.is_cost and self.step.subtracts and not self.cost.is_total:
            yield Finding("J", ["the cost has a flipped sign"]).at(self.cost.place)
        elif self.fits and isinstance(self.loss, StandardLoss) and self.loss.name != self.cost_loss.name:
            yield from self.other_loss(self.loss.name, self.cost_loss.name)
        elif self.fits:
            yield from self.wrong_factor(next(iter(self.fits.values())).factor / cost_factor)

    def other_loss(self, descended: str, reported: str) -> Iterator[Finding]:
        """Report or note that the code descends one standard loss and reports another."""
        difference = f"the steps descend the {descended}, and the cost is the {reported}"
        if self.is_exact or (descended == SQUARED and self.cost and self.cost.is_cost):
            yield self.finding(list(self.fits)[-1], difference, [])
        elif (descended, reported) == (BINARY, SQUARED):
            self.doubt = (
                f"The gradients are sound, but {difference}.\n"
                "Either the output's derivative is left out, or that cost is only for show."
            )
        else:
            self.notes.append(f"The cost was not checked: {difference}.")
            self.cost_loss = None

    def wrong_factor(self, factor: float) -> Iterator[Finding]:
        """Note or report a factor between the gradients and the cost's, apart from the learning rate."""
        name = next(iter(self.fits))
        if self.step.is_update:
            factor /= 1 if name in self.step.reworked else abs(self.step.rates.get(name, factor))
        if abs(abs(factor) - 1) > 10 * LOOSE:
            difference = f"the gradients are {abs(factor):.4g} times those of the cost"
            if self.is_exact:
                yield self.finding(list(self.fits)[-1], difference, [])
            self.notes.append(f"{difference.capitalize()}. That only scales the learning rate.")
