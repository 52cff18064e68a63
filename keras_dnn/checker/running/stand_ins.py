"""Stand-ins for what a learner's file expects: libraries, handouts, and old Python and NumPy."""

import functools
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from scratch_ref.activations import ACTIVATIONS

PROGRESS_BARS = ("tqdm", "trange", "track", "progress")


class MissingData(Exception):
    """The code needs a real value from a library or a file that is missing."""


class Absent:
    """A mock of a missing library or table. Plots and progress bars pass, but it cannot be a number."""

    def __init__(self, items: Any = None, name: str = "") -> None:
        self._items = items  # those of a progress bar
        self._name = name

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(name=name)

    def __call__(self, first: Any = None, *others: Any, **keywords: Any) -> Any:
        if self._name == "trange":
            return Absent(range(first, *others))
        if self._name.startswith(PROGRESS_BARS):
            return Absent(first)
        return first if callable(first) and not others else Absent()  # a decorator returns its function

    def __iter__(self) -> Iterator[Any]:
        if self._items is None:
            self._refuse()
        return iter(self._items)  # type: ignore[no-any-return]

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()

    def __format__(self, specification: str) -> str:
        return ""

    def _ignore(self, *arguments: Any) -> "Absent":
        return Absent()

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise MissingData("this needs data or a library that is missing")

    def __exit__(self, *error: object) -> None:
        return None

    __getitem__ = __setitem__ = __enter__ = __floordiv__ = _ignore
    __array__ = __index__ = __float__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse


class LazyImport:
    """Stands for a slow library or a name in it, and imports the library only when that is called."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "LazyImport":
        if name.startswith("__"):
            raise AttributeError(name)
        return LazyImport(f"{self._path}.{name}")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._load(),)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._load()(*arguments, **keywords)

    def _load(self) -> Any:
        top, *names = self._path.split(".")
        found = import_module(top)
        for name in names:
            found = getattr(found, name, None) or import_module(f"{found.__name__}.{name}")
        return found


def course_helpers(name: str) -> ModuleType:
    """Build the four activation helpers of the course's `dnn_utils` from the reference's."""
    module = ModuleType(name)
    vars(module)["__getattr__"] = Absent().__getattr__  # for its data loaders and plots
    for activation in ("sigmoid", "relu"):
        function, derivative = ACTIVATIONS[activation]
        setattr(module, activation, lambda Z, g=function: (g(Z), Z))
        setattr(module, f"{activation}_backward", lambda dA, cache, slope=derivative: dA * slope(cache))
    return module


def python_2_range(*bounds: float) -> range | list[int]:
    """Return a list, as Python 2 did. There, the quotient of two counts was whole too."""
    numbers = range(*map(int, bounds))
    return list(numbers) if len(numbers) < 100_000 else numbers


# Names that a notebook or Python 2 would have had at hand.
EXTRA_BUILTINS = {
    "display": Absent(),
    "get_ipython": Absent(),
    "xrange": python_2_range,
    "raw_input": input,
    "reduce": functools.reduce,
    "unicode": str,
    "long": int,
}
PYTHON_2_BUILTINS = {
    "range": python_2_range,
    "zip": lambda *lists: list(zip(*lists, strict=False)),
    "map": lambda function, *lists: list(map(function, *lists)),
}
ARRAY_MAKERS = (np.array, np.asarray, np.zeros_like, np.copy, np.random.permutation)


def call_as_old_numpy(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Call a function as old NumPy did, with one-element arrays as numbers and with ragged arrays."""
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError):
        match arguments:
            case [np.ndarray(size=1) as number]:
                return function(number.item(), **keywords)
            case [[_, *_] as rows] if any(function is maker for maker in ARRAY_MAKERS):
                return function(ragged(rows))
        raise


def ragged(rows: Sequence[Any]) -> Any:
    """Build an array whose elements are arrays of different shapes."""
    return np.fromiter(rows, object)


def is_ragged(value: Any) -> bool:
    """Tell whether a value is an array of arrays."""
    is_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return is_objects and isinstance(next(iter(value), None), np.ndarray | list | tuple)
