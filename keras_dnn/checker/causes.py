"""Recognise which dense network a step means, and name its mistakes from the catalogue, each at its line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.design import (
    LOSSES,
    OUTPUT_NAMES,
    SLOPES,
    Design,
    LossChoice,
    Options,
    Penalty,
    Probe,
    squared_error,
)
from keras_dnn.checker.replay import replay
from keras_dnn.checker.running.recorder import Event
from keras_dnn.checker.search import LOOSE, TIGHT, MistakeSearch, close, equal, ratio
from keras_dnn.checker.slopes import BINARY, CATEGORICAL, SQUARED
from keras_dnn.checker.steps.step import TrainingStep
from keras_dnn.checker.verdict import CodeLine, Finding
from keras_dnn.checker.wording import DescribedMistake, describe_mistakes
from scratch_ref.activations import ACTIVATIONS
from scratch_ref.notation import Array, Trace

HIDDEN = sorted(ACTIVATIONS, key=lambda name: (name != "relu", name == "linear"))  # the likeliest first
OUTPUTS = ["linear", "sigmoid", "softmax", *HIDDEN]  # a ReLU output may look linear, so that comes first
USUAL_HIDDEN = ("relu", "tanh", "sigmoid")
Seen = dict[Probe, Trace]


class GradientEvidence(NamedTuple):
    """What finite differences have shown of a step, as input to the search for a cause."""

    loss: str  # the standard loss that is meant, or ""
    penalty: Penalty
    costs: list[float]  # the cost at each point, if it needs explaining
    is_exact: bool  # the gradients must be the cost's, with no factor
    is_measured: bool  # the tensors were handed over, and not inferred from moves


@dataclass
class CatalogueReport:
    """The result of matching a step against the catalogue of mistakes."""

    description: str = ""
    findings: list[Finding] = field(default_factory=list)
    compared: set[str] = field(default_factory=set)  # the tensors
    is_forward_known: bool = False
    is_complete: bool = False  # the findings, if any, account for every number

    def has_compared(self, prefix: str) -> bool:
        return self.is_complete and any(name.startswith(prefix) for name in self.compared)


def explain(steps: Sequence[TrainingStep], options: Options, evidence: GradientEvidence) -> CatalogueReport:
    """Find the design, and the fewest known mistakes, with which the replay gives the code's numbers."""
    seen = {probe: dict(trace) for step in steps for probe, trace in step.traces().items()}
    if not seen or not all(seen.values()):
        return CatalogueReport()
    for index, trace in enumerate(seen.values()):
        if not evidence.costs:
            trace.pop("J", None)
        elif steps[0].is_update:
            trace["J"] = np.array(evidence.costs[index])

    penalty = replace(evidence.penalty, argument=steps[0].penalty_argument)
    forward = forward_search(
        seen, options, Design(penalty=penalty, rows=steps[0].rows, kernels=steps[0].kernels)
    )
    is_forward_known = not forward.unexplained
    best = best_search(forward, seen, options, evidence) if is_forward_known else forward
    findings = [located(mistake, steps) for mistake in describe_mistakes(best)]
    probe = next(iter(seen))
    description = (
        f"layers {'-'.join(map(str, probe.sizes))}" if steps[0].is_update else "networks of several shapes"
    )
    description += f" ({best.design.activations(probe.L)})" if is_forward_known else ""
    return CatalogueReport(description, findings, set(seen[probe]), is_forward_known, not best.unexplained)


def best_search(
    forward: MistakeSearch, seen: Seen, options: Options, evidence: GradientEvidence
) -> MistakeSearch:
    """Return the search that explains the most tensors with the fewest mistakes, given the forward pass."""
    searches = []
    for search in full_searches(forward.design, seen, options, evidence):
        searches.append(search)
        if complexity(search) <= (0, len(forward.theory) + evidence.is_exact):  # none could be simpler
            break
    best = min(searches, key=complexity)
    if (best.theory and not best.unexplained) or evidence.penalty.strength:
        return best
    # A small difference counts if a known mistake gives it. A measured penalty is too coarse for that.
    fine = MistakeSearch(best.design, seen, TIGHT, best.is_scale_free, tries_pairs=False)
    return best if fine.unexplained else fine


def located(mistake: DescribedMistake, steps: Sequence[TrainingStep]) -> Finding:
    """Point a finding to the learner's line that first computes one of its wrong tensors."""
    finding, probe, tensors = mistake
    events = [event for step in steps for event in step.events(probe)]
    places = ((name, locate(events, wrong, right, probe.m)) for name, wrong, right in tensors)
    name, place = next(((name, place) for name, place in places if place), (finding.tensor, None))
    if not steps[0].is_update:
        return finding.at(place)
    # Every tensor of a loop is in sight, and the sizes of its moves say little.
    finding = replace(finding, tensor=name, difference="" if finding.causes else finding.difference)
    return finding.at(place or steps[0].place_of(name.removeprefix("d")))


def complexity(search: MistakeSearch) -> tuple[int, int]:
    """Rank a search by how much it leaves unexplained, and then by its number of mistakes."""
    return len(search.unexplained), len(search.theory)


def forward_search(seen: Seen, options: Options, blank: Design) -> MistakeSearch:
    """Find the design that gives the forward pass exactly, or else a usual design with mistakes."""
    forward = {
        probe: {name: t for name, t in trace.items() if name[0] in "ZA"} for probe, trace in seen.items()
    }
    probe, trace = next(iter(seen.items()))
    asked_outputs = [OUTPUT_NAMES[options.task]] if options.task else []
    recognised = recognised_layers(probe, trace)

    def hidden_choices(names: Sequence[str]) -> list[tuple[str, ...]]:
        return [options.hidden] if options.hidden else [*recognised, *((name,) for name in names)]

    for hidden, output in product(hidden_choices(HIDDEN), asked_outputs or dict.fromkeys(OUTPUTS)):
        for slope in SLOPES if "leaky_relu" in (*hidden, output) else SLOPES[:1]:
            design = replace(blank, hidden=hidden, slope=slope, output=output)
            if is_computed_by(design, probe, trace):
                return MistakeSearch(design, forward, LOOSE)

    usual = hidden_choices(USUAL_HIDDEN)
    outputs = asked_outputs or (["softmax", "sigmoid"] if len(probe.Y) > 1 else ["sigmoid", "linear"])
    designs = [replace(blank, hidden=hidden, output=output) for hidden, output in product(usual, outputs)]
    tensors = forward if forward[probe] else seen  # with no forward tensor, the later ones must tell
    return min(
        (MistakeSearch(design, tensors, LOOSE, tries_pairs=False) for design in designs), key=complexity
    )


def recognised_layers(probe: Probe, trace: Trace) -> list[tuple[str, ...]]:
    """Recognise the hidden activations layer by layer. Return them as one candidate, or none."""
    names: list[str] = []
    A = probe.X
    for l in range(1, probe.L):
        Z = probe.parameters[f"W{l}"] @ A + probe.parameters[f"b{l}"]
        A = trace.get(f"A{l}", np.empty(0))
        designs = (Design((name,), slope=slope) for name in HIDDEN for slope in SLOPES)
        found = next((d for d in designs if close(A, d.activation(1, 2).function(Z), LOOSE)), None)
        if found is None or A.shape != Z.shape:
            return []
        names += found.hidden
    return [tuple(names if len(set(names)) > 1 else names[:1])] if names else []


def is_computed_by(design: Design, probe: Probe, trace: Trace) -> bool:
    """Tell whether a design gives the code's forward pass, or failing that its cost or last gradient."""
    forward = [name for name in trace if name[0] in "ZA"]
    if forward:
        ours = replay(design, probe, until=f"A{probe.L}")
        return all(
            equal(name, trace[name], ours, LOOSE) for name in forward if name[0] == "A" or name == forward[-1]
        )
    last = f"dW{probe.L}"
    for loss in loss_choices(design, probe, ""):
        ours = replay(replace(design, own_loss=loss), probe, until=last)
        if ratio(trace.get(last, np.empty(0)), ours[last], LOOSE) or close(
            trace.get("J", np.empty(0)), ours["J"], LOOSE
        ):
            return True
    return False


def loss_choices(design: Design, probe: Probe, name: str) -> list[LossChoice]:
    """List the forms of the loss with this name or, without a name, of those that suit the output.

    Squared error comes with and without ½, and summed or averaged over the outputs.
    """
    k = len(probe.Y)
    choices = {
        SQUARED: [squared_error(factor) for factor in dict.fromkeys([0.5, 1.0, 0.5 / k, 1 / k])],
        BINARY: [LOSSES["binary"]],
        CATEGORICAL: [LOSSES["multiclass"]],
    }
    suited = {"sigmoid": choices[BINARY], "softmax": choices[CATEGORICAL]}.get(design.output or "", [])
    return choices.get(name) or suited + choices[SQUARED]


def full_searches(
    design: Design, seen: Seen, options: Options, evidence: GradientEvidence
) -> Iterator[MistakeSearch]:
    """Search under each reading of the loss and of the gradients' scale, the likeliest first."""
    probe, trace = next(iter(seen.items()))
    losses = loss_choices(design, probe, evidence.loss)
    if "J" in trace:
        losses.sort(
            key=lambda loss: not equal("J", trace["J"], replay(replace(design, own_loss=loss), probe), LOOSE)
        )
    if not evidence.is_exact:  # the forms of one loss then differ in nothing
        losses = list({loss.name: loss for loss in reversed(losses)}.values())[::-1]
    designs = [replace(design, own_loss=loss) for loss in losses[:2]]
    if design.output not in ("sigmoid", "softmax") and evidence.costs and not options.task:
        designs.append(replace(design, output="sigmoid", own_loss=LOSSES["binary"]))  # it may be forgotten
    scales = [False] * evidence.is_measured + [True] * (not evidence.is_exact)
    for index, (is_scale_free, candidate) in enumerate(product(scales, designs)):
        yield MistakeSearch(candidate, seen, LOOSE, is_scale_free, tries_pairs=index < 2)


def locate(events: list[Event], wrong: Array, right: Array, m: int) -> CodeLine | None:
    """Find the first line that computes a multiple of a wrong tensor, if possible not of the right one."""

    def is_multiple(result: Array, tensor: Array) -> bool:
        if tensor.size == 1:  # a multiple of anything, so only the usual factors count
            return (
                result.size == 1
                and np.isclose(abs(result), abs(tensor.item()) * np.array([1, 2, m]), TIGHT, 0).any()
            )
        forms = (tensor, tensor.T, tensor[:, 0]) if tensor.ndim == 2 else (tensor,)  # the last is one example
        return any(form.size == result.size > 1 and ratio(result, form, 10 * TIGHT) for form in forms)

    found = [event for event in events if is_multiple(event.result, wrong)]
    best = min(found, key=lambda event: wrong.size > 1 and is_multiple(event.result, right), default=None)
    return best.site.place if best else None
