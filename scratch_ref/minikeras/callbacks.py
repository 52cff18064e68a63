"""A callback is an object whose methods `fit` calls as it goes. Even the history is one."""

from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any

from scratch_ref.checks import one_of
from scratch_ref.errors import InputError

Logs = dict[str, float]


class Callback:
    """The hooks that `fit` calls. A subclass overrides those that it needs."""

    model: Any

    def on_train_begin(self, logs: Logs) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...
    def on_train_batch_end(self, batch: int, logs: Logs) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...
    def on_train_end(self, logs: Logs) -> None: ...


class CallbackList:
    """The callbacks of one `fit`. One with a hook that would never be called is refused."""

    def __init__(self, model: Any, callbacks: list[Callback]) -> None:
        self.callbacks = callbacks
        for callback in callbacks:
            callback.model = model
            for name in hook_names(callback):
                one_of("a callback's method", name, hook_names(Callback))

    def call(self, hook: str, *arguments: Any) -> None:
        """Call the named method of every callback."""
        for callback in self.callbacks:
            getattr(callback, hook)(*arguments)


def hook_names(callback: object) -> list[str]:
    """List the attributes whose names start with "on_"."""
    return [name for name in dir(callback) if name.startswith("on_")]


def format_logs(logs: Logs) -> str:
    """Format the scores as one line, such as `loss: 0.6931 - accuracy: 0.5000`."""
    return " - ".join(f"{name}: {value:.4f}" for name, value in logs.items())


class History(Callback):
    """Keeps each epoch's losses and metrics."""

    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[float]] = {}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)


@dataclass
class EarlyStopping(Callback):
    """Stops training once the monitored score has not improved for `patience` epochs."""

    monitor: str = "val_loss"
    min_delta: float = 0
    patience: int = 0
    verbose: int = 0
    mode: str = "auto"
    _: KW_ONLY
    restore_best_weights: bool = False

    def on_train_begin(self, logs: Logs) -> None:
        one_of("mode", self.mode, ("auto", "min", "max"))
        self.lowest = inf
        self.best_epoch = self.stopped_epoch = 0
        self.best_weights = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        score = logs[one_of("monitor", self.monitor, logs)]
        mode = self.model.modes.get(self.monitor.removeprefix("val_")) if self.mode == "auto" else self.mode
        if mode is None:
            raise InputError(f"EarlyStopping cannot tell which way {self.monitor} improves; give it a mode")
        current = -score if mode == "max" else score
        if current < self.lowest - abs(self.min_delta):
            self.lowest = current
            self.best_epoch = epoch
            self.best_weights = self.model.get_weights()
        elif epoch - self.best_epoch >= self.patience:
            self.stopped_epoch = epoch
            self.model.stop_training = True
            if self.verbose:
                print(f"Epoch {epoch + 1}: early stopping")

    def on_train_end(self, logs: Logs) -> None:
        if self.restore_best_weights and self.best_weights:
            self.model.set_weights(self.best_weights)
