"""Work out, by trying, how the learner's functions want to be called and which network they mean.

A free choice must not be called a mistake.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from inspect import Parameter, isfunction
from itertools import product

import numpy as np

from keras_dnn.checker.design import (
    SLOPES,
    Design,
    LossChoice,
    Options,
    Penalty,
    Probe,
    draw,
    sizes_at,
    squared_error,
)
from keras_dnn.checker.learner import Calling, Learner, LearnerPass, values_for
from keras_dnn.checker.mistakes import SOFTMAX_MISTAKES
from keras_dnn.checker.replay import Suspect, replay
from keras_dnn.checker.suspects import LOOSE, TIGHT, equal, fit, ratio
from keras_dnn.checker.verdict import ACCIDENTS
from keras_dnn.checker.vocabulary import EMPTY, FUNCTIONS, INITIALIZER, call, parameter_for
from scratch_ref.activations import ACTIVATIONS
from scratch_ref.notation import Trace, split

SPELLINGS = [("W", "b"), ("w", "b"), ("W", "B"), ("w", "B"), ("W_", "b_"), ("w_", "b_")]
DEEPEST_FIXED = 8


class Trials:
    def __init__(self, learner: Learner, design: Design, sizes: tuple[int, ...] | None) -> None:
        self.learner, self.design, self.sizes = learner, design, sizes

    def run(self, calling: Calling, depth: int, *, forward_only: bool = True) -> LearnerPass:
        probe = draw(self.design, self.sizes or sizes_at(depth, self.design.task), 7)
        return self.learner.run(probe, self.design, calling, forward_only=forward_only)

    def reaches_the_output(self, calling: Calling, depth: int) -> bool:
        run, sizes = self.run(calling, depth), self.sizes or sizes_at(depth, self.design.task)
        L = len(sizes) - 1
        if f"A{L}" in run.tensors:
            return not run.error and run.tensors[f"A{L}"].size == sizes[-1] * 7
        return not run.error and any(split(name)[1] == L for name in run.tensors)

    def spelling(self, calling: Calling) -> Calling:
        def trouble(option: Calling) -> tuple[bool, bool]:
            error = self.run(option, DEEPEST_FIXED).error
            return not self.reaches_the_output(option, 3), isinstance(error, KeyError) and "1'" in str(error)

        if self.reaches_the_output(calling, 3):
            return calling
        return min((replace(calling, keys=keys) for keys in SPELLINGS), key=trouble)

    def layout(self, calling: Calling, depth: int) -> Calling:
        """Another layout is believed only if the backward pass runs in it too.

        A forward pass alone proves nothing: `np.dot(A, W)` is also a slip.
        """
        if self.run(calling, depth).error:
            for rows, kernels in ((True, True), (False, True), (True, False)):
                option = replace(calling, rows=rows, kernels=kernels)
                run = self.run(option, depth, forward_only=False)
                if not run.error and "dW1" in run.tensors:
                    return option
        return calling

    def fixed_depth(self, calling: Calling) -> int | None:
        """The one depth of code that asks for layers beyond a shallower network, and fails on a deeper."""
        for depth in range(1, DEEPEST_FIXED + 1):
            if not self.asks_for_more(self.run(calling, depth).error):
                break
        else:
            return None
        if self.reaches_the_output(calling, depth + 1):
            return None
        return depth if depth > 1 or "dW1" in self.run(calling, 2).tensors else None

    def asks_for_more(self, error: BaseException | None) -> bool:
        if isinstance(error, KeyError):
            return bool(re.fullmatch(r"'[wb]_?[2-9]'", str(error), re.IGNORECASE))
        return self.learner.is_adapter and (
            isinstance(error, IndexError) or "not enough values" in str(error)
        )


def stores_parameters_otherwise(learner: Learner, design: Design, calling: Calling) -> bool:
    """Whether their own initializer lays the parameters out unlike those that their code was given."""
    values = values_for(draw(design, sizes_at(3, design.task), 7), design, calling)
    ours, verdicts = {key: P.shape for key, P in values["parameters"].items()}, []
    for name, initialize in list(learner.namespace.items()):
        if INITIALIZER.match(name) and isfunction(initialize):
            with suppress(*ACCIDENTS):
                theirs = call(initialize, ("sizes",), values)
                items = theirs.items() if isinstance(theirs, dict) else enumerate(theirs)
                verdicts.append({key: getattr(P, "shape", None) for key, P in items} != ours)
    return bool(verdicts) and all(verdicts)


def activation_argument(learner: Learner) -> Parameter | None:
    return parameter_for("activation", learner.function("trace") or learner.function("forward"))


def activation_meanings(learner: Learner, calling: Calling) -> list[str]:
    """What an `activation` argument that must be filled might mean. The learner's numbers will tell."""
    parameter = activation_argument(learner)
    is_filled = parameter and (calling.told or parameter.default is EMPTY)
    return ["hidden", "output", "list"] if is_filled else ["hidden"]


def takes_penalty(learner: Learner) -> bool:
    """Whether to try the code with a penalty. One that is off by default, and in the cost alone, is not."""
    takes = {role: parameter_for("penalty", learner.function(role)) for role in FUNCTIONS}
    if learner.is_adapter:
        return bool(takes["trace"])
    return bool(takes["backward"] or (takes["cost"] and (takes["forward"] or takes["cost"].default)))


def designs(task: str, hidden: tuple[str, ...] | None) -> Iterator[Design]:
    """Nobody means hidden layers without activations. Squared error may follow an output of any kind."""
    usual = sorted(ACTIVATIONS.keys() - {"linear"}, key=lambda name: (name != "relu", name))
    outputs = [None, "tanh", "relu", "sigmoid", "softplus"] if task == "regression" else [None]
    for output, names in product(outputs, [hidden] if hidden else [(name,) for name in usual]):
        for slope in SLOPES[: None if "leaky_relu" in names else 1]:
            yield Design(names, task, slope, output=output)


def forward_design(
    learner: Learner, calling: Calling, task: str, hidden: tuple[str, ...] | None, sizes: tuple[int, ...]
) -> Design | None:
    """The design that their forward pass computes. Biases are zero, so forgetting them does not hide it."""
    asked = Design(hidden or ("relu",), task)
    probe = draw(asked, sizes, 7)
    for l in range(1, probe.L + 1):
        probe.parameters[f"b{l}"][:] = 0
    seen = learner.run(probe, asked, calling, forward_only=True).tensors
    output = f"A{probe.L}"
    names = [output] if output in seen else [n for n in ("J", f"dW{probe.L}", f"db{probe.L}") if n in seen]
    slips = [[Suspect(0, m, "in the output layer")] for m in SOFTMAX_MISTAKES if task == "multiclass"]
    for name, design, suspects in product(names, designs(task, hidden), [[], *slips]):
        for loss in losses(design, probe, free=True)[: 1 if name == output else None]:
            trace = replay(replace(design, own_loss=loss), probe, suspects, until=name)
            is_multiple = (
                name.startswith("dW") and name in trace and ratio(seen[name], trace[name], 10 * TIGHT)
            )
            if equal(name, seen[name], trace, 10 * TIGHT) or is_multiple:
                return design
    return None


def has_biases(learner: Learner, calling: Calling, design: Design, sizes: tuple[int, ...]) -> bool:
    """An adapter has none if it ignores those that it is given, and returns no gradient for them."""
    probe = draw(design, sizes, 7)
    bare = replace(probe, parameters={name: P * (name[0] == "W") for name, P in probe.parameters.items()})
    given, zero = (learner.run(p, design, calling).tensors for p in (probe, bare))
    ignores = all(name[:2] != "db" and np.array_equal(t, zero.get(name, ())) for name, t in given.items())
    return not (learner.is_adapter and given and ignores)


def common_factor(design: Design, seen: dict[Probe, Trace]) -> tuple[Design, dict[Probe, Trace]] | None:
    """With no cost to hold them to, gradients may be any one positive multiple of a loss's.

    Returns that loss, and the tensors with the multiple taken out.
    """
    for loss in losses(design, next(iter(seen)), free=True):
        meant, scaled = replace(design, own_loss=loss), {}
        for probe, tensors in seen.items():
            last = f"dW{probe.L}"
            factor = ratio(tensors.get(last, np.empty(0)), replay(meant, probe, until=last)[last], LOOSE) or 0
            if factor > 0:
                forward = {name: t for name, t in tensors.items() if name[0] != "d"}
                scaled[probe] = forward | {n: t / factor for n, t in tensors.items() if n[:2] in ("dW", "db")}
        if len(scaled) >= min(len(seen), 3):
            return meant, scaled
    return None


def as_named(design: Design, learner: Learner, options: Options) -> Design:
    """The design that was meant, if the unusual activation comes from a function called relu or sigmoid."""
    Z = np.linspace(-2, 2, 6).reshape(2, 3)

    def computes(name: str, l: int) -> bool:
        with suppress(*ACCIDENTS):
            A = learner.namespace[name](Z.copy())
            return np.allclose(A[0] if isinstance(A, tuple) else A, design.activation(l, 2).function(Z))
        return False

    if not options.hidden and design.hidden != ("leaky_relu",) and computes("relu", 1):
        design = replace(design, hidden=("relu",))
    if "binary" in options.tasks and design.task == "regression" and computes("sigmoid", 2):
        design = replace(design, task="binary", output=None)
    return design


def losses(design: Design, probe: Probe, *, free: bool) -> list[LossChoice | None]:
    """Squared error comes with and without ½, and summed or averaged over the outputs."""
    k = probe.sizes[-1]
    squared = [squared_error(factor) for factor in dict.fromkeys([1 / k, 0.5 / k, 1.0, 0.5])]
    if design.task == "regression":
        return [*squared]
    return [None, *squared] if free else [None]


def with_objective(design: Design, seen: dict[Probe, Trace], *, free: bool, is_adapter: bool) -> Design:
    """Add the loss and penalty that their cost shows or, failing that, their last layer's gradient.

    Only a `free` choice lets a classifier use squared error.
    """
    first = next(iter(seen))
    for tensor, options in (
        ("J", losses(design, first, free=free)),
        ("dW", losses(design, first, free=free and "J" not in seen[first] and is_adapter)),
    ):
        for loss in options:
            plain = replace(design, own_loss=loss)
            if (penalty := penalty_in(tensor, plain, seen)) is not None:
                if tensor == "J" and not penalty.strength:
                    in_gradient = penalty_in("dW", plain, seen) or Penalty()
                    penalty = replace(in_gradient, in_cost=False)
                return replace(plain, penalty=penalty)
    return replace(design, own_loss=losses(design, first, free=False)[0])


def penalty_in(kind: str, design: Design, seen: dict[Probe, Trace]) -> Penalty | None:
    """The penalty, perhaps of no strength, with which the design gives this tensor on every probe."""
    names = {probe: "J" if kind == "J" else f"dW{probe.L}" for probe in seen}
    names = {probe: name for probe, name in names.items() if name in seen[probe]}
    if len(names) < 2:
        return None

    def ours(penalty: Penalty) -> list[np.ndarray]:
        return [replay(replace(design, penalty=penalty), p, until=name)[name] for p, name in names.items()]

    theirs, plain = [seen[probe][name] for probe, name in names.items()], ours(Penalty())
    for power, per_example, on_biases in product((2, 1), (True, False), (False, True)):
        form = Penalty(1.0, power, per_example, on_biases)
        strength = fit(theirs, plain, ours(form))
        if strength and strength > 1e-9:
            return replace(form, strength=strength)
    same = all(equal(kind, a, {kind: b}, LOOSE) for a, b in zip(theirs, plain, strict=True))
    return Penalty() if same else None
