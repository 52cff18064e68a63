"""Make up what a file lacks, going by its name: small data, sizes and settings."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from keras_dnn.checker.vocabulary import ARGUMENTS, meaning, plain
from scratch_ref.activations import ACTIVATIONS
from scratch_ref.notation import Array
from scratch_ref.outputs import softmax

# The axes of X and of Y: m examples, n features and k outputs. Without k, Y holds class numbers.
BATCHES = ["nm km", "mn mk", "nm m", "mn m", "mn1 mk1", "nm 1m", "mn m1", "mn 1m", "m1n m1k", "mn1 m"]
BATCHES += ["mn mk1", "mn1 mk"]
SINGLES = ["n1 k1", "n k", "1n 1k"]
MANY_EXAMPLES = 400  # several full batches, whatever their size

SPLIT = r"(all|raw|train(ing)?|tr|test(ing)?|te|val(id(ation)?)?|dev|eval(uation)?|(mini)?batch|set|mnist)*"
COUNT, SIZE = r"(n|no|nb|num|number|dim|size)?(of)?", r"(layer)?s?(size|dim|nodes|units|neurons|count|num|n)?"
NAMES = {
    "m": ARGUMENTS["m"].replace("|batchsize", "") + r"|[mn](um)?(train|test|dev)\w*",
    "X": rf"{SPLIT}(xs?|inputs?|images?|imgs?|features?|pixels){SPLIT}"
    r"(data|orig|flat\w*|norm\w*|scaled|list)?",
    "Y": rf"{SPLIT}(ys?|t|labels?|targets?|(expected|desired)\w*|outputs){SPLIT}"
    r"(data|orig|true|one\w*|oh|enc\w*|cat|list)?",
    "pairs": rf"{SPLIT}(data(set)?|batch|examples|samples){SPLIT}",
    "sizes": ARGUMENTS["sizes"]
    + r"|(n|num)?(layers|neurons|nodes)(list)?|\w*arch\w*|structure|topology|shape",
    "n": rf"n|d|nx|{COUNT}(i|in|input|feature){SIZE}",
    "k": rf"k|c|ny|{COUNT}(o|out|output|class|classe|label){SIZE}",
    "widths": r"hidden(layer)?(sizes|dims|layers)",
    "width": rf"{COUNT}(h|hid|hidden)\d?{SIZE}\d?",
    "rate": r"(learn(ing)?)?rate|learning\w+|lr|eta|alpha|step(size)?",
    "epochs": r"(n|no|num|number|max)?(of)?(training)?(epoch|iter(ation)?|interation|step)s?(num|count)?",
    "batch": r"(mini)?batch(size|len)|bs",
    "penalty": ARGUMENTS["penalty"],
    "momentum": r"momentum|rho|mu|beta1?",
    "activation": ARGUMENTS["activation"],
    "switch": ARGUMENTS["switch"],
}
SETTINGS: dict[str | None, Any] = {"rate": 0.1, "epochs": 100, "batch": 4, "penalty": 0.3, "momentum": 0.9}
SETTINGS |= {"switch": False, "activation": "relu"}
# What a course hands out, or another cell defines.
PRIME = r"(d|der|deriv|derivative|prime|grad|gradient)"
HELPERS = {name: plain(name) for name in (*ACTIVATIONS, "softmax", "np")}
HELPERS |= {"one_hot": r"(to)?onehot(encod(e|er|ing))?|tocategorical"}
HELPERS |= {
    f"{name}'": rf"({plain(name)}{PRIME}|{PRIME}(of)?{plain(name)})(from\w+)?" for name in ACTIVATIONS
}


class Absent:
    """What is left of a missing library or table. It lets plots and progress bars pass, and is no number."""

    __array_ufunc__ = None

    def __init__(self, items: Any = None) -> None:
        self._items = items

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, key: Any) -> "Absent":
        return self

    def __call__(self, first: Any = None, *others: Any, **keywords: Any) -> Any:
        if callable(first) and not others:
            return first  # as a decorator does
        return Absent(range(first) if isinstance(first, int) else first)  # as tqdm and trange do

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self._items)
        return items

    def __enter__(self) -> "Absent":
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def __array__(self, *arguments: Any, **keywords: Any) -> Array:
        raise TypeError("this comes from data or a library that is missing")

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()


class StandInActivation:
    """Stands in for a missing activation and its derivative, which learners take at either Z or A."""

    def __init__(self, name: str) -> None:
        self.g, self.derivative = ACTIVATIONS[name]
        self.seen: deque[tuple[Array, Array]] = deque(maxlen=16)

    def forward(self, Z: Array, *flags: Any, **named_flags: Any) -> Array | Absent:
        """A flag that is set, as in `sigmoid(A, deriv=True)`, asks for the derivative."""
        if given := [flag for flag in (*flags, *named_flags.values()) if flag is not False]:
            return self.backward(Z) if given[0] is True else Absent()
        self.seen.appendleft((np.array(Z), self.g(Z)))
        return self.g(Z)

    def backward(self, given: Array) -> Array | Absent:
        """Of anything but what went in or came out, there is no telling what is meant."""
        found = (Z for Z, A in self.seen if np.array_equal(given, Z) or np.array_equal(given, A))
        return next(map(self.derivative, found), Absent())


class Size(int):
    """A layer's width. It also answers for the layer's dict, where the architecture is a list of those."""

    settings: dict[str | None, Any]

    @classmethod
    def row(cls, widths: list[int]) -> list["Size"]:
        sizes = [cls(width) for width in widths]
        for size, below in zip(sizes, [widths[0], *widths], strict=False):
            size.settings = {"n": below, "activation": "sigmoid" if size is sizes[-1] else "relu"}
        return sizes

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str):
            raise TypeError("a layer's width is one number")
        return self.settings.get(role(key), int(self))


@cache
def helper(name: str) -> str | None:
    return meaning(name, HELPERS)


@cache
def role(name: str) -> str | None:
    starts = (kind for kind in "XY" if re.match(rf"{kind}|{kind.lower()}[_\d]", name))  # X_processed, y2
    return meaning(name, NAMES) or (None if meaning(name, ARGUMENTS) == "AL" else next(starts, None))


@dataclass(frozen=True)
class InputGuess:
    """What the missing data might look like. Guesses are tried until the code runs on one."""

    layout: str = BATCHES[0]
    n: int = 6
    k: int = 3
    m: int = 19  # no well-known table has this many features or classes
    hidden: tuple[int, ...] = (5, 4)
    counts_label: bool = False  # whether the code's `n` is a table's width, as in `m, n = data.shape`
    is_turned: bool = False  # whether the code turns the examples round before a softmax that it lacks

    @classmethod
    def of(cls, sizes: tuple[int, ...] | None) -> "InputGuess":
        return cls(n=sizes[0], k=sizes[-1], hidden=sizes[1:-1]) if sizes else cls()

    @property
    def is_freakish(self) -> bool:
        """With a flat example, or layers of equal width, code may run in a way that it was never meant to."""
        return self.layout == "n k" or not {self.n, self.k}.isdisjoint(self.hidden) or self.n == self.k

    def value(self, name: str) -> Any:
        is_by_example = all(axes[0] == "m" for axes in self.layout.split())
        makers: dict[str | None, Callable[[], Any]] = {
            "X": self.X,
            "Y": self.Y,
            "pairs": lambda: (
                list(zip(self.X(), self.Y(), strict=True)) if is_by_example else (self.X(), self.Y())
            ),
            "sizes": lambda: Size.row([self.n, *self.hidden, self.k]),
            "widths": lambda: list(self.hidden),
            "width": lambda: (*self.hidden, 5, 4)["2" in name],
            "m": lambda: self.m,
            "n": lambda: self.n + self.counts_label,
            "k": lambda: self.k,
        }
        if name == "np":
            return np
        in_rows = self.layout.split()[0].endswith("n") != self.is_turned
        if helper(name) == "one_hot":
            axes = "mk" if in_rows else "km"
            return lambda labels, k=self.k: arranged(np.eye(k)[np.ravel(labels)], "mk", axes)
        if helper(name) == "softmax":
            return (lambda Z: softmax(Z.T).T) if in_rows else softmax
        return makers[role(name)]() if role(name) in makers else SETTINGS.get(role(name), Absent())

    def X(self) -> Array:
        return arranged(np.random.default_rng(0).uniform(size=(self.m, self.n)), "mn", self.layout.split()[0])

    def Y(self) -> Array:
        classes, axes = max(self.k, 2), self.layout.split()[1]
        labels = (classes - 1 - np.arange(self.m)[:, None]) % classes
        return arranged(np.eye(classes)[labels[:, 0], -self.k :] if "k" in axes else labels, "mk", axes)

    def corrected(self, sizes: set[int]) -> list["InputGuess"]:
        """Other guesses, given the sizes in the operation that failed on this one."""
        others = sorted(sizes - {self.n, self.k, self.m, 0, 1}, reverse=True)
        widths = others + [self.k] * (self.k in sizes)  # there may be as many features as outputs
        features = [replace(self, n=n) for n in widths if n < 100_000] if self.n in sizes else []
        if self.n + 1 in sizes and self.n == InputGuess.n:  # a column of ones for the bias
            features += [replace(self, n=n - 1) for n in others if 1 < n < 100_000]
        if {self.n, self.n - 1} <= sizes:
            features.append(replace(self, counts_label=True))
        outputs = [replace(self, k=k) for k in [*others, *sizes & {self.n}, 1] if k <= 100]
        if not sizes:  # no operation failed: an assert did, or there was not one full batch
            return [*outputs, replace(self, m=MANY_EXAMPLES)]
        return features + (outputs if self.k in sizes else outputs[-1:])


def arranged(table: Array, axes: str, wanted: str) -> Array:
    """Lay the table's two `axes` out as wanted. Of an axis that is not wanted, the first entry is kept."""
    kept = table[tuple(slice(None) if axis in wanted else slice(1) for axis in axes)]
    shape = [1 if axis == "1" else kept.shape[axes.index(axis)] for axis in wanted]
    return np.ascontiguousarray(kept.T if axes[::-1] in wanted else kept).reshape(shape)
