"""What a diagnosis found."""

from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

from keras_dnn.display import NotebookDisplay


@dataclass(frozen=True)
class Cause:
    """`loss_without` and `loss_with` are those of two retrained copies that differ only by `change`.

    A loss is NaN if the training diverged, and None if Keras refused or there was nothing to try.
    """

    name: str
    seen: str
    change: str
    confirmed: bool
    loss_without: float | None = None
    loss_with: float | None = None

    @property
    def evidence(self) -> str:
        if self.loss_with is None:
            return "Not confirmed by retraining."
        without = "stops with an error" if self.loss_without is None else f"has {figure(self.loss_without)}"
        verdict, loss = "Confirmed" if self.confirmed else "Not confirmed", figure(self.loss_with)
        return f"{verdict}: a copy with this change has a loss of {loss}, and a copy without it {without}."

    def __str__(self) -> str:
        return f"{self.seen} Change: {self.change}. {self.evidence}"


@dataclass(frozen=True)
class LayerReport:
    """A layer of the unchanged copy. A size is a root mean square."""

    name: str
    activation: str | None
    output_size: float  # at the start
    gradient_size: float  # of its kernel, at the start
    moved: float | None  # how far training took the kernel, as a share of its size; None if that was zero


@dataclass(frozen=True)
class Diagnosis(NotebookDisplay):
    causes: list[Cause]
    notes: list[str]  # what looked odd but did no harm, and what was not checked
    layers: list[LayerReport]
    measure: str  # what the losses are
    steps: int  # for which each copy trained
    loss: float | None  # of a copy with no change
    repaired_loss: float | None  # of a copy with the changes to the model and the data
    guessing_loss: float  # of the best constant answer

    @property
    def healthy(self) -> bool:
        return not self.causes

    @property
    def headline(self) -> str:
        if self.healthy:
            return "Healthy: no fault found."
        count, confirmed = len(self.causes), sum(cause.confirmed for cause in self.causes)
        return f"Found {count} {'cause' if count == 1 else 'causes'}, {confirmed} confirmed by retraining."

    @property
    def summary(self) -> str:
        outcome = "stops with an error" if self.loss is None else f"reaches {figure(self.loss)}"
        return (
            f"Losses are {self.measure}. In {self.steps:,} steps an unchanged copy {outcome}; "
            f"always giving the same answer scores {figure(self.guessing_loss)}."
        )

    def __str__(self) -> str:
        causes = [
            f"{number}. {cause.seen}\n   Change: {cause.change}\n   {cause.evidence}"
            for number, cause in enumerate(self.causes, 1)
        ]
        return "\n\n".join([self.headline, *causes, self.summary, *(f"Note: {note}" for note in self.notes)])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """JSON has no NaN, so a loss that diverged is the string "nan"."""

        def plain(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: "nan" if isinstance(v, float) and not isfinite(v) else v for k, v in pairs}

        return {"healthy": self.healthy} | asdict(self, dict_factory=plain)


def figure(loss: float) -> str:
    return f"{loss:,.0f}" if 1000 <= loss < 1e6 else f"{loss:.3g}" if isfinite(loss) else "NaN"
