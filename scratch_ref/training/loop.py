"""The epoch loop: validation, early stopping and history. It drives either engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.engine import NumpyEngine
from scratch_ref.errors import InputError
from scratch_ref.inputs import checked_parameters, checked_source
from scratch_ref.notation import Array, Parameters
from scratch_ref.training.batches import BatchChunk, ExampleSource, Plan
from scratch_ref.training.settings import Settings
from scratch_ref.training.validation import moving_average, validate

# Training has diverged once the loss is this many times what it was at the start. A lower factor would
# stop runs that recover from a bad epoch.
DIVERGENCE_FACTOR = 1000


class Engine(Protocol):
    """What takes the steps of gradient descent: `NumpyEngine` or `KerasEngine`."""

    def run_steps(self, chunk: BatchChunk) -> Array:
        """Take the chunk's steps, and return each example's weighted loss from before its step."""

    def parameters(self) -> Parameters:
        """Return a copy of the current parameters."""


class DivergedError(InputError):
    """Raised by `train` when the loss or the weights blow up. The remedy is a lower learning rate.

    Examples
    --------
    >>> from scratch_ref import Examples
    >>> arch = Architecture((1, 1), task="regression")
    >>> start = {"W1": [[0.0]], "b1": [[0.0]]}
    >>> try:
    ...     train(arch, start, Examples([[1.0]], [[1.0]]), Settings(optimizer="sgd", learning_rate=100))
    ... except DivergedError as error:
    ...     print(error)
    training diverged in epoch 2: the loss blew up. Try a learning rate well below 100.
    """


@dataclass
class History:
    """The losses of a training run. Each is a mean over examples, without the L2 penalty.

    Attributes
    ----------
    batch_loss : list of float
        The training loss of each batch, from before its step.
    loss : list of float
        The training loss of each epoch.
    validation_loss : list of float
        The validation loss after each epoch. It is empty without validation examples.
    kept_epoch : int
        The epoch whose parameters were returned, counted from 1.

    Examples
    --------
    >>> history = History(validation_loss=[0.7, 0.4, 0.5], kept_epoch=2)
    >>> history.validation_loss[history.kept_epoch - 1]
    0.4
    """

    batch_loss: list[float] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_epoch: int = 0


@np.errstate(over="ignore", invalid="ignore")  # an overflow ends in one DivergedError, not many warnings
def train(
    arch: Architecture,
    parameters: Parameters,
    examples: ExampleSource,
    settings: Settings,
    *,
    validation: ExampleSource | None = None,
    seed: int | None = 0,
    engine: Callable[[Plan, Parameters], Engine] = NumpyEngine,
    on_progress: Callable[[float], object] = lambda share: None,
    on_epoch: Callable[[Engine], object] = lambda engine: None,
) -> tuple[Parameters, History]:
    """Train a network by mini-batch gradient descent, with optional early stopping.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays
        Where to start, as from `initialize`. They are not changed.
    examples : Examples or ExampleSource
        The training examples, which are taken a chunk of batches at a time.
    settings : Settings
        The optimizer, the epochs and the rest.
    validation : Examples or ExampleSource, optional
        Examples to score after each epoch. They are taken all at once.
    seed : int or None
        Seeds the order of the batches and the dropout masks.
    engine : class
        `NumpyEngine`, or `keras_dnn.network.engine.KerasEngine`.
    on_progress : function, optional
        Called often, with the share of the steps that are done.
    on_epoch : function, optional
        Called after each epoch with the engine, whose `parameters()` gives the current ones.

    Returns
    -------
    parameters : dict of arrays
        Those of the epoch with the lowest validation loss, or without validation those of the last.
    history : History

    Examples
    --------
    >>> from scratch_ref import Examples, initialize
    >>> arch = Architecture((1, 1))
    >>> examples = Examples(X=[[-1.0, 1.0]], Y=[[0, 1]])
    >>> parameters, history = train(arch, initialize(arch), examples, Settings(learning_rate=0.1))
    >>> history.loss[-1] < 0.05
    True
    """
    parameters = checked_parameters(arch, parameters)
    dtype = parameters["W1"].dtype
    examples = checked_source(arch, examples, dtype)
    if validation is not None:
        validation = checked_source(arch, validation, dtype)
        validation = validation.take(np.arange(validation.m))
    plan = Plan(arch, settings, examples, seed)
    network = engine(plan, parameters)
    history = History()
    average = parameters
    # The first batch may be an easy one, so divergence is also measured against 1 + the mean of Y².
    target_size = 1.0

    for epoch in range(1, settings.epochs + 1):
        total = 0.0
        for chunk in plan.epoch(epoch - 1):
            example_losses = network.run_steps(chunk)
            total += float(example_losses.sum())
            if epoch == 1:
                target_size += float(np.square(chunk.examples.Y).mean(axis=0).sum()) / examples.m
            history.batch_loss += batch_means(example_losses, plan.batch_size).tolist()
            on_progress(len(history.batch_loss) / plan.total_steps)
        history.loss.append(total / examples.m)
        first_loss = abs(history.batch_loss[0])  # a Poisson loss can be negative
        if not history.loss[-1] < DIVERGENCE_FACTOR * (first_loss + target_size):  # or is NaN
            raise diverged(epoch, settings)
        on_epoch(network)

        if validation:
            decay = settings.averaging if epoch > 1 else 0
            average = moving_average(average, network.parameters(), decay)
            loss, candidate = validate(arch, average, validation, settings.calibrate)
            history.validation_loss.append(loss)
            if epoch == 1 or loss < history.validation_loss[history.kept_epoch - 1]:
                parameters = candidate
                history.kept_epoch = epoch
            elif epoch - history.kept_epoch == settings.patience:
                break

    if not validation:
        parameters = network.parameters()
        history.kept_epoch = settings.epochs
    if not all(np.isfinite(values).all() for values in parameters.values()):
        raise diverged(history.kept_epoch, settings)
    return parameters, history


def batch_means(values: Array, batch_size: int) -> Array:
    """Average the values within each batch. The last may be short."""
    starts = np.arange(0, len(values), batch_size)
    sizes = np.minimum(len(values) - starts, batch_size)
    return np.add.reduceat(values, starts) / sizes


def diverged(epoch: int, settings: Settings) -> DivergedError:
    return DivergedError(
        f"training diverged in epoch {epoch}: the loss blew up. "
        f"Try a learning rate well below {settings.learning_rate:g}."
    )
