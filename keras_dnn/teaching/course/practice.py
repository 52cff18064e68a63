"""The checks of notebooks 7 and 8: optimizers, regularisation, and an honest score.

They use NumPy alone, which starts at once. Notebook 7 then compares each answer with Keras.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_dnn.teaching.course.small_network import RATE, M, normal
from keras_dnn.teaching.differences import Attempt, InOrder
from keras_dnn.teaching.exercises import require
from scratch_ref import batch_norm as reference
from scratch_ref import plain
from scratch_ref.notation import Array


def check_momentum_step(momentum_step: Any) -> Iterator[Attempt]:
    """Take one step from a velocity that is not 0."""
    w, g, before = normal(3, 2, 3)
    velocity = 0.8 * before - RATE * g
    mistakes = {
        "it averages the gradients, as some courses do, where Keras sums steps": 0.8 * before + 0.2 * g,
        "it sums gradients, as PyTorch does, where Keras sums steps": 0.8 * before + g,
        "the step is added to the velocity, which goes uphill": 0.8 * before + RATE * g,
        "w is returned first": w + velocity,
        "w moves by the old velocity": w + before,
        "the velocity is subtracted, although it points downhill already": w - velocity,
    }
    yield Attempt(
        momentum_step(w, g, before, RATE, 0.8), InOrder(velocity=velocity, w=w + velocity), mistakes
    )


def check_adam_step(adam_step: Any) -> Iterator[Attempt]:
    """Take the third step. One weight has never had a gradient, so that ε is needed."""
    w, g, old_m, root = normal(4, 2, 3) * np.arange(3)
    m = 0.9 * old_m + 0.1 * g
    v = 0.999 * root**2 + 0.001 * g**2

    def moved(m_correction: float, v_correction: float) -> Any:
        return w - RATE * m / m_correction / (np.sqrt(v / v_correction) + 1e-7)

    expected = InOrder(m=m, v=v, w=moved(1 - 0.9**3, 1 - 0.999**3))
    mistakes = {
        "w is returned first": expected["w"],
        "the corrected m is kept, and would be corrected again": m / (1 - 0.9**3),
        "the corrected v is kept, and would be corrected again": v / (1 - 0.999**3),
        "the bias correction is left out": moved(1, 1),
        "the bias correction lacks the power t": moved(0.1, 0.001),
        "t is taken to count from 0": moved(1 - 0.9**4, 1 - 0.999**4),
    }
    yield Attempt(adam_step(w, g, old_m, root**2, 3, RATE), expected, mistakes)


def check_dropout(dropout: Any) -> Iterator[Attempt]:
    """Judge by statistics, since there are many right ways to draw a mask."""
    [A] = np.exp(normal(1, 200, 300))
    random = np.random.default_rng(0)
    yield Attempt(dropout(A, 0.2, random, False), A, name="the output outside training")
    output = dropout(A, 0.2, random, True)
    require(np.shape(output) == A.shape, "the output should be one array, in the shape of A.")
    kept = output != 0
    require(
        kept.any(axis=0).all() and kept.any(axis=1).all(), "each unit needs its own draw for each example."
    )
    mistakes = {"the rate is taken as the share to keep": 0.8, "the draws are normal, and not uniform": 0.579}
    tolerance = 0.05  # six standard errors
    yield Attempt(1 - kept.mean(), 0.2, mistakes, tolerance, name="the share dropped at rate 0.2")
    mistakes = {"the kept values are not scaled up": A[kept], "they are divided by the rate": A[kept] / 0.2}
    yield Attempt(output[kept], A[kept] / 0.8, mistakes, name="what is kept")
    require((dropout(A, 0.2, random, True) != output).any(), "two calls drop the same units.")


def check_batch_norm(batch_norm: Any) -> Iterator[Attempt]:
    """Try both modes, on values so small that ε matters."""
    [Z] = 0.2 * normal(1, 3, M)
    gamma, beta, *running = np.exp(normal(4, 3, 1))
    batch = mean, variance = reference.statistics(Z)

    def output(*statistics: Any) -> Array:
        return reference.forward(Z, gamma, beta, *statistics)

    mistakes = {
        "it uses the running statistics": output(*running),
        "it uses the batch's statistics": output(*batch),
        "the variance is divided by m − 1": output(mean, variance * M / (M - 1)),
        "ε is added outside the root": output(mean, (variance**0.5 + 1e-3) ** 2, 0),
        "ε is left out": output(mean, variance, 0),
        "the batch gets the weight 0.99, and the past 0.01": reference.running_average(mean, running[0]),
    }
    updated = map(reference.running_average, running, batch)
    for training, right in ((True, [output(*batch), *updated]), (False, [output(*running), *running])):
        name = f"batch_norm with training={training}"
        expected = InOrder(zip(("the output", "running_mean", "running_variance"), right, strict=True))
        yield Attempt(batch_norm(Z, gamma, beta, *running, training), expected, mistakes, name=name)


def check_batch_norm_backward(batch_norm_backward: Any) -> Iterator[Attempt]:
    """Compare with the reference, which is under parity with Keras."""
    d_output, Z = normal(2, 3, M)
    [gamma] = normal(1, 3, 1)
    arguments = (d_output, Z, gamma, *reference.statistics(Z))
    dgamma, dbeta, dZ = reference.backward(*arguments, training=True)
    mistakes = {
        "it is a sum over the examples, and not a mean": {"dgamma": M * dgamma, "dbeta": M * dbeta},
        "the mean and variance are taken as constants": reference.backward(*arguments, training=False)[2],
        "gamma is left out": dZ / gamma,
    }
    yield Attempt(
        batch_norm_backward(d_output, Z, gamma), InOrder(dgamma=dgamma, dbeta=dbeta, dZ=dZ), mistakes
    )


def check_baseline_loss(baseline_loss: Any) -> Iterator[Attempt]:
    """Use two sets of answers with different shares of 1s."""
    training = np.array([0, 1, 0, 0, 0])
    held_out = np.array([1, 0, 0, 1, 0, 0, 1])
    mistakes = {
        "the probability comes from the held-out answers": plain.cost(held_out.mean(), held_out),
        "it is scored on the training answers": plain.cost(training.mean(), training),
    }
    yield Attempt(baseline_loss(training, held_out), plain.cost(training.mean(), held_out), mistakes)


def check_folds(folds: Any) -> None:
    """Accept any folds that are even, keep each group whole, and hold out each row once."""
    groups = np.array([7, 2, 2, 9, 7, 4, 30, 9, 9, 5, 4, 8, 2])
    pairs = [(list(training), list(held_out)) for training, held_out in folds(groups, 3)]
    rows = list(range(len(groups)))
    require(len(pairs) == 3, f"k is 3, but you give {len(pairs)} pairs.")
    for training, held_out in pairs:
        require(sorted(training + held_out) == rows, "each pair should hold every row number once.")
        shared = np.intersect1d(groups[training], groups[held_out])
        require(not shared.size, f"the groups {shared} are both trained on and held out.")
    times = np.bincount([row for _, held_out in pairs for row in held_out], minlength=len(rows))
    require((times == 1).all(), f"each row should be held out once, but the counts are {times}.")
    sizes = [len(set(groups[held_out])) for _, held_out in pairs]
    require(np.ptp(sizes) <= 1, f"the folds hold {sizes} groups, which could be more even.")


def check_standardised(standardised: Any) -> Iterator[Attempt]:
    """Use rows with missing values, and held-out rows that lie elsewhere."""
    [rows] = normal(1, 20, 3) + np.arange(20)[:, None]
    rows[[1, 15], [0, 2]] = np.nan
    training, held_out = rows[:M], rows[M:]

    def scaled(part: Array, by: Array, ddof: int = 0) -> Any:
        return np.nan_to_num((part - np.nanmean(by, axis=0)) / np.nanstd(by, axis=0, ddof=ddof))

    mistakes = {
        "the held-out rows help to set the mean and deviation, which is a leak": scaled(training, rows),
        "the held-out rows get their own mean and deviation": scaled(held_out, held_out),
        "missing values become 0 first, and so count in the mean": scaled(*[np.nan_to_num(training)] * 2),
        "the deviation has ddof=1, where scikit-learn's scaler has 0": scaled(training, training, 1),
    }
    expected = InOrder(training=scaled(training, training), held_out=scaled(held_out, training))
    yield Attempt(standardised(training, held_out), expected, mistakes)


def check_paired_difference(paired_difference: Any) -> Iterator[Attempt]:
    """Use five folds."""
    a, b = normal(2, 5)
    deviation = np.std(a - b, ddof=1)
    mistakes = {
        "the deviation lacks ddof=1": np.std(a - b) / 5**0.5,
        "it is not divided by the root of the number of folds": deviation,
        "the folds are not paired": ((a.var(ddof=1) + b.var(ddof=1)) / 5) ** 0.5,
    }
    yield Attempt(paired_difference(a, b), InOrder(mean=np.mean(a - b), error=deviation / 5**0.5), mistakes)


def check_choose(choose: Any) -> Iterator[Attempt]:
    """Offer networks that tie with the best, and smaller ones that are steadily behind it."""
    best = np.array([0.2, 0.3, 0.4, 0.5])
    scatter = np.array([0.02, -0.02, 0.02, -0.02])
    losses = {
        "large": best + 0.001 + scatter,
        "huge": best,
        "tiny": best + 0.01,
        "medium": best + 0.005 + scatter,
    }
    sizes = {"large": 300, "huge": 4000, "tiny": 8, "medium": 50}
    mistakes = {
        "it takes the lowest mean": "huge",
        "it takes a network that is behind in every fold": "tiny",
        "it takes the first that is level with the best, and not the smallest": "large",
    }
    yield Attempt(
        choose(losses, sizes), "medium", mistakes, name="the choice among tiny, medium, large and huge"
    )
    del losses["large"], losses["medium"], sizes["large"], sizes["medium"]
    yield Attempt(
        choose(losses, sizes), "huge", name="the choice, when no other network is level with the best,"
    )


NOTEBOOKS: dict[str, list[Any]] = {
    "7-optimizers-and-regularisation": [
        check_momentum_step,
        check_adam_step,
        check_dropout,
        check_batch_norm,
        check_batch_norm_backward,
    ],
    "8-a-real-table": [
        check_baseline_loss,
        check_folds,
        check_standardised,
        check_paired_difference,
        check_choose,
    ],
}
