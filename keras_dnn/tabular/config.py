"""The hyperparameters of a fit, and their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from time import monotonic
from typing import Any, Literal, TypeVar

import numpy as np

from keras_dnn.errors import InputError, Option
from keras_dnn.tables import locate
from keras_dnn.tabular.dataset import Dataset
from scratch_ref import Architecture, Settings
from scratch_ref.checks import float32_value, one_of, whole_number

Auto = Literal["auto"]  # follows the table
T = TypeVar("T")

# Far beyond what helps. They turn a typing error into a message, where it would exhaust the memory.
MAX_MEMBERS = 500
MAX_BINS = 256
MAX_HORIZON = 10_000
THRESHOLD_GOALS = ("costs", "min_precision", "min_recall")  # each has the threshold chosen on held-out rows
DECISIONS = ("threshold", *THRESHOLD_GOALS)
TINY_BUDGET = 1  # seconds. Below it, time is better spent on one member's epochs than on anything else.


@dataclass(frozen=True)
class Config:
    """The estimators' parameters, checked and frozen. `DNNEstimator` describes each of them."""

    hidden_layer_sizes: Sequence[int] | int | Auto = "auto"
    activation: str | Sequence[str] = "auto"
    optimizer: str = "adamw"
    learning_rate: float | Auto = "auto"
    schedule: str = "cosine"
    epochs: int | Auto = "auto"
    batch_size: int | Auto = "auto"
    dropout: float | Auto = "auto"
    l2: float = 0.0
    weight_decay: float | Auto = "auto"
    batch_norm: bool = False
    early_stopping: bool | Auto = "auto"
    members: int | Auto = "auto"
    bins: int | Auto = "auto"
    loss: str = "auto"
    quantile: float | None = None
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = None
    horizon: int | Auto = "auto"
    holidays: str | None = None
    min_frequency: int = 3
    subject_offsets: bool = True
    drop_outliers: bool = True
    clip: bool = True
    positive: object = None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    threshold: float = 0.5
    costs: Sequence[float] | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    seconds: float | None = None
    dtype: str = "float32"
    engine: str = "keras"
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = None

    def __post_init__(self) -> None:
        """Refuse what no table could make right."""
        if not isinstance(self.dtype, str):
            object.__setattr__(self, "dtype", np.dtype(self.dtype).name)  # the way round frozen=True
        one_of("dtype", self.dtype, ("float32", "float64"))
        one_of("engine", self.engine, ("keras", "numpy"))
        _check_range("members", unless_auto(self.members, 1), 1, MAX_MEMBERS)
        _check_range("bins", unless_auto(self.bins, 0), 0, MAX_BINS)
        _check_range("horizon", unless_auto(self.horizon, 0), 0, MAX_HORIZON)
        whole_number("min_frequency", self.min_frequency)
        if self.seconds is not None and not (isinstance(self.seconds, Real) and 0 < self.seconds < np.inf):
            raise InputError(Option("seconds"), f" must be a number above 0; got {self.seconds!r}")
        if self.early_stopping not in (True, False, "auto"):
            raise InputError(f"early_stopping must be True, False or auto; got {self.early_stopping!r}")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, int | np.integer) and self.n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0; got {self.n_jobs!r}")
        if not isinstance(self.random_state, np.random.RandomState | None):
            _check_range("the seed", self.random_state, 0, 2**32 - 1)
        if self.quantile is not None and self.loss not in ("auto", "quantile"):
            raise InputError(Option("quantile"), " goes with ", Option("loss", "quantile"), " only.")
        # Architecture and Settings check the remaining parameters, so build one of each.
        self.architecture(1, 1, "regression", (128, 128, 128), "relu", 0)
        self.settings(learning_rate=1, epochs=1, batch_size=1, weight_decay=0)
        self._check_decision()

    def _check_decision(self) -> None:
        """Check the parameters that turn probabilities into a predicted class."""
        check_fraction("threshold", self.threshold)
        for name in ("min_precision", "min_recall"):
            if getattr(self, name) is not None:
                check_fraction(name, getattr(self, name))
        if self.costs is not None and not (
            np.shape(self.costs) == (2,) and all(float32_value("a cost", cost) for cost in self.costs)
        ):
            raise InputError(f"costs must be two numbers above 0, such as 1,5; got {self.costs!r}")
        if isinstance(self.class_weight, Mapping):
            for weight in self.class_weight.values():
                float32_value("a class's weight", weight)
        elif self.class_weight not in (None, "balanced"):
            raise InputError(
                f"class_weight must be balanced, or a weight by label; got {self.class_weight!r}"
            )
        # Class weights would move a threshold away from the point that was chosen for it.
        for names in (DECISIONS, ("class_weight", *THRESHOLD_GOALS)):
            given = self.changed(*names)
            if len(given) > 1:
                raise InputError(given[0], " and ", given[1], " both set the threshold. Keep one.")

    def check_target(self, dataset: Dataset) -> None:
        """Refuse parameters that do not suit the dataset's task or its target's values."""
        task = dataset.task
        for names, is_suited, need in (
            ([*DECISIONS, "positive"], task == "binary", "a target with two classes"),
            (["class_weight"], task != "regression", "a target with classes"),
            (["loss", "quantile"], task == "regression", "a target of numbers"),
        ):
            given = self.changed(*names)
            if given and not is_suited:
                raise InputError(given[0], f" needs {need}, and the task is {task}.")
        if self.loss == "poisson" and (dataset.y.min() < 0 or not dataset.y.any(axis=0).all()):
            raise InputError(
                Option("loss", "poisson"), " needs a target that is never negative, and not all 0."
            )
        self.directions(dataset)  # for its checks

    def directions(self, dataset: Dataset) -> dict[str, int]:
        """Check `monotonic_cst` against the dataset, and return each monotone column's direction, 1 or −1."""
        option = Option("monotonic_cst")
        given = self.monotonic_cst
        names = [column.name for column in dataset.columns]
        if given is None:
            return {}
        if isinstance(given, Mapping):
            by_position = dict(zip(locate(list(given), names), given.values(), strict=True))
        elif isinstance(given, Sequence | np.ndarray) and len(given) == len(names):
            by_position = dict(enumerate(given))
        else:
            raise InputError(option, f" must be a dict, or a list of {len(names)} values; got {given!r}.")

        directions: dict[str, int] = {}
        for j, direction in by_position.items():
            column = dataset.columns[j]
            if not isinstance(direction, Real) or direction not in (1, -1, 0):
                raise InputError(option, f" takes 1, -1 or 0 for each column; got {direction!r}.")
            if direction and (column.kind in ("categorical", "text") or column.period):
                kind = "cyclical" if column.period else column.kind
                raise InputError(option, f" needs numbers or dates, and column {column.name!r} is {kind}.")
            if direction:
                directions[column.name] = int(direction)
        if directions and dataset.task == "multiclass":
            raise InputError(option, " needs a target of numbers or two classes, and the task is multiclass.")
        return directions

    def changed(self, *names: str) -> list[Option]:
        """List those of the named parameters that differ from their default."""
        return [
            Option(name) for name in names if not np.array_equal(getattr(self, name), getattr(Config, name))
        ]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARAMETERS}

    @property
    def is_linear(self) -> bool:
        """Whether this is plain linear or logistic regression: no hidden layer, and no bins."""
        return self.bins == 0 and np.size(self.hidden_layer_sizes) == 0

    @property
    def has_tiny_budget(self) -> bool:
        """Whether `seconds` is so short that a fit skips relevance, and uses few bins and one style."""
        return self.seconds is not None and self.seconds < TINY_BUDGET

    @property
    def may_forecast(self) -> bool:
        """Whether a series may be forecast from its latest values. That would undo a quantile, for one."""
        suits_loss = self.quantile is None and self.loss not in ("poisson", "quantile")
        return self.horizon != 0 and suits_loss and not self.is_linear

    def with_time_left(self, begun: float, share: float = 1.0) -> "Config":
        """Cut the time budget, if there is one, to a share of what is left of it since `begun`."""
        if self.seconds is None:
            return self
        return replace(self, seconds=max(share * (begun + self.seconds - monotonic()), 1e-3))

    def random(self) -> np.random.Generator:
        """Make a generator from `random_state`. Each call with an integer seed starts the same stream."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state)

    def architecture(
        self, inputs: int, outputs: int, task: str, hidden: tuple[int, ...], activation: str, dropout: float
    ) -> Architecture:
        """Describe one member's network. `hidden`, `activation` and `dropout` stand in for "auto"."""
        activations = unless_auto(self.activation, activation)
        if not isinstance(activations, str):  # one for each hidden layer, which sets the depth
            hidden = hidden[:1] * len(activations)
        hidden_sizes = np.ravel(unless_auto(self.hidden_layer_sizes, hidden)).tolist()
        return Architecture(
            (inputs, *hidden_sizes, outputs),
            activations,
            task,
            dropout=unless_auto(self.dropout, dropout),
            batch_norm=bool(self.batch_norm),
            l2=self.l2,
            loss=self.loss if self.quantile is None else "quantile",
            quantile=0.5 if self.quantile is None else self.quantile,
        )

    def settings(self, learning_rate: float, epochs: int, batch_size: int, weight_decay: float) -> Settings:
        """Describe one member's training. The arguments stand in for "auto"."""
        epochs = whole_number("epochs", unless_auto(self.epochs, epochs))
        is_adamw = self.optimizer == "adamw"
        usual_decay = weight_decay if is_adamw and not self.is_linear else 0.0
        return Settings(
            optimizer=self.optimizer,
            learning_rate=unless_auto(self.learning_rate, learning_rate),
            schedule=self.schedule,
            **epoch_settings(epochs),
            batch_size=unless_auto(self.batch_size, batch_size),
            beta_2=0.95 if is_adamw else 0.999,
            weight_decay=unless_auto(self.weight_decay, usual_decay),
            calibrate=True,
        )


PARAMETERS = tuple(field.name for field in fields(Config))


def pop_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Take the estimator's parameters out of a function's keywords, and return them."""
    return {name: options.pop(name) for name in PARAMETERS if name in options}


def chooses_threshold(parameters: Mapping[str, Any]) -> bool:
    """Tell whether these parameters have the decision threshold chosen on held-out rows."""
    return any(parameters.get(name) is not None for name in THRESHOLD_GOALS)


def epoch_settings(epochs: int) -> dict[str, Any]:
    """Give the early-stopping patience and the weight averaging that suit a run of so many epochs."""
    # A moving average of the weights is steadier than they are, but in a short run it lags too far behind.
    if epochs >= 40:
        averaging = 0.7
    elif epochs >= 20:
        averaging = 0.5
    else:
        averaging = 0.0
    return {"epochs": epochs, "patience": max(epochs // 4, 10), "averaging": averaging}


def unless_auto(value: T | Auto, usual: T) -> T:
    """Return the user's value, or the usual one in place of "auto"."""
    return usual if isinstance(value, str) and value == "auto" else value


def check_fraction(name: str, value: Any) -> float:
    """Return the value as a float, if it is a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must lie between 0 and 1; got {value!r}")
    return float(value)


def _check_range(name: str, value: Any, least: int, most: int) -> None:
    if whole_number(name, value, least=least) > most:
        raise InputError(f"{name} must be at most {most:,}; got {value}")
