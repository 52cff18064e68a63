"""Describe a model for its file: everything but Keras' graph and weights.

The field names of these records are the keys in the file's JSON, so they are part of the format.
"""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.tables import Column
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.ensemble.averaging import Member, linear_member
from keras_dnn.tabular.inspection.histograms import Bins
from keras_dnn.tabular.model import ConformalIntervals, Histogram, TableModel
from keras_dnn.tabular.model_selection.duplicates import Fingerprint
from keras_dnn.tabular.preprocessing.encoder import (
    EXTRAPOLATION_PEAK,
    ONE_HOT_WIDTH,
    Encoder,
    number_features,
)
from keras_dnn.tabular.preprocessing.history import SeriesHistory
from keras_dnn.tabular.preprocessing.inputs import in_use
from keras_dnn.tabular.preprocessing.lookups import LARGEST_CODE, Lookup, Text
from scratch_ref import Architecture, History
from scratch_ref.notation import Array

FORMAT_VERSION = 3
Label = bool | int | float | str
Setting = Label | None | tuple[Label, ...] | tuple[tuple[Label, ...], ...] | dict[str, Label]
LABEL_DTYPE = re.compile(r"bool|u?int\d\d?|float\d\d|str|object|datetime64\[\w+\]")
NO_SPELLINGS: dict[str, dict[str, str]] = {}  # shared by all descriptions, and never changed

# The fields that TableModel and Description have in common, which are copied without conversion.
SHARED_FIELDS = (
    "threshold",
    "bounds",
    "class_weights",
    "conformal",
    "constant_prediction",
    "split",
    "fingerprint",
    "earlier_fingerprints",
    "spellings",
    "histograms",
    "mean_effects",
)


class MemberSpec(NamedTuple):
    """A member's architecture and its weight in the ensemble, without its parameters."""

    arch: Architecture
    weight: float

    def blank(self) -> Member:
        """Build the member with all its parameters at zero."""
        parameters = {name: np.zeros(shape) for name, shape in self.arch.shapes.items()}
        return Member(self.arch, parameters, self.weight)


class LearningCurves(NamedTuple):
    """A member's history, epoch by epoch."""

    loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    kept_epoch: int

    @classmethod
    def of(cls, history: History) -> "LearningCurves":
        finite = np.nan_to_num(history.validation_loss, nan=np.finfo(float).max)  # JSON has no NaN
        return cls(tuple(history.loss), tuple(finite.tolist()), history.kept_epoch)

    def history(self) -> History:
        return History([], list(self.loss), list(self.validation_loss), self.kept_epoch)

    @property
    def is_complete(self) -> bool:
        return 1 <= self.kept_epoch <= len(self.loss) and len(self.validation_loss) in (0, len(self.loss))


class Baseline(NamedTuple):
    """The coefficients of the linear baseline, which is not part of the graph."""

    W: tuple[tuple[float, ...], ...]
    b: tuple[float, ...]

    @classmethod
    def of(cls, member: Member) -> "Baseline":
        W = member.parameters["W1"].tolist()
        b = member.parameters["b1"].ravel().tolist()
        return cls(tuple(map(tuple, W)), tuple(b))

    def member(self, task: str) -> Member:
        return linear_member(np.array(self.W), np.array(self.b), task)


class Classes(NamedTuple):
    """A classifier's labels, with the dtype that brings them back as they were."""

    dtype: str
    values: tuple[Label, ...]

    @classmethod
    def of(cls, classes: Array) -> "Classes":
        dtype = "str" if classes.dtype.kind in "UT" else classes.dtype.name
        if classes.dtype.kind == "M":  # JSON has no dates
            classes = classes.astype(str)
        return cls(dtype, tuple(classes.tolist()))

    def array(self) -> Array:
        """Rebuild the labels. Only known dtypes are taken, since U999999999 would fill the memory."""
        if LABEL_DTYPE.fullmatch(self.dtype):
            with suppress(TypeError, ValueError, OverflowError):
                return np.array(self.values, self.dtype)
        raise InputError(f"a model file cannot hold these classes as {self.dtype}.")


class Description(NamedTuple):
    """A `TableModel` without its large arrays, and the parameters of its estimator."""

    format_version: int
    named: bool  # whether the training data had column names
    target: Column | None
    classes: Classes | None
    threshold: float
    encoder: Encoder
    members: tuple[MemberSpec, ...]
    curves: tuple[LearningCurves, ...]
    baseline: Baseline | None
    estimator: dict[str, Setting]
    # Added in format 2. Older files get the defaults.
    linear_part: MemberSpec | None = None
    bounds: tuple[float, ...] = ()
    class_weights: tuple[float, ...] = ()
    conformal: ConformalIntervals | None = None
    constant_prediction: tuple[float, ...] = ()
    split: Split = Split()
    fingerprint: Fingerprint | None = None
    spellings: dict[str, dict[str, str]] = NO_SPELLINGS
    # Added in format 3.
    earlier_fingerprints: tuple[Fingerprint, ...] = ()
    histograms: tuple[Histogram, ...] = ()
    mean_effects: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, model: TableModel, estimator_parameters: Mapping[str, Any], named: bool) -> "Description":
        """Describe a model, and convert the estimator's parameters to what JSON can hold."""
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
            members=tuple(MemberSpec(member.arch, member.weight) for member in model.members),
            curves=tuple(map(LearningCurves.of, model.histories)),
            baseline=Baseline.of(model.baseline) if model.baseline else None,
            estimator=settings,
            linear_part=MemberSpec(model.linear_part.arch, 1.0) if model.linear_part else None,
            **{name: getattr(model, name) for name in SHARED_FIELDS},
        )

    @property
    def size(self) -> int:
        """Count the numbers that the weights file must hold, at least."""
        total = sum(member.arch.size for member in self.members)
        for lookup in (*self.encoder.lookups, *(cross.lookup for cross in self.encoder.crosses)):
            total += len(lookup.keys) * len(lookup.outputs)
        for text in self.encoder.texts:
            total += sum(len(terms.keys) for terms in text.terms) * len(text.outputs)
        if history := self.encoder.history:
            total += history.size
        return total

    def blank_model(self) -> TableModel:
        """Build the model, with zeros wherever the weights file has the values."""
        history = self.encoder.history
        encoder = replace(
            self.encoder,
            target_encodings=tuple(map(blank_lookup, self.encoder.target_encodings)),
            crosses=tuple(replace(one, lookup=blank_lookup(one.lookup)) for one in self.encoder.crosses),
            texts=tuple(map(blank_text, self.encoder.texts)),
            subject=blank_lookup(self.encoder.subject) if self.encoder.subject else None,
            history=replace(history, table=np.zeros((history.size, 1))) if history else None,
        )
        return TableModel(
            encoder,
            tuple(member.blank() for member in self.members),
            None if self.classes is None else self.classes.array(),
            self.target,
            linear_part=self.linear_part.blank() if self.linear_part else None,
            histories=tuple(curves.history() for curves in self.curves),
            baseline=self.baseline.member(self.members[0].arch.task) if self.baseline else None,
            **{name: getattr(self, name) for name in SHARED_FIELDS},
        )

    def estimator_parameters(self) -> dict[str, Any]:
        """Return the estimator's parameters, with class_weight as a dict again."""
        settings: dict[str, Any] = dict(self.estimator)
        pairs = settings.get("class_weight")
        if isinstance(pairs, tuple):
            if not all(isinstance(pair, tuple) for pair in pairs):
                raise InputError("it is damaged: class_weight must hold pairs of a label and its weight.")
            settings["class_weight"] = dict(pairs)
        return settings

    def check(self) -> None:
        """Refuse a description whose parts do not fit each other. Each check may rely on those before it."""
        require(self.format_version >= 1, "format versions start at 1")
        if self.encoder.history:
            self._check_history(self.encoder.history)
        self._check_encoder()
        self._check_members()
        self._check_outputs()
        self._check_summaries()
        for category in self.encoder.categories:
            require(len(category.unseen) in (0, len(category.levels)), "a category lacks some inputs")
        if self.conformal:
            self._check_intervals(self.conformal)
        for fingerprint in filter(None, [self.fingerprint, *self.earlier_fingerprints]):
            require(all(0 <= mark < 2**64 for mark in fingerprint.marks), "its fingerprint is out of range")

    def _check_encoder(self) -> None:
        """Check the encoder against its columns."""
        encoder = self.encoder
        kinds = {column.name: column.kind for column in encoder.columns}
        require(len(kinds) == len(encoder.columns), "a column's name repeats")

        features = number_features(encoder.columns, encoder.encodings)
        categorical = [name for name, kind in kinds.items() if kind == "categorical"]
        misfit = "its encoder does not fit its columns"
        require([number.name for number in encoder.numbers] == [feature.name for feature in features], misfit)
        require([category.name for category in encoder.categories] == categorical, misfit)
        require(all(0 <= edge.number < len(features) for edge in encoder.edges), misfit)
        require(all(edge.faded_at > EXTRAPOLATION_PEAK for edge in encoder.edges), "a trend fades too soon")

        for category in encoder.categories:
            require(len(category.levels) <= ONE_HOT_WIDTH, "a category has too many inputs")
        for number in encoder.numbers:
            require(all(ramp.low < ramp.high for ramp in number.ramps), "bin edges must rise")
            require(abs(number.direction) <= 1, "a direction must be 1, -1 or 0")
        for text in encoder.texts:
            require(kinds.get(text.column) == "text" and text.terms, misfit)
            for terms in text.terms:
                check_vocabulary(terms.keys)
        for cross in encoder.crosses:
            require(len(cross.columns) == len(cross.values) == 2, misfit)
            check_vocabulary(cross.lookup.keys)
            require(all(type(key) is int and 0 <= key < LARGEST_CODE for key in cross.lookup.keys), misfit)
        for lookup in encoder.lookups:
            check_vocabulary(lookup.keys)
            if isinstance(lookup.keys[0], str):
                fits = kinds.get(lookup.column) == "categorical"
            else:
                are_codes = all(abs(int(key)) <= LARGEST_CODE for key in lookup.keys)
                fits = are_codes and kinds.get(lookup.column) in ("numeric", "date")
            require(fits, "a lookup does not fit its column")

    def _check_history(self, history: SeriesHistory) -> None:
        """Check the sizes of a forecasting model's history."""
        panel = history.panel
        misfit = "its history does not fit its series"
        names = {column.name for column in in_use(self.encoder.columns)}
        require(names.issuperset(panel.time + panel.series), misfit)
        require(len(panel.time) == len(panel.time_weights) > 0 and panel.step > 0, misfit)
        require(history.series and 0 < panel.season <= history.future and history.error_horizons, misfit)
        for record in history.series:
            require(len(record.key) == len(record.label) == len(panel.series), misfit)
            require(len(record.errors) == len(history.error_horizons), misfit)
            require(0 < len(record.targets) == len(history.series[0].effects) <= history.past, misfit)

    def _check_members(self) -> None:
        """Check the input and output sizes of the networks and the linear models."""
        require(self.members, "it has no members")
        weights = [member.weight for member in self.members]
        mean_is_one = math.isclose(sum(weights), len(weights), rel_tol=1e-6)
        require(min(weights) >= 0 and mean_is_one, "the members' weights must have a mean of 1")
        require(all(curves.is_complete for curves in self.curves), "a learning curve is incomplete")

        first = self.members[0].arch
        inputs = self.encoder.width
        outputs = first.layer_sizes[-1]
        for arch, _ in self.members:
            require(arch.layer_sizes[0] == inputs, "a member's input size does not fit the encoder")
            require(
                arch.task == first.task and arch.layer_sizes[-1] == outputs, "the members' outputs differ"
            )
        if self.baseline:
            W, b = self.baseline
            fits = len(W) == len(b) == outputs and all(len(row) == inputs for row in W)
            require(fits, "its baseline does not fit the encoder")
        if self.linear_part:
            require(self.linear_part.arch.layer_sizes == (inputs, outputs), "its linear part does not fit")

    def _check_outputs(self) -> None:
        """Check the classes, the target and the settings for prediction against the networks' output."""
        arch = self.members[0].arch
        outputs = arch.layer_sizes[-1]
        n_classes = {"binary": 2, "multiclass": outputs, "regression": 0}[arch.task]
        classes = [] if self.classes is None else self.classes.array().tolist()
        require(
            len(classes) == len(set(classes)) == n_classes, f"its network needs {n_classes} different classes"
        )
        if self.target:
            kind = "categorical" if n_classes else "numeric"
            require(len(self.target.labels) == n_classes, f"its target needs {n_classes} labels")
            require(self.target.kind == kind, "its target has the wrong kind")
        require(0 <= self.threshold <= 1, "the threshold must lie between 0 and 1")
        require(len(self.bounds) <= 2, "it has more than two bounds")
        require(len(self.constant_prediction) in (0, outputs), "its constant prediction does not fit")
        require(len(self.class_weights) in (0, n_classes), "its class weights do not fit its classes")

    def _check_summaries(self) -> None:
        """Check the histograms and the mean effects against the columns."""
        kinds = {column.name: column.kind for column in in_use(self.encoder.columns)}
        misfit = "its summaries do not fit its columns"
        require(len(self.mean_effects) in (0, self.members[0].arch.layer_sizes[-1]), misfit)
        require(all(len(effects) == len(kinds) for effects in self.mean_effects), misfit)
        for name, rows, shares, edges, limits, design_effects in self.histograms:
            require(name in kinds and (edges is not None or kinds[name] == "categorical"), misfit)
            require(len(shares) == Bins(self.encoder, name, edges).size and len(limits) in (0, 2), misfit)
            require(len(design_effects) in (0, len(shares) + len(edges or ())), misfit)
            require(0 < rows < 2**63 and min(design_effects, default=1) >= 1, misfit)
            require(0 <= min(shares) <= max(shares) <= 1, misfit)

    def _check_intervals(self, intervals: ConformalIntervals) -> None:
        """Check the lengths of the conformal intervals' arrays."""
        knots, mean_errors, slopes, log_factor_range, quantiles, cuts = intervals
        incomplete = "its prediction intervals are incomplete"
        require(0 < len(knots) == len(mean_errors), incomplete)
        require(len(slopes) <= self.encoder.width and len(log_factor_range) == 2, incomplete)
        quantiles_per_group, left_over = divmod(len(quantiles), len(cuts) + 1)
        require(quantiles_per_group > 1 and not left_over, incomplete)


def require(condition: object, problem: str) -> None:
    """Refuse the model as damaged unless the condition holds."""
    if not condition:
        raise InputError(f"the model is damaged: {problem}.")


def check_vocabulary(keys: Sequence[Any]) -> None:
    """Require at least one key, and no key twice."""
    require(0 < len(keys) == len(set(keys)), "a vocabulary is empty, or repeats itself")


def blank_lookup(lookup: Lookup) -> Lookup:
    """Give a lookup a table of zeros, with a row for each key and one for unknown keys."""
    return replace(lookup, table=np.zeros((len(lookup.keys) + 1, len(lookup.outputs))))


def blank_text(text: Text) -> Text:
    """Give each vocabulary of a text column a table of zeros, with a row for each term."""
    width = len(text.outputs) + 1
    blank_terms = [replace(terms, table=np.zeros((len(terms.keys), width))) for terms in text.terms]
    return replace(text, terms=tuple(blank_terms))
