"""The scikit-learn face of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from keras_dnn.errors import InputError, Notice, Option, warn
from keras_dnn.files import AnyPath
from keras_dnn.progress import OnProgress
from keras_dnn.tables import AS_ASKED, MAX_CLASSES, as_frame, check_width, describe_frame, positional
from keras_dnn.tabular.config import PARAMETERS, Config, share
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.export.model_file import from_bytes, read_saved, save_model, subject_notices, to_bytes
from keras_dnn.tabular.fitting import decision_notices, fit
from keras_dnn.tabular.inspection.drift import DriftCounter, TrainingSummary
from keras_dnn.tabular.inspection.integrated_gradients import integrated_gradients
from keras_dnn.tabular.labels import class_weights, target_column, with_positive
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.prediction import intervals
from keras_dnn.tabular.preparation import SplitRequest, check_memory, prepare
from keras_dnn.tabular.preprocessing.inputs import Inputs, to_inputs, unnamed_columns
from scratch_ref import History
from scratch_ref.notation import Array

MAX_SPARSE_CELLS = 500_000_000  # a sparse matrix is made dense
FAMILIAR: WeakKeyDictionary[TableModel, TrainingSummary] = WeakKeyDictionary()


class DNNEstimator(BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share. docs/estimators.md describes each parameter.

    A parameter left at "auto" follows the data. Any other value applies to every member, as given.
    """

    model_: TableModel

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | str = "auto",
        *,
        activation: str | Sequence[str] = "auto",
        optimizer: str = "adamw",
        learning_rate: float | str = "auto",
        schedule: str = "cosine",
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        dropout: float | str = "auto",
        l2: float = 0.0,
        weight_decay: float | str = "auto",
        batch_norm: bool = False,
        early_stopping: bool | str = "auto",
        members: int | str = "auto",
        bins: int | str = "auto",
        loss: str = "auto",
        quantile: float | None = None,
        min_frequency: int = 3,
        subject_offsets: bool = True,
        drop_outliers: bool = True,
        clip: bool = True,
        positive: object = None,
        class_weight: dict[Any, float] | str | None = None,
        threshold: float = 0.5,
        costs: Sequence[float] | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        dtype: str = "float32",
        engine: str = "keras",
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        given = locals()  # scikit-learn reads the parameters from this signature, which follows Config
        for name in PARAMETERS:
            setattr(self, name, given[name])

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        time: Any = None,
        group: Any = None,
        split: str = "auto",
        on_progress: OnProgress = None,
    ) -> Self:
        """X is an array, or a frame that may hold text, dates and gaps.

        `time` and `group` name a column, or hold a value for each row. `on_progress` is called with the share
        of the work that is done. Unless the fit succeeds, the estimator stays as it was.
        """
        config, wishes, notices = (
            Config(**self.get_params()),
            SplitRequest(time, group, split).check(),
            list[Notice](),
        )
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if pd.isna(np.asarray(y, object if isinstance(y, list) else None)).any():
            raise InputError("y contains NaN or other missing values; leave those rows out.")
        frame = as_frame(X)
        X = self._array(X, numeric=True) if frame is None else frame
        check_consistent_length(X, y)
        check_width(X.shape[1])
        if not len(X):
            raise InputError("X has no rows.")
        task, truth, classes = self._targets(y)
        outcome = y if truth.ndim == 1 else truth[:, 0]
        columns = (
            unnamed_columns(X.shape[1]) if frame is None else describe_frame(frame, notices.append, outcome)
        )
        name = getattr(y, "name", None)  # of a Series: `evaluate` then finds the answers in a file
        target = target_column(name, classes) if isinstance(name, str) else None
        weight = checked_weights(sample_weight, len(X))
        check_memory(len(X), columns)
        dataset = Dataset(columns, to_inputs(X, columns), truth, task, classes, target, weight, frame=frame)
        dataset = with_positive(dataset, config.positive)
        if config.class_weight is not None and classes is not None:  # as in scikit-learn, it weighs the rows
            by_class = class_weights(config.class_weight, dataset)[dataset.truth]
            by_class *= 1 if weight is None else weight
            dataset = replace(dataset, weight=checked_weights(by_class, len(X)))
            config = replace(config, class_weight=None)

        ignored = [j for j, column in enumerate(columns) if column.kind == "ignored"]
        unused = (
            None
            if frame is None
            else frame.iloc[:, ignored].set_axis([columns[j].name for j in ignored], axis=1)
        )
        dataset, found = prepare(dataset, config, wishes, unused)
        for notice in (*notices, *found, *split_notice(dataset)):
            warn(notice)
        model = fit(dataset, config, on_progress)
        for notice in decision_notices(model, config, dataset):
            warn(notice)
        named = frame is not None and all(isinstance(label, str) for label in frame.columns)
        return self._become(model, named)

    def _become(self, model: TableModel, named: bool) -> Self:
        """In one step, so that an interrupt cannot leave it half new."""
        state = {name: value for name, value in vars(self).items() if name != "feature_names_in_"}
        state |= {"model_": model, "n_features_in_": len(model.columns)}
        if named:
            state["feature_names_in_"] = np.array([column.name for column in model.columns], object)
        self.__dict__ = state
        return self

    def _targets(self, y: Any) -> tuple[str, Array, Array | None]:
        """The task, the truth as a Dataset holds it, and the classes."""
        raise NotImplementedError

    def _model(self) -> TableModel:
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        return self.model_

    def _array(self, X: Any, numeric: bool) -> Array:
        if issparse(X):
            if np.prod(X.shape, dtype=float) > MAX_SPARSE_CELLS:
                raise InputError(
                    f"A sparse X may have at most {MAX_SPARSE_CELLS:,} cells; got shape {X.shape}."
                )
            X = X.toarray()
        finite = "allow-nan" if numeric else False
        return np.asarray(
            check_array(X, dtype="numeric" if numeric else None, ensure_all_finite=finite, estimator=self)
        )

    def _inputs(self, X: Any) -> Inputs:
        """Columns are matched by name where both sides have names, and otherwise by position."""
        model, frame = self._model(), as_frame(X)
        columns = model.columns
        by_position = not hasattr(self, "feature_names_in_") and columns[0].name.startswith("column_")
        if frame is None or (by_position and columns[0].name not in frame.columns):
            frame = self._array(X, numeric=all(column.kind == "numeric" for column in columns))
            if frame.shape[1] != len(columns):
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{len(columns)} features as input."
                )
        inputs = to_inputs(frame, columns, warn)
        if self.model_ not in FAMILIAR:
            FAMILIAR[self.model_] = TrainingSummary(model)
        for notice in DriftCounter(model, FAMILIAR[self.model_]).count(inputs).notices():
            warn(notice)
        return inputs

    def predict(self, X: Any) -> Array:
        model = self._model()
        return model.predictions(model.outputs(self._inputs(X)))

    def reasons(self, X: Any) -> pd.DataFrame:
        """How far each column moved each row's prediction from a typical row's."""
        return integrated_gradients(self._model(), self._inputs(X))

    def encode(self, X: Any) -> Array:
        """The matrix that `keras_model_` takes."""
        return np.asarray(self._model().encoder.encode(self._inputs(X)), float)

    @property
    def histories_(self) -> tuple[History, ...]:
        """Each member's learning curves. For regression, the losses are of the standardised target."""
        return self._model().histories

    @property
    def split_(self) -> Any:
        """How the rows were found to depend on each other: its `kind`, `column` and `reason`."""
        return self._model().split

    @property
    def keras_model_(self) -> Any:
        """A new stock Keras model with the trained weights: the encoded matrix in, ŷ out."""
        from keras_dnn.tabular.export.formats import keras_model

        return keras_model(self._model(), raw=False)

    def save(self, path: AnyPath) -> None:
        """Write one .keras file, which `keras_dnn.load` and plain Keras both open."""
        save_model(self._model(), self.get_params(), path, named=hasattr(self, "feature_names_in_"))
        for notice in subject_notices(self.model_):
            warn(notice)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as the bytes of its file, which every later release can read."""
        state = dict(vars(self))
        if "model_" in state:
            state["model_"] = to_bytes(self.model_, {}, named=True)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = Config().parameters | state  # a later release may have more parameters
        if "model_" in state:
            self.model_ = from_bytes(state["model_"]).model

    def __dir__(self) -> list[str]:
        """scikit-learn, notebooks and editors try every attribute listed, which would build a Keras model."""
        return [name for name in object.__dir__(self) if name != "keras_model_" and hasattr(self, name)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class DNNClassifier(ClassifierMixin, DNNEstimator):  # type: ignore[misc]
    """An average of dense networks that classifies rows."""

    __module__ = "keras_dnn"  # the name that a pickle holds, whichever file the class is in

    @property
    def classes_(self) -> Any:
        """Sorted, as scikit-learn's scorers expect."""
        return np.sort(np.asarray(self._model().classes))

    @property
    def positive_(self) -> Any:
        """Of two classes, the one that the threshold, ŷ and the reasons refer to; otherwise None."""
        model = self._model()
        return np.asarray(model.classes)[1] if model.task == "binary" else None

    @property
    def threshold_(self) -> float | None:
        """The probability from which `positive_` is predicted."""
        model = self._model()
        return model.cutoff if model.task == "binary" else None

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        model = self._model()
        probabilities, order = (
            model.probabilities(model.outputs(self._inputs(X))),
            np.argsort(np.asarray(model.classes)),
        )
        return probabilities if (np.diff(order) > 0).all() else probabilities[:, order]

    def _model(self) -> TableModel:
        """A threshold that was given plays no part in training, so it may be changed afterwards."""
        model = super()._model()
        was_chosen = any(getattr(self, name) is not None for name in ("costs", "min_precision", "min_recall"))
        if self.threshold == model.threshold or (was_chosen and self.threshold == Config.threshold):
            return model
        return replace(model, threshold=share("threshold", self.threshold))

    def _targets(self, y: Any) -> tuple[str, Array, Array | None]:
        # scikit-learn would turn nullable integers and booleans into floats.
        y = column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(f"y must have 2 to {MAX_CLASSES:,} classes; got {len(classes):,} class(es)")
        return "binary" if len(classes) == 2 else "multiclass", codes, classes


class DNNRegressor(RegressorMixin, DNNEstimator):  # type: ignore[misc]
    """An average of dense networks that predicts one or more numbers for each row."""

    __module__ = "keras_dnn"

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """A lower and an upper end for each row, which hold the truth in this share of rows."""
        return intervals(self._model(), self._inputs(X), level)

    def _targets(self, y: Any) -> tuple[str, Array, Array | None]:
        Y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return "regression", Y.ravel() if Y.size == len(Y) else Y, None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def load(path: AnyPath) -> DNNEstimator:
    """The fitted DNNClassifier or DNNRegressor in a model file. It predicts without TensorFlow."""
    return fitted_estimator(*read_saved(path))


def fitted_estimator(
    model: TableModel, parameters: Mapping[str, Any], named: bool | None = None
) -> DNNEstimator:
    if named is None:
        named = not {column.name for column in model.columns} <= set(positional(len(model.columns) + 1))
    # A parameter that another version had plays no part in prediction, so it need not stand in the way.
    known = {name: parameters[name] for name in PARAMETERS if name in parameters}
    if all(known.get(name) is None for name in ("costs", "min_precision", "min_recall")):
        known["threshold"] = model.threshold
    return (DNNRegressor if model.classes is None else DNNClassifier)(**known)._become(model, named)


def split_notice(dataset: Dataset) -> list[Notice]:
    kind, column, reason = dataset.split
    if kind == "random" or reason == AS_ASKED:
        return []
    return [
        Notice(
            f"The rows depend on each other through {column!r}: {reason}. The members validate by {kind}, ",
            "and a random cross-validation would score too well. To treat them as independent, fit with ",
            Option("split", "random"),
            ".",
            topic="split",
            column=column,
        )
    ]


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weight: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (rows,):
        raise InputError(f"sample_weight must have shape ({rows},); got {weight.shape}")
    if weight.min() < 0 or not weight.any():
        raise InputError("weights must not be negative, and must not be all zero")
    return weight
