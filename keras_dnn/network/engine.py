"""Mini-batch gradient descent in Keras: feeds the compiled trainer, and keeps trainers for reuse."""

import threading
import weakref
from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_dnn.network.compiled import Trainer
from keras_dnn.network.weights import get_parameters, to_rows
from scratch_ref.batches import Examples, Plan, Stretch
from scratch_ref.notation import Array, Parameters

MAX_IDLE_TRAINERS = 8

_idle: list[tuple[object, Trainer]] = []  # least recently used first
_idle_lock = threading.RLock()


class KerasEngine:
    def __init__(self, plan: Plan, parameters: Parameters) -> None:
        self.plan = plan
        # XLA compiles once per shape. Rounded up, folds of slightly different sizes have the same one.
        self.capacity = min(plan.stretch_steps, 8 * -(-plan.epoch_steps // 8) if plan.epoch_steps > 1 else 1)
        self.pool = tf.constant(to_rows(plan.mask_pool))

        dtype = parameters["W1"].dtype.name
        compiled_in = replace(plan.settings, learning_rate=1, schedule="constant", epochs=1, patience=None)
        key = (plan.arch, compiled_in, dtype, plan.batch_size, self.capacity)
        self.trainer = borrow(key) or Trainer(plan.arch, plan.settings, dtype)
        self.trainer.restart(parameters)
        weakref.finalize(self, give_back, key, self.trainer)

    def descend(self, stretch: Stretch) -> Array:
        examples, rates, offsets = stretch
        size = self.plan.batch_size
        whole = examples.m - examples.m % size
        if self.plan.arch.batch_norm and whole < examples.m:
            # Padding would enter the batch's statistics, so here the short batch gets its own shape.
            head = Stretch(examples.part(0, whole), rates[:-1], offsets[:-1])
            tail = Stretch(examples.part(whole, size), rates[-1:], offsets[-1:])
            return np.concatenate([self.run(head, self.capacity, size), self.run(tail, 1, tail.examples.m)])
        return self.run(stretch, self.capacity, size)

    def run(self, stretch: Stretch, batches: int, size: int) -> Array:
        """Pad the stretch to `batches` of `size` with examples that have no share in the cost."""
        examples, rates, offsets = stretch
        m, weight = examples.m, weights(examples)
        share = weight / size
        if short := m % size:
            share[-short:] = weight[-short:] / short
        losses = self.trainer.descend(
            np.int32(len(rates)),
            padded(to_rows(examples.X), batches, size),
            padded(to_rows(examples.Y), batches, size),
            padded(share, batches, size),
            padded(rates.astype(share.dtype), batches),
            padded(offsets.astype(np.int32), batches),
            self.pool,
        )
        return weight * np.ravel(losses)[:m]

    def loss(self, examples: Examples) -> float:
        return float(self.trainer.mean_loss(to_rows(examples.X), to_rows(examples.Y), weights(examples)))

    def parameters(self) -> Parameters:
        return get_parameters(self.trainer.model)


def weights(examples: Examples) -> Array:
    return np.ones(examples.m, examples.X.dtype) if examples.weight is None else examples.weight


def padded(rows: Array, *shape: int) -> Array:
    """Fold the rows into `shape`, and fill what is left with zeros."""
    result = np.zeros((np.prod(shape), *rows.shape[1:]), rows.dtype)
    result[: len(rows)] = rows
    return result.reshape(*shape, *rows.shape[1:])


def borrow(key: object) -> Trainer | None:
    """A trainer holds the weights of one run, so each serves one engine at a time."""
    with _idle_lock:
        keys = [idle_key for idle_key, _ in _idle]
        return _idle.pop(keys.index(key))[1] if key in keys else None


def give_back(key: object, trainer: Trainer) -> None:
    with _idle_lock:
        _idle.append((key, trainer))
        del _idle[:-MAX_IDLE_TRAINERS]
