"""What a diagnosis found."""

from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

from keras_dnn.display import NotebookDisplay


@dataclass(frozen=True)
class Cause:
    """One reason why a model does not learn, with its fix and the evidence for it.

    Attributes
    ----------
    name : str
        The kind of fault, such as "unscaled inputs".
    seen : str
        The symptom, as a sentence.
    change : str
        The fix, usually as a line of code.
    confirmed : bool
        Whether retraining showed that the fix lowers the validation loss.
    loss_without, loss_with : float or None
        The validation losses of two retrained copies that differ only in the fix. A loss is NaN if the
        training diverged, and None if Keras raised an error or there was no fix to try.

    Examples
    --------
    >>> cause = Cause("rate too high", "The loss becomes NaN.", "SGD(learning_rate=0.1)", True, 0.69, 0.12)
    >>> cause.evidence
    'Confirmed: a copy with this change has a loss of 0.12, and a copy without it has 0.69.'
    """

    name: str
    seen: str
    change: str
    confirmed: bool
    loss_without: float | None = None
    loss_with: float | None = None

    @property
    def evidence(self) -> str:
        """Say in a sentence what retraining showed."""
        if self.loss_with is None:
            return "Not confirmed by retraining."
        verdict = "Confirmed" if self.confirmed else "Not confirmed"
        return (
            f"{verdict}: a copy with this change has a loss of {format_loss(self.loss_with)}, "
            f"and a copy without it {describe_outcome('has', self.loss_without)}."
        )

    def __str__(self) -> str:
        return f"{self.seen} Change: {self.change}. {self.evidence}"


@dataclass(frozen=True)
class LayerReport:
    """The statistics of one layer with a kernel, in a copy of the model without any fix.

    Attributes
    ----------
    name : str
        The layer's name.
    activation : str or None
        The name of its activation.
    output_size, gradient_size : float
        The root mean square of its output, and of its kernel's gradient, before training.
    moved : float or None
        The norm of the kernel's change in training, divided by its initial norm. None if that was zero.

    Examples
    --------
    >>> layers = [LayerReport("first", "tanh", 0.5, 1e-9, 0.0), LayerReport("last", "linear", 0.4, 0.1, 0.8)]
    >>> min(layers, key=lambda layer: layer.gradient_size).name
    'first'
    """

    name: str
    activation: str | None
    output_size: float
    gradient_size: float
    moved: float | None


@dataclass(frozen=True)
class Diagnosis(NotebookDisplay):
    """The result of `diagnose`. Print it for a report.

    Attributes
    ----------
    causes : list of Cause
        The faults that were found.
    notes : list of str
        Fixes that were tried and not needed, and what was not checked.
    layers : list of LayerReport
        The statistics of each layer with a kernel.
    measure : str
        The name of the loss, and the rows on which it was measured.
    steps : int
        The number of updates for which each copy trained.
    loss, repaired_loss : float or None
        The loss of an unchanged copy, and of one with the fixes to the model and the data. None if Keras
        raised an error.
    guessing_loss : float
        The loss of the best constant prediction.

    Examples
    --------
    >>> import keras, keras_dnn, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = keras.Sequential([keras.layers.Dense(1, activation="softmax")])
    >>> model.compile("adam", "binary_crossentropy")
    >>> diagnosis = keras_dnn.diagnose(model, X, X[:, 0] > 0)
    >>> diagnosis.healthy, diagnosis.repaired_loss < diagnosis.loss
    (False, True)
    """

    causes: list[Cause]
    notes: list[str]
    layers: list[LayerReport]
    measure: str
    steps: int
    loss: float | None
    repaired_loss: float | None
    guessing_loss: float

    @property
    def healthy(self) -> bool:
        """Tell whether no cause was found."""
        return not self.causes

    @property
    def headline(self) -> str:
        """Say how many causes were found, and how many of them were confirmed."""
        if self.healthy:
            return "Healthy: no fault found."
        noun = "cause" if len(self.causes) == 1 else "causes"
        confirmed = sum(cause.confirmed for cause in self.causes)
        return f"Found {len(self.causes)} {noun}, {confirmed} confirmed by retraining."

    @property
    def summary(self) -> str:
        """Compare the unchanged model's loss with that of a constant prediction."""
        return (
            f"Losses are {self.measure}. "
            f"In {self.steps:,} steps an unchanged copy {describe_outcome('reaches', self.loss)}; "
            f"always giving the same answer scores {format_loss(self.guessing_loss)}."
        )

    def __str__(self) -> str:
        causes = [
            f"{number}. {cause.seen}\n   Change: {cause.change}\n   {cause.evidence}"
            for number, cause in enumerate(self.causes, 1)
        ]
        notes = [f"Note: {note}" for note in self.notes]
        return "\n\n".join([self.headline, *causes, self.summary, *notes])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Return the fields in JSON's types. JSON has no NaN, so a loss that diverged is the string "nan"."""

        def without_nan(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                name: "nan" if isinstance(value, float) and not isfinite(value) else value
                for name, value in fields
            }

        return {"healthy": self.healthy} | asdict(self, dict_factory=without_nan)


def format_loss(loss: float) -> str:
    """Write a loss to three significant digits, or in full if it is in the thousands."""
    if not isfinite(loss):
        return "NaN"
    return f"{loss:,.0f}" if 1000 <= loss < 1e6 else f"{loss:.3g}"


def describe_outcome(verb: str, loss: float | None) -> str:
    """Finish a sentence about how a copy's training ended."""
    return "stops with an error" if loss is None else f"{verb} {format_loss(loss)}"
