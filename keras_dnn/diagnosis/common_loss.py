"""One loss by which to compare copies, even those that train on another loss or on scaled targets."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from keras_dnn.diagnosis.setups import Head, Setup, Values, incomplete

CROSS_ENTROPIES = ("binary", "categorical", "sparse")
SQUASHING = ("sigmoid", "softmax")
NEGLIGIBLE, STUCK = 0.03, 0.1  # gains: shares of the way from guessing to perfection


class Yardstick:
    """The loss and the targets of a setup whose outputs, losses and labels fit each other.

    `guessing` is the loss of the best constant answer, and `span` how far a perfect answer lies below that.
    """

    def __init__(self, setup: Setup) -> None:
        self.heads, self.held = setup.heads, setup.held
        known = np.union1d(setup.train[:5000], setup.held)
        known = known[~incomplete(head.y[known] for head in self.heads)]
        guesses = [
            min((self.of_head(head, self.held, guess) for guess in constants(head, known)), key=np.mean)
            for head in self.heads
        ]
        self.guesses: Values = np.sum(guesses, axis=0)
        self.guessing = float(self.guesses.mean())
        perfect = sum(
            self.of_head(head, self.held, head.y[self.held]).mean()
            for head in self.heads
            if head.loss.family != "sparse"
        )
        self.span = float(self.guessing - perfect if perfect < self.guessing else abs(self.guessing)) or 1.0

    @property
    def name(self) -> str:
        return " + ".join(head.loss.name for head in self.heads)

    def of_rows(self, setup: Setup, outputs: Sequence[Values], rows: Values) -> Values:
        parts = [
            self.of_head(ours, rows, answers(setup, theirs, output))
            for ours, theirs, output in zip(self.heads, setup.heads, outputs, strict=True)
        ]
        return np.asarray(np.sum(parts, axis=0))

    def of_head(self, head: Head, rows: Values, answers: Values) -> Any:
        answers = answers.reshape(len(answers), -1)
        if answers.shape[1] == prod(head.shape):
            answers = answers.reshape(-1, *head.shape)
        else:  # an output of the wrong size says no more than its mean does
            answers = answers.mean(axis=1).reshape(-1, *[1] * len(head.shape))
        if head.loss.family in CROSS_ENTROPIES:
            answers = answers.clip(1e-7, 1)
        answers = np.broadcast_to(answers, (len(rows), *head.shape))
        y = head.y[rows]
        if y[0].size == prod(head.shape):
            y = y.reshape(answers.shape)
        return head.weight * head.loss.of_rows(y, answers)

    def gain(self, loss: float) -> float:
        """How much of the way from guessing to perfection this loss has come."""
        return (self.guessing - loss) / self.span if np.isfinite(loss) else -np.inf

    def lost(self, without: float, with_change: float) -> float:
        """The share of what can be learnt that is missing without the change."""
        drop = self.gain(with_change) - self.gain(without)
        return drop / max(self.gain(with_change), 0.15) if np.isfinite(with_change) else -np.inf


def answers(setup: Setup, head: Head, output: Values) -> Any:
    """Probabilities, or values in the targets' own units."""
    if head.loss.from_logits and setup.activation(head) not in SQUASHING:
        return expit(output) if head.loss.family == "binary" else softmax(output, axis=-1)
    if head.loss.family in ("categorical", "sparse") and setup.activation(head) == "sigmoid":
        return softmax(logit(output.clip(1e-12, 1 - 1e-7)), axis=-1)  # as Keras' loss takes it
    return output * head.scale + head.mean


def constants(head: Head, rows: Values) -> list[Values]:
    y = head.y[rows]
    if head.loss.family == "sparse":
        counts = np.bincount(y.astype(int).ravel().clip(0), minlength=head.shape[-1])[: head.shape[-1]]
        return [np.broadcast_to(counts / counts.sum(), (1, *head.shape))]
    mean = y.mean(axis=0, keepdims=True)
    return [mean] if head.loss.family in CROSS_ENTROPIES else [mean, np.median(y, axis=0, keepdims=True)]


def beyond_chance(worse: Values, better: Values) -> bool:
    """Whether the rows' losses differ by two standard errors. Ranks keep a few huge ones from hiding it."""
    if not np.isfinite(worse).all():
        return True
    drops = worse - better
    tamed = np.sign(drops) * (np.abs(drops).argsort().argsort() + 1)
    return any(d.mean() > 2 * d.std() / np.sqrt(len(d)) for d in (drops, tamed))
