"""Recover the dense network behind a recorded step, so that the catalogue can name what went wrong in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from keras_dnn.checker.design import LOSSES, SLOPES, Design, Probe, squared_error
from keras_dnn.checker.replay import Suspect, replay
from keras_dnn.checker.suspects import NOISE, SUSPECTS, TIGHT, MistakeSearch, close, ratio
from keras_dnn.checker.update_rules import fitted
from keras_dnn.checker.verdict import Finding
from keras_dnn.checker.watching.hooks import Site
from keras_dnn.checker.watching.recorder import Event, Parameter, RecordedStep, Values
from keras_dnn.checker.watching.slopes import BINARY, CATEGORICAL, SQUARED, Meeting
from scratch_ref.activations import ACTIVATIONS, activation
from scratch_ref.notation import Array, Trace, split
from scratch_ref.outputs import softmax

LOSS_OF = {SQUARED: squared_error(0.5), BINARY: LOSSES["binary"], CATEGORICAL: LOSSES["multiclass"]}


def usual_names(parameters: list[Parameter]) -> dict[Parameter, str]:
    """W1, b1, W2, … in the order of use. Anything else keeps the learner's name."""
    names: dict[Parameter, str] = {}
    for p in parameters:
        l = sum(other.is_matrix for other in names) + p.is_matrix
        name = f"{'W' if p.is_matrix else 'b'}{l}"
        names[p] = name if l and name not in names.values() else p.name
    return names


class NotDense(Exception):
    """The step is not that of a plain chain of dense layers."""


@dataclass
class Chain:
    """A step, in the reference's notation."""

    step: RecordedStep
    names: dict[Parameter, str]
    design: Design
    probe: Probe
    activations: Trace
    transposed: set[Parameter]
    is_known: bool  # false if an activation is none of the reference's, and a usual one stands in for it

    @property
    def functions(self) -> list[str]:
        return [self.design.activation_name(l, self.probe.L) for l in range(1, self.probe.L + 1)]

    def suits(self) -> bool:
        """Whether the targets are such as this output can give. Made-up ones may have been mangled."""
        Y = self.probe.Y
        return self.design.output != "softmax" or (len(Y) > 1 and np.allclose(Y.sum(axis=0), 1))

    def decay_in(self, arrays: Values, loss: str) -> float | None:
        """The multiple of the weights in the last layer's array, more exactly than slopes can tell."""
        W = f"W{self.probe.L}"
        right = replay(replace(self.design, own_loss=LOSS_OF[loss]), self.probe)[f"d{W}"]
        theirs = self.upright(arrays).get(f"d{W}", right)
        weights = fitted([right.ravel(), self.probe.parameters[W].ravel()], theirs.ravel())
        return None if weights is None else float(weights[1])

    def source_of(self, p: Parameter, array: Array) -> Event | None:
        """The dZ that the code multiplies by this layer's input to get the array, but for any penalty."""
        l, W = split(self.names[p])[1], self.probe.parameters[self.names[p]]
        A_prev, units = self.activations.get(f"A{l - 1}", self.probe.X), len(W)
        theirs = self.upright({p: array})[f"dW{l}"].ravel()
        for event in self.step.events:
            if event.site.op == "=" and event.result.size == units * self.probe.m:
                dW = side_by_side([event.result], units, self.design.rows) @ A_prev.T
                if fitted([dW.ravel(), W.ravel()], theirs) is not None:
                    return event
        return None

    def upright(self, arrays: Values) -> Trace:
        turned = {self.names[p]: array.T if p in self.transposed else array for p, array in arrays.items()}
        return {
            f"d{name}": array.reshape(self.probe.parameters[name].shape) for name, array in turned.items()
        }


def chain_of(step: RecordedStep, parameters: list[Parameter], meeting: Meeting) -> Chain:
    names, values, inputs, transposed = usual_names(parameters), {}, [], set()
    rows = False
    for p, name in names.items():
        P, l = step.before[p], split(name)[1]
        if p.is_matrix:
            W, A, rows = product_of(step, p, meeting)
            values[name], values[f"b{l}"] = W, np.zeros((len(W), 1))
            inputs.append(A)
            transposed |= {p} if P.ndim == 2 and not np.array_equal(P, W) else set()
        elif name in values and P.size == values[name].size:
            values[name] = P.reshape(-1, 1)
        else:
            raise NotDense
    Z = [values[f"W{l}"] @ A + values[f"b{l}"] for l, A in enumerate(inputs, start=1)]
    if not Z or any(z.shape != A.shape for z, A in zip(Z, inputs[1:], strict=False)):
        raise NotDense
    AL, Y = output_and_target(meeting.pairs(step), Z[-1], rows)
    found = [activation_between(z, A) for z, A in zip(Z, [*inputs[1:], AL], strict=True)]
    hidden = tuple(name or "sigmoid" for name, _ in found[:-1])
    found[-1] = ("linear", 0) if close(AL, Z[-1], TIGHT) else found[-1]  # a ReLU might give the same
    output = found[-1][0] or ("softmax" if len(AL) > 1 else "sigmoid")
    slope = next((slope for name, slope in found if name == "leaky_relu"), SLOPES[0])
    design = Design(hidden or ("relu",), slope=slope, output=output, rows=rows, kernels=bool(transposed))
    probe = Probe((len(inputs[0]), *map(len, Z)), values, inputs[0], Y)
    activations = {f"A{l}": A for l, A in enumerate([*inputs[1:], AL], start=1)}
    return Chain(step, names, design, probe, activations, transposed, all(name for name, _ in found))


def product_of(step: RecordedStep, p: Parameter, meeting: Meeting) -> tuple[Array, Array, bool]:
    """W as (units, inputs), its input as (inputs, m), and whether the code keeps examples in rows."""
    uses: list[Event] = []  # the last before each time that the output meets its target
    latest = None
    for event in step.until_update():
        if event.site is p.use and step.owners[p] in event.owners:
            latest = event
        elif event.site is meeting.site and latest:
            uses.append(latest)
    if not uses or len(uses[0].operands) != 2 or step.before[p].ndim > 2:
        raise NotDense
    side = uses[0].owners.index(step.owners[p])
    W = np.atleast_2d(uses[0].operands[side].T if side else uses[0].operands[side])
    inputs = [use.operands[1 - side] for use in uses]
    if W.size != step.before[p].size or any(A.size % W.shape[1] for A in inputs):
        raise NotDense
    return W, side_by_side(inputs, W.shape[1], bool(side)), bool(side)


def side_by_side(arrays: list[Array], units: int, rows: bool) -> Array:
    return np.hstack([A.reshape(-1, units).T if rows else A.reshape(units, -1) for A in arrays])


def output_and_target(pairs: list[tuple[Array, Array]], Z: Array, rows: bool) -> tuple[Array, Array]:
    outputs, targets = (list(arrays) for arrays in zip(*pairs, strict=True))
    size = sum(A.size for A in outputs)
    if size == Z.shape[1] < Z.size:  # only the probability of each true class was picked out
        Y = np.isclose(softmax(Z), side_by_side(outputs, 1, rows), rtol=TIGHT, atol=0).astype(float)
        if (Y.sum(axis=0) == 1).all():
            return softmax(Z), Y
    if size != Z.size:
        raise NotDense
    if activation_between(Z, side_by_side(outputs, len(Z), not rows))[0]:
        rows = not rows
    return side_by_side(outputs, len(Z), rows), side_by_side(targets, len(Z), rows)


def activation_between(Z: Array, A: Array) -> tuple[str, float]:
    for name, slope in product(sorted(ACTIVATIONS, key=lambda name: name != "relu"), SLOPES):
        if close(A, activation(name, slope).function(Z), TIGHT):
            return name, slope
    return "softmax" if close(A, softmax(Z), TIGHT) else "", 0.0


def named_mistakes(chains: list[Chain], gradients: list[Values], loss: str) -> list[Finding]:
    """The known mistakes that give these arrays, each a multiple of the gradient as the code has it."""
    design = replace(chains[0].design, own_loss=LOSS_OF[loss])
    theirs = {chain.probe: chain.upright(arrays) for chain, arrays in zip(chains, gradients, strict=True)}
    accounts = []
    for factor in factors(design, theirs, chains[0].step):
        scaled = [{name: array / factor for name, array in arrays.items()} for arrays in theirs.values()]
        seen = {chain.probe: chain.activations | arrays for chain, arrays in zip(chains, scaled, strict=True)}
        accounts.append(explained(MistakeSearch(design, seen, TIGHT).search(), chains))
    return simplest(accounts)


def simplest(accounts: Iterable[list[Finding]]) -> list[Finding]:
    return min(
        filter(None, accounts), key=lambda found: (not all(f.causes for f in found), len(found)), default=[]
    )


def cost_mistakes(chain: Chain, J: float, loss: str) -> list[Finding]:
    design = replace(chain.design, own_loss=LOSS_OF[loss])
    return explained(MistakeSearch(design, {chain.probe: {"J": np.array(J)}}, TIGHT).search(), [chain])


def factors(design: Design, theirs: dict[Probe, Trace], step: RecordedStep) -> Iterator[float]:
    """What the arrays may have been multiplied by. A number that the code uses is likeliest: its rate."""
    first = next(iter(theirs))

    def factor(name: str, *suspects: Suspect) -> float | None:
        traces = [replay(design, probe, suspects, name) for probe in theirs]
        if not all(name in trace for trace in traces):
            return None
        pairs = [
            (arrays[name].ravel(), t[name].ravel()) for arrays, t in zip(theirs.values(), traces, strict=True)
        ]
        return ratio(np.hstack([a for a, _ in pairs]), np.hstack([b for _, b in pairs]), 10 * TIGHT)

    last = f"dW{first.L}"
    if last not in theirs[first]:
        return
    found = [
        factor(name) for name in reversed(theirs[first]) if factor(last) and theirs[first][name].size > 1
    ]
    found = found or [factor(last, s) for s in SUSPECTS if s.scope in ("", "in the output layer")]
    rates = np.array(list(step.constants()))
    distinct = {f"{abs(value):.5g}": abs(value) for value in found if value}
    ranked = sorted(distinct.values(), key=lambda x: not np.isclose(rates, x, 10 * TIGHT, 0).any())
    yield from ranked[:3]


def explained(diagnosis: MistakeSearch, chains: list[Chain]) -> list[Finding]:
    """The findings, each at the learner's own line. If the forward pass is unknown, none can be trusted."""
    if any(mismatch.tensor[0] != "d" for mismatch, _ in diagnosis.unexplained):
        return []
    found = []
    for suspect in diagnosis.theory:
        finding, (right, wrong) = diagnosis.finding(suspect), diagnosis.effect(suspect)
        step = next(chain.step for chain in chains if chain.probe is diagnosis.shown_by[suspect])
        name = diagnosis.changed_by(suspect)[0]
        sites = [
            site_of(step, wrong[n], right[n], n, diagnosis.shown_by[suspect].m)
            for n in (name, finding.tensor)
            if n in wrong
        ]
        site = next(filter(None, sites), None)
        tensor = name if sites and sites[0] else finding.tensor
        found.append(replace(finding, tensor=tensor, difference="", **site.place() if site else {}))
    for rest, ((probe, name), _) in zip(diagnosis.unknowns(), diagnosis.unexplained, strict=True):
        site = site_of(
            next(chain.step for chain in chains if chain.probe is probe), diagnosis.given[probe][name]
        )
        found += [replace(rest, **site.place() if site else {})] * bool(found)
    return found


def site_of(
    step: RecordedStep, wrong: Array, right: Array | None = None, name: str = "", m: int = 1
) -> Site | None:
    """Where the code first has this tensor or its first example, or failing that a multiple of either."""

    def factor(event: Event, tensor: Array) -> float:
        for form in (tensor, tensor.T, tensor[:, 0]) if tensor.ndim == 2 else (tensor,):
            if form.size == event.result.size == 1:  # a multiple of anything, so only the usual ones count
                is_bias = "b" in event.site.variable.lower()
                usual = abs(form.item()) * np.array([1, 2, m])
                if np.isclose(abs(event.result.item()), usual, TIGHT, NOISE).any() and (
                    is_bias or name[:2] != "db"
                ):
                    return 1
            elif form.size == event.result.size and not (form.any() or event.result.any()):
                return 1
            elif found := ratio(event.result, form, 10 * TIGHT):
                return found
        return 0

    def rank(event: Event) -> tuple[bool, bool, bool]:
        is_also_right = right is not None and wrong.size > 1 and bool(factor(event, right))
        return (
            is_also_right,
            event.site.op != "=",
            not np.isclose(abs(factor(event, wrong)), 1) and name[:1] == "A",
        )

    events = [event for event in step.events if factor(event, wrong)]
    return min(events, key=rank).site if events else None
