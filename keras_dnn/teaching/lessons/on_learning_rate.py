"""One network, trained by plain SGD at rates from far too low to far too high."""

import numpy as np

from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    LessonRun,
    ahead,
    described,
    digit_network,
    listed,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Settings

RATES = (0.001, 0.01, 0.1, 0.3, 1, 3, 10)
GUESSING = np.log(10)  # the loss of giving each digit a tenth


def final_loss(runs: list[LessonRun]) -> float | None:
    """Return the mean final loss of the runs that did not diverge, or None if all did."""
    losses = [run.history.loss[-1] for run in runs if run.parameters]
    return float(np.mean(losses)) if losses else None


def run(
    lab: Lab,
    learning_rate: float | None = None,
    depth: int = 2,
    width: int = 32,
    activation: str = "relu",
    epochs: int = 15,
) -> Lesson:
    """Train at each of RATES, and also at `learning_rate` if it is given."""
    arch = digit_network(depth, width, activation)
    rates = sorted({*RATES, learning_rate or RATES[0]})
    lab.planned = len(rates) * STARTS
    sweep = lab.sweep(arch, held_out_digits(lab.seed), Settings(optimizer="sgd", epochs=epochs), rates)
    rows = {
        f"{rate:g}": {
            "training_loss": final_loss(runs),
            "held_out_accuracy": sweep.accuracy(rate),
            "blew_up": sum(run.parameters is None for run in runs),
        }
        for rate, runs in sweep.items()
    }

    def with_scores(rates: list[float]) -> str:
        return listed(f"{rate:g} ({sweep.accuracy(rate):.0%})" for rate in rates)

    best = sweep.rate
    worse = [rate for rate in rates if ahead(sweep.scores(), sweep.scores(rate))]
    findings = [f"The best rate was {best:g}, with {sweep.accuracy():.1%} right. Guessing gets 10%."]
    if not worse:
        findings.append("No rate was clearly worse, so with these settings the rate is not what decides.")
    elif level := [rate for rate in rates if rate not in (*worse, best)]:
        findings[0] += f" It has no clear lead over {with_scores(level)}."
    if low := [rate for rate in worse if rate < best]:
        findings.append(f"Too low for {epochs} epochs: {with_scores(low)}. Short steps need more of them.")
    if high := [rate for rate in worse if rate > best]:
        findings.append(f"Too high: {with_scores(high)}.")
        if finished := sum(run.parameters is not None for rate in high for run in sweep[rate]):
            findings[-1] += (
                f" Of those {STARTS * len(high)} runs, {finished} ended with a finite loss and no error: "
                "a rate that is too high need not announce itself."
            )
    curves = {f"{rate:g}": runs[0].history.loss for rate, runs in sweep.items() if runs[0].parameters}
    return Lesson(
        f"A {described(arch)} {activation} network learns digits by plain SGD for {epochs} "
        f"epochs. {FAIRNESS}",
        {"rate": rows},
        findings,
        [
            Curves(
                "Training loss, first start",
                "epoch",
                "loss",
                range(1, epochs + 1),
                curves,
                top=1.5 * GUESSING,
            ),
            Dots("Each start", "held-out accuracy", "rate", {f"{r:g}": sweep.scores(r) for r in rates}),
        ],
    )
