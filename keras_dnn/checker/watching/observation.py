"""Turn what an experiment on a training loop showed into a verdict."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from keras_dnn.checker.design import OUTPUT_NAMES, Options
from keras_dnn.checker.replay import formula, lines_behind
from keras_dnn.checker.suspects import LOOSE, close
from keras_dnn.checker.update_rules import (
    CLIMBS,
    DESCENT,
    FORGETS,
    PLAIN,
    STILL,
    STRAYS,
    Rule,
    UpdateHistory,
    rule_of,
    symmetry,
)
from keras_dnn.checker.verdict import PARTS, UP_TO_A_FACTOR, CannotCheck, CheckResult, Finding
from keras_dnn.checker.watching import reconstruction
from keras_dnn.checker.watching.experiment import GRADIENT_NAME, Experiment
from keras_dnn.checker.watching.hooks import Site
from keras_dnn.checker.watching.reconstruction import LOSS_OF, site_of, usual_names
from keras_dnn.checker.watching.recorder import Parameter, RecordedStep
from keras_dnn.checker.watching.slopes import BINARY, CATEGORICAL, SQUARED, Objective, same
from scratch_ref.notation import split

NO_LOSS = (
    "The steps follow neither a loss that the loop computes nor a standard one. "
    "Compute the loss that you mean in each turn of the loop, before the update."
)
CURLS = "the steps are the gradient of no loss at all, so the backward pass does not undo the forward pass"
MOMENTUM_NAME = re.compile(r"(self\.)?(momentum\w*|beta_?1?)")


class Observation:
    def __init__(self, experiment: Experiment, sites: list[Site]) -> None:
        self.sites = sites
        self.x, self.step, self.reading = experiment, experiment.step, experiment.reading
        self.chain = chain if (chain := experiment.chain(self.step)) and chain.is_known else None
        self.names = usual_names(experiment.parameters)
        self.rule: Rule | None = None
        self.notes: list[str] = []
        if self.step.holds_several():
            raise CannotCheck(
                "The training loop makes several updates in one turn, and they cannot be told apart."
            )
        if not any(array.size > 1 for array in self.reading.arrays.values()):
            raise CannotCheck("The loss does not depend on the weights, and they do not move.")
        last = experiment.matrices[-1:]
        if not self.reading.objective.is_loss and [
            sum(map(np.size, self.step.results(p.use))) for p in last
        ] == [1]:
            raise CannotCheck(NO_LOSS)  # the gradients of all functions of one output are alike
        self.largest = max(self.reading.arrays, key=lambda p: self.reading.arrays[p].size)

    def result(self, own_steps: list[RecordedStep], options: Options, updates: bool) -> CheckResult:
        """`own_steps` are from the learner's own start. The code `updates` unless a driver does so for it."""
        matrices = self.x.matrices
        parts = {"initialisation", "backward"} if matrices else {"backward"}
        findings = self.gradient_findings()
        if not findings:
            findings = self.cost_findings() + (self.update_findings() if updates else [])
            parts |= {"update"} if self.rule else set()
            parts |= {"cost"} if self.reading.objective.is_named_loss else set()
        if not findings or self.chain:
            parts.add("forward")
        stuck = [
            p.name for p in matrices if p.update and not any(step.descent(p).any() for step in own_steps)
        ]
        starts = symmetry({p.name: own_steps[0].before[p] for p in matrices}, stuck * (len(own_steps) > 1))
        starts = [replace(f, **self.first_set(f.variable)) for f in starts]
        result = CheckResult(self.description(), findings=starts + self.design_findings(options) + findings)
        result.checked = [title for part, title in PARTS.items() if part in parts]
        result.not_checked = [
            f"`{p.name}` (it never moves)" for p in self.x.parameters if p not in self.reading.arrays
        ]
        result.not_checked += ["the update"] * (not self.rule)
        result.not_checked += ["the design that was asked for"] * (options != Options() and not self.chain)
        result.notes = self.notes
        return result

    def first_set(self, variable: str) -> dict[str, Any]:
        return next((site.place() for site in self.sites if site.op == "=" and site.variable == variable), {})

    def description(self) -> str:
        text = f"finite differences of {self.reading.objective}"
        if self.chain:
            sizes = "-".join(map(str, self.chain.probe.sizes))
            text += f", in layers {sizes} ({', '.join(self.chain.functions)})"
        return f"{text}, and {self.rule.name}" if self.rule else text

    def design_findings(self, options: Options) -> list[Finding]:
        """Any design is right by itself, unless the user insists on one."""
        if not self.chain:
            return []
        L, found = self.chain.probe.L, self.chain.design
        asked = replace(
            found,
            hidden=options.hidden or found.hidden,
            output=OUTPUT_NAMES.get(options.task or "", found.output),
        )
        return [
            Finding(f"A{l}", [f"the wrong activation: {name} is applied"], "", formula("A", l, L, asked))
            for l, name in enumerate(self.chain.functions, start=1)
            if name != asked.activation_name(l, L) and (options.task if l == L else options.hidden)
        ][:1]

    # The gradients.

    def gradient_findings(self) -> list[Finding]:
        x, reading, wrong = self.x, self.reading, self.reading.wrong
        if not wrong and x.consistent and (reading.is_even or not reading.are_moves or x.is_clipped):
            return self.penalty_findings()
        if x.is_clipped and reading.are_moves:
            raise CannotCheck("The code clips what it computes, and its gradients could not be found.")
        still = [p for p in wrong if not any(step.descent(p).any() for step in x.steps)]
        is_known = reading.evidence and x.consistent and reading.objective.standard
        loss = reading.objective.standard if is_known else x.own_standard
        accounts = []
        for candidate in [x.own_standard] if x.own_standard in LOSS_OF else self.possible_losses():
            named = self.named_mistakes(candidate)
            is_sure = wrong and (candidate == loss or not reading.evidence)
            accounts += [named] if is_sure or all(finding.causes for finding in named) else []
        if named := reconstruction.simplest(accounts):
            places = {f"d{name}": self.place_of(p) for p, name in self.names.items() if p in reading.arrays}
            return [f if f.where else replace(f, **places.get(f.tensor, {})) for f in named]
        if still and reading.objective.is_loss:
            return [Rule("", STILL, DESCENT).finding(**still[0].place())]
        is_held = (reading.evidence or x.own_standard or self.has_loss_of_this_output()) and x.matrices
        if wrong and is_held:
            return [self.unknown(max(reversed(wrong), key=lambda p: p.is_matrix), loss)]
        if (wrong or not x.consistent) and x.curling:
            return [replace(self.unknown(x.curling[0]), difference=CURLS)]
        if wrong or not x.consistent:
            raise CannotCheck(NO_LOSS)
        return self.uneven_findings(loss)

    def has_loss_of_this_output(self) -> bool:
        """Whether a loss of their own is computed ahead of the update, where the output meets its target."""
        own, has_meeting = self.x.own_loss, any(o.meeting for o in self.x.slopes.objectives)
        return has_meeting and any(own and event.site is own.site for event in self.step.until_update())

    def possible_losses(self) -> list[str]:
        found = {objective.standard for objective in self.x.slopes.objectives}
        is_softmax = (chain := self.x.chain(self.step)) and chain.design.output == "softmax"
        others = [loss for loss in (SQUARED, BINARY) if loss in found]
        return [CATEGORICAL, *others[: 0 if self.chain else 2]] if is_softmax else others

    def named_mistakes(self, loss: str) -> list[Finding]:
        """A cause must hold for two steps. One will do with many examples, or if momentum spoils the next."""
        x, reading, chain = self.x, self.reading, self.x.chain(self.step)
        bare = next(
            (x.slopes.matches(reading.arrays, o) for o in x.slopes.objectives if o.standard == loss), {}
        )
        decay = max((match.decay for p, match in bare.items() if p.is_matrix), key=abs, default=0)
        decay = (chain and chain.decay_in(reading.arrays, loss)) or decay
        shrinks_biases = any(match.decay for p, match in bare.items() if not p.is_matrix and p in x.arrays)
        decays = {p: decay * (p.is_matrix or shrinks_biases) for p in reading.arrays}
        steps = [(self.step, reading.arrays)]
        steps += [
            (step, {p: step.descent(p) for p in reading.arrays}) for step in x.order[1:2] if reading.are_moves
        ]
        chains = [found for step, _ in steps if (found := x.chain(step))]
        if not chain or len(chains) < len(steps):
            return []
        gradients = [{p: a - decays[p] * step.before[p] for p, a in arrays.items()} for step, arrays in steps]
        named = reconstruction.named_mistakes(chains, gradients, loss)
        if not named and len(steps) > 1 and (chain.probe.m > 7 or self.has_momentum()):
            return reconstruction.named_mistakes(chains[:1], gradients[:1], loss)
        return named

    def place_of(self, p: Parameter) -> dict[str, Any]:
        """Where its gradient is computed, or else where it is updated. A bias's may be one number."""
        array = self.reading.arrays[p]
        numbers = [
            e for e in self.step.events if e.result.size == 1 and GRADIENT_NAME.search(e.site.variable)
        ]
        rates = [array.flat[0] / rate for rate in self.step.constants() if rate] * np.allclose(
            array, array.flat[0]
        )
        site = next((e.site for e in numbers if np.isclose(e.result.item(), rates, 1e-6, 0).any()), None)
        site = site or site_of(self.step, array)
        return site.place() if site else p.place()

    def unknown(self, p: Parameter, loss: str = "") -> Finding:
        others = [f"`{other.name}`" for other in self.reading.wrong if other is not p][:3]
        difference = f"`{p.name}` does not move along the gradient of {self.reading.objective}"
        difference += f", and nor does {' or '.join(others)}" if others else ""
        (kind, l), right = split(self.names[p]), ""
        if self.chain and loss in LOSS_OF:
            design = replace(self.chain.design, own_loss=LOSS_OF[loss])
            right = lines_behind(f"d{kind}{l}", (), self.chain.probe.L, design)
            if p.is_matrix and (
                dZ := self.chain.source_of(p, self.reading.arrays[p])
            ):  # so the product is right
                right = lines_behind(f"dZ{l}", (), self.chain.probe.L, design)
                return Finding(f"dZ{l}", [], difference, right, **dZ.site.place())
        tensor = f"d{kind}{l}" if kind in ("W", "b") and l else "backward"
        return Finding(tensor, [], difference, right, **self.place_of(p))

    def uneven_findings(self, loss: str) -> list[Finding]:
        """Every parameter moves along its gradient, but not by one factor. Each may have its own rate."""
        matches = self.reading.matches
        times = {p: match.factor / matches[self.largest].factor for p, match in matches.items()}
        p = max(times, key=lambda p: abs(times[p] - 1))
        difference = (
            f"for its gradient, `{p.name}` moves {times[p]:.4g} times as far as `{self.largest.name}`"
        )
        ours, theirs = self.x.named_factor(self.largest), self.x.named_factor(p)
        if times[p] < 0 or (ours and theirs and not same(ours, theirs)):
            return [replace(self.unknown(p, loss), difference=difference)]
        if not (ours and theirs):
            raise CannotCheck(f"The directions are right, but {difference}. Is that meant, or a slip?")
        self.notes.append(f"The gradients are right, but the rates differ: {difference}.")
        return self.penalty_findings()

    def penalty_findings(self) -> list[Finding]:
        """Weight decay that the loss does not show is a choice. Decay that differs from the loss's is not."""
        reading, slopes = self.reading, self.x.slopes
        decayed = [p for p, match in reading.matches.items() if match.decay]
        if not decayed:
            return []
        p = max(decayed, key=lambda p: p.is_matrix)
        factor, excess = reading.matches[p]
        bare = [slopes.matches(reading.arrays, o).get(p) for o in slopes.objectives if o.standard]
        total = next((match.decay for match in bare if match), excess)
        if same(total, excess) and excess / factor > 0:
            self.notes.append(f"The steps shrink `{p.name}` by a penalty that the loss does not show.")
            return []
        if not any(bare):  # then only the shortfall is known
            cause = "the L2 term in the gradient is missing, or smaller than the cost implies"
        elif not total:
            cause = "the L2 term is in the cost but not in the gradient"
        elif same(total, excess):
            cause = "the L2 term in the gradient has a flipped sign"
        else:
            cause = (
                f"the L2 term in the gradient is {total / (total - excess):.3g} times what the cost implies"
            )
        right = "dW = dW + 2 * c * W  # for c * np.sum(W ** 2) in the cost"
        return [replace(self.unknown(p), causes=[cause], formula=right)]

    # The cost.

    def cost_findings(self) -> list[Finding]:
        """The gradients are those of some loss. Is it the one that the code reports?"""
        own, objective, reported = self.x.own_loss, self.reading.objective, self.x.own_standard
        if factor := self.x.named_factor(self.largest) if objective.is_named_loss else None:
            if not same(abs(factor), 1):
                self.notes.append(
                    f"The gradients are {abs(factor):.4g} times those of the loss. That only scales the rate."
                )
        elif not objective.is_named_loss or self.reading.are_moves:
            self.notes.append(UP_TO_A_FACTOR)
        if objective.is_named_loss and self.x.sign < 0 and not self.is_negated_later():
            if self.subtracts():
                return [Finding("J", ["the cost has a flipped sign"], **objective.site.place())]
            self.notes.append(f"The steps raise {objective}: it is the loss with its sign flipped.")
        if not (own and objective.standard):
            return []
        if reported in (BINARY, CATEGORICAL) and objective.standard == SQUARED:
            difference = f"the steps descend the {SQUARED}, and {own} is the {reported}"
            cause = "the output's gradient is that of another loss: AL - Y is multiplied by a derivative"
            other = Finding("dZL", [cause], difference, "dZL = AL - Y", **objective.site.place())
            return self.named_mistakes(reported) or [other]
        if reported == SQUARED and objective.standard == BINARY:
            raise CannotCheck(
                f"The steps descend the {BINARY}, but {own} is the {SQUARED}. Either the output's derivative "
                "is left out, or that loss is only for show. Make the two agree."
            )
        if self.chain and not reported and objective.standard in LOSS_OF:
            J = float(self.step.results(own.site)[-1].sum())
            if named := reconstruction.cost_mistakes(self.chain, J, objective.standard):
                return [replace(finding, **own.site.place()) for finding in named]
        if not reported and self.is_meant_as_entropy(own):
            difference = f"the steps descend the {objective.standard}, and this cost is something else"
            design = self.chain and replace(self.chain.design, own_loss=LOSS_OF.get(objective.standard))
            right = formula("J", 0, self.chain.probe.L, design) if self.chain and design else ""
            return [Finding("J", [], difference, right, **own.site.place())]
        self.notes.append(f"{own} is not what the steps descend, and was not checked.")
        return []

    def is_meant_as_entropy(self, own: Objective) -> bool:
        """Whether it takes the logarithm of this very output, and is far from every standard loss of it."""
        slopes, meeting, early = self.x.slopes, self.reading.objective.meeting, self.step.until_update()
        outputs = [A for A, _ in meeting.pairs(self.step)] if meeting else []
        logs = [e.operands[0] for e in self.step.events if e.site.op == "log" and e.operands]
        is_of_output = len(outputs) == 1 and any(close(A, outputs[0], LOOSE) for A in logs)
        is_near = any(slopes.likeness(own, o, 0.1) for o in slopes.objectives if o.standard)
        has_biases = len(self.x.parameters) > len(self.x.matrices)  # they show the loss without any penalty
        return is_of_output and has_biases and not is_near and any(e.site is own.site for e in early)

    def is_negated_later(self) -> bool:
        """In this step, or in some line that the step does not reach, such as `return -cost / m`."""
        objective, reached = self.reading.objective, {event.site for event in self.step.events}
        name = re.compile(rf"\b{re.escape(objective.site.variable)}(?!\w)")
        for site in set(self.sites) - reached:
            negates = site.op in ("neg", "isub") or any(text.startswith("-") for text in site.operands)
            if negates and any(map(name.search, site.operands)):
                return True
        J = objective.value(self.step)
        numbers = [e for e in self.step.events if e.result.size == 1 and e.result.item() * J < 0]
        return any(np.array_equal(operand.ravel(), [J]) for event in numbers for operand in event.operands)

    # The update.

    def update_findings(self) -> list[Finding]:
        x, p = self.x, self.largest
        matches, is_first = self.reading.matches, self.step is x.steps[0]
        gradients = {q: x.sign * self.reading.arrays[q] / match.factor for q, match in matches.items()}
        along = gradients[p] * self.step.descent(p)
        if (is_first or self.reading.are_moves) and np.sum(along) < -0.9 * np.sum(np.abs(along)):
            if flipped := self.flipped_error():
                return [flipped]
            rules = {p: Rule(PLAIN, CLIMBS, DESCENT)}
        else:
            rules = {q: rule for q in x.arrays if (rule := self.rule_for(q))}
        if any(rule.name != PLAIN and not rule.mistake for rule in rules.values()):  # some may go without
            rules = {q: rule for q, rule in rules.items() if rule.mistake != FORGETS}
        for q in sorted(x.parameters, key=lambda q: not q.update):
            if q in gradients and not any(step.descent(q).any() for step in x.steps):
                rules[q] = Rule(PLAIN, STILL, DESCENT)
            elif not q.update and x.named_factor(q):
                rules[q] = Rule(PLAIN, "its gradient is computed, and never applied", DESCENT)
            elif q in gradients and q not in rules and is_first and self.step.before[q].size > 1:
                history = UpdateHistory([self.step.before[q]], [gradients[q]], [self.step.descent(q)])
                rules |= {q: Rule(PLAIN, STRAYS, DESCENT)} if history.strays() else {}
        self.rule = rules.get(p, Rule(PLAIN) if self.reading.are_moves else None)
        return [rule.finding(**q.place()) for q, rule in rules.items() if rule.mistake][:1]

    def subtracts(self) -> bool:
        """As in `W -= rate * dW`, or `W += -rate * dW`."""
        update = self.largest.update
        return bool(update and ("sub" in update.op or update.operands[-1].startswith("-")))

    def flipped_error(self) -> Finding | None:
        """An update that subtracts is as it should be, so the climb comes of `Y - A`, if that is there."""
        meetings = [o.meeting for o in self.x.slopes.objectives if o.meeting]
        if not (meetings and meetings[-1].side and "sub" in meetings[-1].site.op and self.subtracts()):
            return None
        Y, A = meetings[-1].site.operands[-2:]
        cause = f"the output's error has a flipped sign, so {CLIMBS}"
        tensor = f"dZ{len(self.x.matrices) or 'L'}"
        return Finding(
            tensor, [cause], "", f"{A} - ({Y})" if " " in Y else f"{A} - {Y}", **meetings[-1].site.place()
        )

    def rule_for(self, p: Parameter) -> Rule | None:
        """Each array that is the gradient in this step is followed through the first two, until one fits."""
        x, objective = self.x, self.reading.objective
        counts = any(e.site.op in ("pow", "power") and e.result.size == 1 for e in self.step.events)
        is_one_unit = (
            p.is_matrix and len(p.shape) == 1 and len(x.arrays) > 1
        )  # its neighbours' would do as well
        for event in [] if is_one_unit else x.gradient_events(p, objective):
            turn = [id(e) for e in self.step.events if e.site is event.site].index(id(event))
            arrays = [array for step in x.steps[:2] for array in step.results(event.site)[turn : turn + 1]]
            if [array.size for array in arrays] != [event.result.size] * 2:
                continue
            sign = x.sign * np.sign(x.slopes.along(p, p.shaped(event.result)) @ x.slopes.slopes[p][objective])
            history = UpdateHistory(
                [step.before[p].ravel() for step in x.steps],
                [sign * p.shaped(array).ravel() for array in arrays],
                [step.descent(p).ravel() for step in x.steps],
            )
            if rule := rule_of(history, self.step.constants(), self.has_momentum(), counts):
                return rule
        return None

    def has_momentum(self) -> bool:
        """Whether a setting of that name multiplies something that starts at zero."""
        return any(
            MOMENTUM_NAME.fullmatch(e.site.operands[0])
            and 0.4 < e.operands[0].max() < 1
            and not e.result.any()
            for e in self.x.steps[0].events
            if e.site.op == "mul" and len(e.operands) == 2
        )
