"""What the model file holds besides Keras' graph and weights."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.tables import Column
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.ensemble.averaging import Member, linear_member
from keras_dnn.tabular.model import ConformalIntervals, TableModel
from keras_dnn.tabular.model_selection.duplicates import Fingerprint
from keras_dnn.tabular.preprocessing.encoder import ONE_HOT_WIDTH, Encoder, number_features
from keras_dnn.tabular.preprocessing.lookups import LARGEST_CODE, Lookup, Text
from scratch_ref import Architecture, History
from scratch_ref.notation import Array

FORMAT_VERSION = 3
Label = bool | int | float | str
Setting = Label | None | tuple[Label, ...] | tuple[tuple[Label, ...], ...]
LABEL_DTYPE = re.compile(r"bool|u?int\d\d?|float\d\d|str|object|datetime64\[\w+\]")
AS_THEY_ARE = (
    "threshold",
    "bounds",
    "preference",
    "conformal",
    "guess",
    "split",
    "fingerprint",
    "earlier_fingerprints",
    "spellings",
)


class Outline(NamedTuple):
    """A member without its parameters."""

    arch: Architecture
    weight: float

    def blank(self) -> Member:
        return Member(
            self.arch, {name: np.zeros(shape) for name, shape in self.arch.shapes.items()}, self.weight
        )


class LearningCurves(NamedTuple):
    """A member's history, epoch by epoch."""

    loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    kept_epoch: int

    @classmethod
    def of(cls, history: History) -> "LearningCurves":
        finite = np.nan_to_num(history.validation_loss, nan=np.finfo(float).max)
        return cls(tuple(history.loss), tuple(finite.tolist()), history.kept_epoch)

    def history(self) -> History:
        return History([], list(self.loss), list(self.validation_loss), self.kept_epoch)

    @property
    def is_whole(self) -> bool:
        return 1 <= self.kept_epoch <= len(self.loss) and len(self.validation_loss) in (0, len(self.loss))


class Baseline(NamedTuple):
    W: tuple[tuple[float, ...], ...]
    b: tuple[float, ...]

    @classmethod
    def of(cls, member: Member) -> "Baseline":
        W, b = member.parameters["W1"], member.parameters["b1"]
        return cls(tuple(map(tuple, W.tolist())), tuple(b.ravel().tolist()))

    def member(self, task: str) -> Member:
        return linear_member(np.array(self.W), np.array(self.b), task)


class Classes(NamedTuple):
    dtype: str
    values: tuple[Label, ...]

    @classmethod
    def of(cls, classes: Array) -> "Classes":
        values = classes.astype(str) if classes.dtype.kind == "M" else classes
        return cls("str" if classes.dtype.kind in "UT" else classes.dtype.name, tuple(values.tolist()))

    def array(self) -> Array:
        try:
            if LABEL_DTYPE.fullmatch(self.dtype):
                return np.array(self.values, self.dtype)
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"a model file cannot hold these classes as {self.dtype}.")


class Description(NamedTuple):
    format_version: int
    named: bool
    target: Column | None
    classes: Classes | None
    threshold: float
    encoder: Encoder
    members: tuple[Outline, ...]
    curves: tuple[LearningCurves, ...]
    baseline: Baseline | None
    estimator: dict[str, Setting]
    # Format 1 had none of these.
    linear_part: Outline | None = None
    bounds: tuple[float, ...] = ()
    preference: tuple[float, ...] = ()
    conformal: ConformalIntervals | None = None
    guess: tuple[float, ...] = ()
    split: Split = Split()
    fingerprint: Fingerprint | None = None
    spellings: dict[str, dict[str, str]] = {}  # noqa: RUF012 (a field, never changed)
    # Nor had format 2 these.
    earlier_fingerprints: tuple[Fingerprint, ...] = ()

    @classmethod
    def of(cls, model: TableModel, estimator_parameters: Mapping[str, Any], named: bool) -> "Description":
        settings = dict(estimator_parameters)
        if isinstance(settings.get("class_weight"), Mapping):  # as keys in JSON, labels would turn into text
            settings["class_weight"] = list(settings["class_weight"].items())
        if isinstance(settings.get("random_state"), np.random.RandomState):  # its state has moved on
            settings["random_state"] = None
        if "dtype" in settings:
            settings["dtype"] = np.dtype(settings["dtype"]).name
        return cls(
            format_version=FORMAT_VERSION,
            named=named,
            target=model.target,
            classes=None if model.classes is None else Classes.of(model.classes),
            encoder=model.encoder,
            members=tuple(Outline(member.arch, member.weight) for member in model.members),
            curves=tuple(map(LearningCurves.of, model.histories)),
            baseline=model.baseline and Baseline.of(model.baseline),
            estimator=settings,
            linear_part=model.linear_part and Outline(model.linear_part.arch, 1.0),
            **{name: getattr(model, name) for name in AS_THEY_ARE},
        )

    @property
    def lookups(self) -> list[Lookup]:
        return [*self.encoder.target_encodings, *filter(None, [self.encoder.subject])]

    @property
    def size(self) -> int:
        """The numbers that the weights file must hold, at least."""
        tables = [(len(lookup.keys), len(lookup.outputs)) for lookup in self.lookups]
        tables += [
            (len(terms.keys), len(text.outputs)) for text in self.encoder.texts for terms in text.terms
        ]
        return sum(member.arch.size for member in self.members) + sum(map(math.prod, tables))

    def blank_model(self) -> TableModel:
        """With zeros wherever the weights file has the values."""

        def lookup(one: Lookup) -> Lookup:
            return replace(one, table=np.zeros((len(one.keys) + 1, len(one.outputs))))

        def text(one: Text) -> Text:
            terms = (
                replace(terms, table=np.zeros((len(terms.keys), len(one.outputs) + 1))) for terms in one.terms
            )
            return replace(one, terms=tuple(terms))

        encoder = replace(
            self.encoder,
            target_encodings=tuple(map(lookup, self.encoder.target_encodings)),
            texts=tuple(map(text, self.encoder.texts)),
            subject=self.encoder.subject and lookup(self.encoder.subject),
        )
        return TableModel(
            encoder,
            tuple(member.blank() for member in self.members),
            None if self.classes is None else self.classes.array(),
            self.target,
            linear_part=self.linear_part and self.linear_part.blank(),
            histories=tuple(curves.history() for curves in self.curves),
            baseline=self.baseline and self.baseline.member(self.members[0].arch.task),
            **{name: getattr(self, name) for name in AS_THEY_ARE},
        )

    def estimator_parameters(self) -> dict[str, Any]:
        settings: dict[str, Any] = dict(self.estimator)
        if isinstance(pairs := settings.get("class_weight"), tuple):
            if not all(isinstance(pair, tuple) for pair in pairs):
                raise InputError("it is damaged: class_weight must hold pairs of a label and its weight.")
            settings["class_weight"] = dict(pairs)
        return settings

    def check(self) -> None:
        for holds, rule in self._rules():
            if not holds:
                raise InputError(f"the model is damaged: {rule}.")

    def _rules(self) -> Iterator[tuple[bool, str]]:
        """Each rule may rely on those before it."""
        categories = self.encoder.categories
        yield self.format_version >= 1, "format versions start at 1"
        yield from self._encoder_rules()
        yield 0 <= self.threshold <= 1, "the threshold must lie between 0 and 1"

        weights = [member.weight for member in self.members]
        yield bool(weights), "it has no members"
        yield (
            min(weights) >= 0 and math.isclose(sum(weights), len(weights), rel_tol=1e-6),
            "the members' weights must have a mean of 1",
        )
        task, outputs = self.members[0].arch.task, self.members[0].arch.layer_sizes[-1]
        for arch, _ in self.members:
            yield arch.layer_sizes[0] == self.encoder.width, "a member's input size does not fit the encoder"
            yield (arch.task, arch.layer_sizes[-1]) == (task, outputs), "the members' outputs differ"

        yield all(len(c.unseen) in (0, len(c.levels)) for c in categories), "a category lacks some inputs"
        yield all(curves.is_whole for curves in self.curves), "a learning curve is incomplete"
        if self.baseline:
            W, b = self.baseline
            fits = len(W) == len(b) == outputs and all(len(row) == self.encoder.width for row in W)
            yield fits, "its baseline does not fit the encoder"

        count = {"binary": 2, "multiclass": outputs, "regression": 0}[task]
        classes = [] if self.classes is None else self.classes.array().tolist()
        yield len(classes) == len(set(classes)) == count, f"its network needs {count} different classes"
        if self.target:
            yield len(self.target.labels) == count, f"its target needs {count} labels"
            yield self.target.kind == ("categorical" if count else "numeric"), "its target has the wrong kind"
        if self.linear_part:
            yield (
                self.linear_part.arch.layer_sizes == (self.encoder.width, outputs),
                "its linear part does not fit",
            )
        yield len(self.bounds) <= 2 and len(self.guess) in (0, outputs), "its bounds or its guess do not fit"
        yield len(self.preference) in (0, count), "its preference does not fit its classes"
        if self.conformal:
            knots, sizes, slopes, limits, quantiles, cuts = self.conformal
            fits = 0 < len(knots) == len(sizes) and len(slopes) <= self.encoder.width and len(limits) == 2
            each, spare = divmod(len(quantiles), len(cuts) + 1)
            yield fits and each > 1 and not spare, "its margins are incomplete"
        for fingerprint in filter(None, [self.fingerprint, *self.earlier_fingerprints]):
            yield all(0 <= mark < 2**64 for mark in fingerprint.marks), "its fingerprint is out of range"

    def _encoder_rules(self) -> Iterator[tuple[bool, str]]:
        encoder = self.encoder
        kinds = {column.name: column.kind for column in encoder.columns}
        features = number_features(encoder.columns, (*encoder.target_encodings, *encoder.texts))
        yield len(kinds) == len(encoder.columns), "a column's name repeats"
        yield (
            [number.name for number in encoder.numbers] == [feature.name for feature in features]
            and [c.name for c in encoder.categories]
            == [name for name in kinds if kinds[name] == "categorical"]
            and all(kinds.get(text.column) == "text" and text.terms for text in encoder.texts)
            and all(0 <= edge.number < len(features) for edge in encoder.edges),
            "its encoder does not fit its columns",
        )
        yield (
            all(len(c.levels) <= ONE_HOT_WIDTH for c in encoder.categories),
            "a category has too many inputs",
        )
        yield all(ramp.low < ramp.high for n in encoder.numbers for ramp in n.ramps), "bin edges must rise"
        for lookup in self.lookups:
            kind = "categorical" if lookup.keys and isinstance(lookup.keys[0], str) else "numeric"
            fits = kind == "categorical" or all(abs(int(key)) <= LARGEST_CODE for key in lookup.keys)
            yield fits and kinds.get(lookup.column) == kind, "a lookup does not fit its column"
        keys = [lookup.keys for lookup in self.lookups] + [
            t.keys for text in encoder.texts for t in text.terms
        ]
        yield (
            all(0 < len(some) == len(set(some)) for some in keys),
            "a vocabulary is empty, or repeats itself",
        )
