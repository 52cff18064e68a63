"""Mini-batch gradient descent in Keras: pads each stretch to the shape of a compiled program.

Compiling takes as long as training a small network, so runs share a program wherever they can.
"""

import threading
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from keras_dnn.network.compiled import compile_steps
from keras_dnn.network.weights import from_vectors, to_rows, to_vectors
from keras_dnn.threads import is_large
from scratch_ref.architecture import MAX_PARAMETERS, Architecture
from scratch_ref.notation import Array, Parameters
from scratch_ref.training.batches import Plan, Stretch, stretch_steps
from scratch_ref.training.settings import Settings

UPDATE_RULE = ("optimizer", "momentum", "rho", "beta_2", "weight_decay")
WIDTH_STEP = 32  # inputs are padded to a multiple of this
XLA_STEPS, XLA_MULTIPLICATIONS = 4000, 2**36
BRIEF = 2**31  # forward passes with this many multiplications train in less time than a program is traced

compiled = lru_cache(maxsize=12)(compile_steps)  # about 10 MB each
compiling = threading.Lock()  # so that two members of one shape do not both build it


class KerasEngine:
    def __init__(self, plan: Plan, parameters: Parameters) -> None:
        self.plan, self.arch = plan, shared_architecture(plan)
        self.main = CompiledSteps(plan, self.arch, plan.batch_size)
        # Padding would enter a batch's statistics, so with batch norm the short batch gets its own program.
        short = plan.examples.m % plan.batch_size if plan.arch.batch_norm else 0
        self.tail = CompiledSteps(plan, self.arch, short) if short else self.main

        # The weights of the spare inputs start at 0, get no gradient, and so stay there.
        spare = self.arch.layer_sizes[0] - plan.arch.layer_sizes[0]
        parameters = parameters | {"W1": np.pad(parameters["W1"], ((0, 0), (0, spare)))}
        self.state = self.main.runner.state.zeros()  # which is where an optimizer's memory starts
        w, statistics, *_ = self.main.runner.state.arrays(self.state)
        w[:], statistics[:] = to_vectors(self.arch, parameters)

    def descend(self, stretch: Stretch) -> Array:
        size, steps = self.plan.batch_size, len(stretch.rates)
        last = steps if self.tail is self.main else stretch.examples.m // size
        cuts = sorted({*range(0, steps, self.main.batches), last, steps})
        losses = []
        for start, stop in pairwise(cuts):
            examples = stretch.examples.part(start * size, (stop - start) * size)
            part = Stretch(examples, stretch.rates[start:stop], stretch.mask_offsets[start:stop])
            loss, self.state = (self.main if start < last else self.tail).run(self.state, part)
            losses.append(loss)
        return np.concatenate(losses)

    def parameters(self) -> Parameters:
        parameters = from_vectors(self.arch, *self.main.runner.state.arrays(self.state)[:2])
        return parameters | {"W1": parameters["W1"][:, : self.plan.arch.layer_sizes[0]]}


def shared_architecture(plan: Plan) -> Architecture:
    """The network to compile. Masks arrive as inputs, so any rate of dropout will do for all."""
    n0, n1, *others = plan.arch.layer_sizes
    spare = -n0 % WIDTH_STEP
    added = spare * n1
    if added * plan.examples.m * plan.settings.epochs > BRIEF or added + plan.arch.size > MAX_PARAMETERS:
        spare = 0
    return replace(plan.arch, layer_sizes=(n0 + spare, n1, *others), dropout=0.5 if plan.arch.dropout else 0)


def repays_xla(plan: Plan) -> bool:
    """It takes half a second, and saves a tenth of a millisecond a step, or a third of a large step."""
    if is_large(plan.arch, plan.batch_size):
        return plan.arch.size * plan.batch_size * plan.total_steps > XLA_MULTIPLICATIONS
    return plan.total_steps > XLA_STEPS


class CompiledSteps:
    """The compiled steps for one size of batch, and the arrays in which one run hands them their inputs."""

    def __init__(self, plan: Plan, arch: Architecture, size: int) -> None:
        self.batches, self.size = stretch_steps(arch, size), size  # room that a short epoch never touches
        rule = Settings(**{name: getattr(plan.settings, name) for name in UPDATE_RULE})
        with compiling:
            self.runner = compiled(arch, rule, plan.dtype.name, self.batches, size, repays_xla(plan))
        self.row = self.runner.inputs.zeros()
        self.inputs = self.runner.inputs.arrays(self.row)
        self.inputs[-1][:] = to_rows(plan.mask_pool)[: len(self.inputs[-1])]

    def run(self, state: Array, stretch: Stretch) -> tuple[Array, Array]:
        """A short batch is filled up with examples that have no share in the cost."""
        steps, X, Y, share, rates, offsets, _ = self.inputs
        examples, m = stretch.examples, stretch.examples.m
        weight = np.ones(m, X.dtype) if examples.weight is None else examples.weight
        shares = weight / self.size
        if short := m % self.size:
            shares[-short:] = weight[-short:] / short
        for batches, columns in ((X, examples.X), (Y, examples.Y), (share, shares[None])):
            rows = batches.reshape(self.batches * self.size, -1)
            rows[:m, : len(columns)], rows[m : m + -m % self.size] = to_rows(columns), 0
        steps[()] = count = len(stretch.rates)
        rates[:count], offsets[:count] = stretch.rates, stretch.mask_offsets
        losses, state = self.runner(state, self.row)
        return weight * losses.ravel()[:m], state
