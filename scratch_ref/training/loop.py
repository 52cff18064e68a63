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
from scratch_ref.training.batches import ExampleSource, Plan, Stretch
from scratch_ref.training.settings import Settings
from scratch_ref.training.validation import blend, validate

BLOW_UP = 1000  # training has diverged once the loss is this many times what it was at the start


class Engine(Protocol):
    def descend(self, stretch: Stretch) -> Array:
        """Take the stretch's steps, and return each example's weighted loss from before its step."""

    def parameters(self) -> Parameters:
        """A copy of the current parameters."""


class DivergedError(InputError):
    """The loss or the weights blew up."""


@dataclass
class History:
    """Mean losses, without the penalty."""

    batch_loss: list[float] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_epoch: int = 0  # counted from 1: the epoch whose parameters were returned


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
    """Return the parameters of the epoch with the best validation loss, or without validation the last.

    `examples` are taken a stretch at a time, and `validation` all at once.
    `on_progress` is called often, with the share of the steps that are done.
    """
    parameters = checked_parameters(arch, parameters)
    dtype = parameters["W1"].dtype
    examples = checked_source(arch, examples, dtype)
    if validation is not None:
        validation = checked_source(arch, validation, dtype)
        validation = validation.take(np.arange(validation.m))
    plan = Plan(arch, settings, examples, seed)
    network, history, average = engine(plan, parameters), History(), parameters
    target_size = 1.0  # plus the mean of Y², since the first batch may be an easy one

    for epoch in range(1, settings.epochs + 1):
        total = 0.0
        for stretch in plan.epoch(epoch - 1):
            example_losses = network.descend(stretch)
            total += float(example_losses.sum())
            if epoch == 1:
                target_size += float(np.square(stretch.examples.Y).mean(axis=0).sum()) / examples.m
            history.batch_loss += batch_means(example_losses, plan.batch_size).tolist()
            on_progress(len(history.batch_loss) / plan.total_steps)
        history.loss.append(total / examples.m)
        at_first = abs(history.batch_loss[0])  # a Poisson loss can be negative
        if not history.loss[-1] < BLOW_UP * (at_first + target_size):
            raise diverged(epoch, settings)
        on_epoch(network)

        if validation:
            average = blend(average, network.parameters(), settings.averaging if epoch > 1 else 0)
            loss, candidate = validate(arch, average, validation, settings.calibrate)
            history.validation_loss.append(loss)
            if epoch == 1 or loss < history.validation_loss[history.kept_epoch - 1]:
                parameters, history.kept_epoch = candidate, epoch
            elif epoch - history.kept_epoch == settings.patience:
                break

    if not validation:
        parameters, history.kept_epoch = network.parameters(), settings.epochs
    if not all(np.isfinite(values).all() for values in parameters.values()):
        raise diverged(history.kept_epoch, settings)
    return parameters, history


def batch_means(values: Array, batch_size: int) -> Array:
    starts = np.arange(0, len(values), batch_size)
    return np.add.reduceat(values, starts) / np.minimum(len(values) - starts, batch_size)


def diverged(epoch: int, settings: Settings) -> DivergedError:
    return DivergedError(
        f"training diverged in epoch {epoch}: the loss blew up. "
        f"Try a learning rate well below {settings.learning_rate:g}."
    )
