"""One network, trained by plain SGD at rates from far too low to far too high."""

import numpy as np

from keras_dnn.tables.names import listed
from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    Sweep,
    accuracy_plot,
    ahead,
    described,
    digit_network,
    loss_plot,
)
from keras_dnn.teaching.lessons.results import Lesson, Table
from scratch_ref import Settings

RATES = (0.001, 0.01, 0.1, 0.3, 1, 3, 10)
CHANCE_LOSS = np.log(10)  # the loss of giving each digit a tenth


def rate_findings(sweep: Sweep, epochs: int) -> list[str]:
    """Name the best rate, and sort the others into too low, too high and not clearly worse."""

    def with_scores(rates: list[float]) -> str:
        """List these rates, each with its accuracy."""
        return listed(f"{rate:g} ({sweep.accuracy(rate):.0%})" for rate in rates)

    best = sweep.rate
    worse = [rate for rate in sweep if ahead(sweep.scores(), sweep.scores(rate))]
    findings = [f"The best rate was {best:g}, with {sweep.accuracy():.1%} right. Guessing gets 10%."]
    if not worse:
        findings.append("No rate was clearly worse, so with these settings the rate is not what decides.")
    elif level := [rate for rate in sweep if rate not in (*worse, best)]:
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
    return findings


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
    lab.plan(len(rates))
    sweep = lab.sweep(arch, held_out_digits(lab.seed), Settings(optimizer="sgd", epochs=epochs), rates)

    rows: Table = {}
    curves = {}
    scores = {}
    for rate, runs in sweep.items():
        name = f"{rate:g}"
        final_losses = [run.history.loss[-1] for run in runs if run.parameters]
        rows[name] = {
            "training_loss": np.mean(final_losses) if final_losses else None,
            "held_out_accuracy": sweep.accuracy(rate),
            "blew_up": STARTS - len(final_losses),
        }
        scores[name] = sweep.scores(rate)
        if runs[0].parameters:
            curves[name] = runs[0].history.loss
    return Lesson(
        f"A {described(arch)} {activation} network learns digits by plain SGD for {epochs} "
        f"epochs. {FAIRNESS}",
        {"rate": rows},
        rate_findings(sweep, epochs),
        [
            loss_plot("Training loss, first start", epochs, curves, top=1.5 * CHANCE_LOSS),
            accuracy_plot("Each start", scores, "rate"),
        ],
    )
