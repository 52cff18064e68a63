"""Everything that a user can set about a fit. docs/estimators.md describes each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal, TypeVar

import numpy as np

from keras_dnn.errors import InputError, Option
from scratch_ref import Architecture, Settings
from scratch_ref.checks import float32_value, one_of, whole_number

Auto = Literal["auto"]  # follows the table
T = TypeVar("T")

MAX_MEMBERS, MAX_BINS = 500, 256
DECISIONS = ("threshold", "costs", "min_precision", "min_recall")  # each settles the threshold


@dataclass(frozen=True)
class Config:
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
    dtype: str = "float32"
    engine: str = "keras"
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | None = None

    def __post_init__(self) -> None:
        """Refuse what no table could make right."""
        dtype = self.dtype if isinstance(self.dtype, str) else np.dtype(self.dtype).name
        vars(self).update(dtype=one_of("dtype", dtype, ("float32", "float64")))
        one_of("engine", self.engine, ("keras", "numpy"))
        _at_most("members", chosen(self.members, 1), 1, MAX_MEMBERS)
        _at_most("bins", chosen(self.bins, 0), 0, MAX_BINS)
        whole_number("min_frequency", self.min_frequency)
        if self.early_stopping not in (True, False, "auto"):
            raise InputError(f"early_stopping must be True, False or auto; got {self.early_stopping!r}")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, int | np.integer) and self.n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0; got {self.n_jobs!r}")
        if not isinstance(self.random_state, np.random.RandomState | None):
            _at_most("the seed", self.random_state, 0, 2**32 - 1)
        if self.quantile is not None and self.loss not in ("auto", "quantile"):
            raise InputError(Option("quantile"), " goes with ", Option("loss", "quantile"), " only.")
        self.architecture(1, 1, "regression", (128, 128, 128), "relu", 0)
        self.settings(learning_rate=1, epochs=1, batch_size=1)
        self._check_decision()

    def _check_decision(self) -> None:
        for name in ("threshold", "min_precision", "min_recall"):
            if name == "threshold" or getattr(self, name) is not None:
                share(name, getattr(self, name))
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
        for names in (DECISIONS, ("class_weight", *DECISIONS[1:])):
            if len(rivals := self.changed(*names)) > 1:
                raise InputError(rivals[0], " and ", rivals[1], " both set the threshold. Keep one.")

    def check_task(self, task: str, classes: int) -> None:
        for names, fits, need in (
            ([*DECISIONS, "positive"], task == "binary", "a target with two classes"),
            (["class_weight"], classes > 0, "a target with classes"),
            (["loss", "quantile"], task == "regression", "a target of numbers"),
        ):
            if not fits and (given := self.changed(*names)):
                raise InputError(given[0], f" needs {need}, and the task is {task}.")

    def changed(self, *names: str) -> list[Option]:
        return [
            Option(name) for name in names if not np.array_equal(getattr(self, name), getattr(Config, name))
        ]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PARAMETERS}

    @property
    def is_linear(self) -> bool:
        """Plain linear or logistic regression."""
        return self.bins == 0 and np.size(self.hidden_layer_sizes) == 0

    def random(self) -> np.random.Generator:
        state = self.random_state
        return np.random.default_rng(
            state.randint(2**31) if isinstance(state, np.random.RandomState) else state
        )

    def architecture(
        self, inputs: int, outputs: int, task: str, hidden: tuple[int, ...], activation: str, dropout: float
    ) -> Architecture:
        """The last three arguments stand in for "auto"."""
        activations = chosen(self.activation, activation)
        hidden = hidden if isinstance(activations, str) else hidden[:1] * len(activations)
        return Architecture(
            (inputs, *np.ravel(chosen(self.hidden_layer_sizes, hidden)).tolist(), outputs),
            activations,
            task,
            dropout=chosen(self.dropout, dropout),
            batch_norm=bool(self.batch_norm),
            l2=self.l2,
            loss=self.loss if self.quantile is None else "quantile",
            quantile=0.5 if self.quantile is None else self.quantile,
        )

    def settings(self, *, learning_rate: float, epochs: int, batch_size: int) -> Settings:
        """The arguments stand in for "auto"."""
        epochs, decays = whole_number("epochs", chosen(self.epochs, epochs)), self.optimizer == "adamw"
        return Settings(
            optimizer=self.optimizer,
            learning_rate=chosen(self.learning_rate, learning_rate),
            schedule=self.schedule,
            **pace(epochs),
            batch_size=chosen(self.batch_size, batch_size),
            beta_2=0.95 if decays else 0.999,
            weight_decay=chosen(self.weight_decay, 0.05 if decays and not self.is_linear else 0.0),
            calibrate=True,
        )


PARAMETERS = tuple(field.name for field in fields(Config))


def pace(epochs: int) -> dict[str, Any]:
    """The Settings that go with a run of this length."""
    averaging = 0.7 if epochs >= 40 else 0.5 if epochs >= 20 else 0.0
    return {"epochs": epochs, "patience": max(epochs // 4, 10), "averaging": averaging}


def chosen(value: T | Auto, usual: T) -> T:
    return usual if isinstance(value, str) and value == "auto" else value


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must lie between 0 and 1; got {value!r}")
    return float(value)


def _at_most(name: str, value: Any, least: int, most: int) -> None:
    if whole_number(name, value, least=least) > most:
        raise InputError(f"{name} must be at most {most:,}; got {value}")
