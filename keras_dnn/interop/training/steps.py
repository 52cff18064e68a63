"""Compare some steps of training: the dropout rates, the loss, the gradients, the statistics and the updates.

Every step starts from the same weights on both sides, and both optimizers are given the same gradients. So a
difference shows where it arises, and none builds up.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.blame import blame
from keras_dnn.interop.inputs import given_inputs
from keras_dnn.interop.paired_run import ModelPair, PairedRun, gradient_of
from keras_dnn.interop.sides.base import Objective, Recording, Side
from keras_dnn.interop.training.findings import Findings, compare_dropout, compare_statistics, loss_cause
from keras_dnn.interop.training.trainers import make_trainer
from keras_dnn.interop.training.update_rules import UpdateInput
from keras_dnn.interop.training.updates import UpdateLog, compare_updates
from keras_dnn.interop.two_models import conclude, open_sides, pair_models, unshared_weights
from keras_dnn.parity.comparison import Comparison, as_array
from scratch_ref.checks import whole_number
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array


def compare_steps(
    a: Any, b: Any, X: Any, y: Any, for_torch: dict[str, Any], steps: int, batch_size: int, strict: bool
) -> Comparison:
    """Run the comparison. `keras_dnn.compare_training` describes the arguments."""
    whole_number("steps", steps)
    whole_number("batch_size", batch_size)
    sides = open_sides(a, b)
    trainers = {side: make_trainer(side, position, for_torch) for position, side in enumerate(sides)}
    x = given_inputs(sides[0].symbols() or sides[1].symbols(), X, {})
    is_list_of_arrays = isinstance(y, list | tuple) and all(getattr(one, "shape", ()) for one in y)
    y = map_nest(as_array, y) if isinstance(y, dict) or is_list_of_arrays else as_array(y)
    m = len(next(iter(x.values())))
    if any(targets.shape[:1] != (m,) for targets in flatten(y)):
        raise InputError(f"X and y must have equal numbers of rows, none with a missing value; X has {m}")

    def batches() -> Iterator[Any]:
        """Feed the sides each batch in turn, and yield its targets."""
        for start in range(0, steps * batch_size, batch_size):
            rows = np.arange(start, start + min(batch_size, m)) % m
            for side in sides:
                side.feed({name: values[rows] for name, values in x.items()})
            yield map_nest(itemgetter(rows), y)

    next(batches())  # the models are aligned on the first
    with ExitStack() as undo, np.errstate(all="ignore"):
        for side, trainer in trainers.items():
            undo.enter_context(side.preserving(side.variables()))
            undo.enter_context(trainer.fresh_optimizer_state())
        models = pair_models(sides)
        check = TrainingCheck(models, trainers)
        found = check.run(batches())
    unchecked = [item for trainer in trainers.values() for item in trainer.unchecked]
    unchecked += [*unshared_weights(models), *check.second_biases()]
    return conclude(models, found.rows, found.cause, strict, unchecked, found.notes)


class TrainingCheck:
    """Runs two aligned models through the steps of training, and compares each step."""

    def __init__(self, models: ModelPair, trainers: dict[Side, Any]) -> None:
        self.models = models
        self.trainers = trainers
        self.logs = {side: UpdateLog(side.label) for side in models.sides}
        shared = models.weights.shared
        self.weights = {name: pair for name, pair in shared.items() if not name.startswith("moving_")}

    def run(self, batches: Iterator[Any]) -> Findings:
        """Compare the steps, up to the first that differs before its update."""
        found, output_cause = self._check_inference()
        for t, y in enumerate(batches, start=1):
            if found.failed:
                return found
            run, penalised = self._run_loss(y)
            if t == 1:
                found.add(compare_dropout(run))
            for part in self._check_pass(run, y, output_cause):
                if not found.failed:
                    found.add(part, f" in step {t}")
            self._update(run, y, penalised)
        if not found.failed:
            found.add(compare_updates(*self.logs.values()))
        return found

    def _check_inference(self) -> tuple[Findings, str | None]:
        """Compare the forward pass. A difference that only the last activations make is returned apart.

        That is no fault yet, since Keras often ends in a softmax that PyTorch leaves to its loss.
        """
        models = self.models
        rows, cause = blame(models)
        agreeing = [pair for pair, row in rows.items() if row.passed]
        for pair in rows.keys() - agreeing:
            leads, follows = models.segments(pair)
            unmatched = [step for step in leads if step.key not in {one.lead for one in agreeing}]
            unmatched += [step for step in follows if step.key not in {one.follow for one in agreeing}]
            if pair not in models.output_pairs or any(step.groups for step in unmatched):
                return Findings(list(rows.values()), cause), None
        models.pairs = [pair for pair in models.pairs if pair in agreeing or pair not in rows]
        return Findings([rows[pair] for pair in agreeing]), cause

    def _check_pass(self, run: PairedRun, y: Any, output_cause: str | None) -> Iterator[Findings]:
        """Compare the parts of one pass in training, in their order."""
        yield Findings([row for row in run.rows.values() if not row.passed])
        J = run.scalar_row("J")
        yield Findings([J], None if J.passed else loss_cause(run, self.trainers, y) or output_cause)
        yield Findings(self.models.gradient_rows(run, "d"))
        yield compare_statistics(run)

    def _objective(self, y: Any, penalised: bool) -> Objective:
        """Make the loss on one batch. With any penalties added to J, the loss alone is kept beside it."""

        def cost(side: Any, outputs: Any) -> dict[str, Any]:
            loss = self.trainers[side].loss(outputs, y)
            penalties = self.trainers[side].penalties() if penalised else []
            if not penalties:
                return {"J": loss}
            return {"J": side.total([loss, *penalties]), "loss": loss}

        return cost

    def _run_loss(self, y: Any) -> tuple[PairedRun, bool]:
        """Run the loss, and tell if it includes the penalties.

        Penalties that differ are left to the update, where an optimizer's weight decay may make up for them.
        """
        run = PairedRun(self.models, self._objective(y, penalised=True), training=True)
        if "loss" not in run.lead.scalars | run.follow.scalars:
            return run, True
        if all(row.passed for row in [run.scalar_row("J"), *self.models.gradient_rows(run, "d")]):
            return run, True
        return PairedRun(self.models, self._objective(y, penalised=False), training=True), False

    def _penalty_gradients(self, recording: Recording, y: Any) -> dict[int, Array]:
        """Return what the penalties add to each variable's gradient."""

        def penalty(side: Any, outputs: Any) -> dict[str, Any]:
            return {"J": side.total(self.trainers[side].penalties())}

        side = recording.side
        if "loss" not in side.record(self._objective(y, penalised=True), training=True).scalars:
            return {}
        return side.record(penalty, training=True).gradients

    def _update(self, run: PairedRun, y: Any, penalised: bool) -> None:
        """Step both optimizers on the leader's gradients, log that, and give both the leader's update."""
        given = {name: gradient_of(lead, run.lead).astype(float) for name, (lead, _) in self.weights.items()}
        for position, recording in enumerate((run.lead, run.follow)):
            side = recording.side
            weights = {name: pair[position] for name, pair in self.weights.items()}
            before = {name: weight.read().astype(float) for name, weight in weights.items()}
            penalties = {} if penalised else self._penalty_gradients(recording, y)
            gradients = dict(recording.gradients)
            for name, weight in weights.items():
                if (key := id(weight.variable)) in gradients:
                    gradients[key] = weight.place(given[name], gradients[key])
            gradients = {key: g + penalties.get(key, 0) for key, g in gradients.items()}
            with side.preserving(side.variables()):
                settings = self.trainers[side].step(gradients)
                after = {name: weight.read() for name, weight in weights.items()}

            inputs = {}
            for name, weight in weights.items():
                key = id(weight.variable)
                if own := settings.get(key):
                    l2 = l2_factor(before[name], weight.arrange(penalties[key])) if key in penalties else 0
                    inputs[name] = UpdateInput(before[name], given[name], replace(own, l2=own.l2 + l2))
            self.logs[side].append(inputs, {name: after[name] for name in inputs})
            if recording is run.lead:
                changes = {name: after[name] - before[name] for name in weights}
            for name, weight in weights.items():
                weight.write(before[name] + changes[name])

    def second_biases(self) -> Iterator[str]:
        """Name each recurrent layer that trains a bias which the other side lacks."""
        paired = {id(weight.variable) for pair in self.weights.values() for weight in pair}
        for step in [*self.models.lead.steps.values(), *self.models.follow.steps.values()]:
            for group in step.groups:
                variable = getattr(group.weights.get("recurrent_bias"), "variable", None)
                if getattr(variable, "requires_grad", False) and id(variable) not in paired:
                    yield f"bias_hh of {step.name!r}, which Keras lacks and which doubles the bias' steps"


def l2_factor(weight: Array, penalty_gradient: Array) -> float:
    """Find the multiple of a weight that comes nearest to the gradient of its penalty."""
    return float(f"{np.sum(penalty_gradient * weight) / (np.sum(weight**2) or 1):.5g}")
