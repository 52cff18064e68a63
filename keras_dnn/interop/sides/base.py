"""Record one pass of a model as a list of steps, whatever its framework.

A tensor is named by a symbol and its layer, as in Z[hidden]:

    X   an input
    Z   x @ W + b, or a convolution
    S   the output of a softmax
    N   the output of a normalisation
    A   the output of anything else
"""

import inspect
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.parity.comparison import TOLERANCES, as_array
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.minikeras.utils import flatten
from scratch_ref.notation import Array

SYMBOL_PATTERNS = {"X": "^input$", "S": "^softmax", "N": "norm", "Z": "dense|^linear$|conv|gemm|matmul"}
STATISTICS = ("moving_mean", "moving_variance")

# Given a side and its outputs, this returns scalars by name. The gradients are those of the one named "J".
Objective = Callable[[Any, Any], dict[str, Any]]


@dataclass
class Weight:
    """A variable, or a part of one, seen in Keras' layout. `arrange` takes its raw values to that layout."""

    side: "Side"
    variable: Any
    arrange: Callable[[Array], Array] = np.asarray

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.read().shape

    def read(self) -> Array:
        return self.arrange(self.side.read(self.variable))

    def write(self, values: Array) -> None:
        self.side.write(self.variable, self.place(values, self.side.read(self.variable)))

    def place(self, values: Array, raw: Array) -> Array:
        """Undo `arrange`: return a copy of `raw` with the values where they belong."""
        result = raw.copy()
        np.put(result, self.positions(), values.astype(raw.dtype))
        return result

    def positions(self) -> Array:
        """Return where each element lies in the flattened variable."""
        shape = tuple(self.variable.shape)
        return self.arrange(np.arange(prod(shape)).reshape(shape))

    def then(self, rearrange: Callable[[Array], Array]) -> "Weight":
        """Return this weight with one more change of layout."""
        return Weight(self.side, self.variable, lambda raw: rearrange(self.arrange(raw)))


@dataclass(eq=False)
class WeightGroup:
    """The weights of one plain layer, under Keras' names for them. An attention layer has four groups."""

    name: str
    weights: dict[str, Weight]
    learned: bool = True  # False for constants, which the other side may well keep in its code

    @cached_property
    def ids(self) -> set[tuple[int, int]]:
        """Identify each weight by its variable and where it starts there, so that a tied one counts once."""
        return {(id(weight.variable), int(weight.positions().min())) for weight in self.weights.values()}


@dataclass(eq=False)
class Step:
    """One tensor of a pass, and the call of a layer or a function that made it."""

    key: str  # unique in its pass, and the same in every pass of the model
    name: str  # such as "encoder/dense", or "encoder/dense#2" for its second call
    kind: str  # the name of the layer's class, or of the function
    parents: list["Step"]
    output: Array
    passed_on: Array  # what later steps were given, which is the output unless it was forced
    layer: Any = None
    groups: list[WeightGroup] = field(default_factory=list)
    gradient: Array | None = None

    @property
    def symbol(self) -> str:
        kind = self.kind.lower()
        return next((symbol for symbol, pattern in SYMBOL_PATTERNS.items() if re.search(pattern, kind)), "A")

    @property
    def variables(self) -> list[Any]:
        return [weight.variable for group in self.groups for weight in group.weights.values()]

    @property
    def has_weights(self) -> bool:
        return any(group.learned for group in self.groups)

    @property
    def is_float(self) -> bool:
        return self.output.dtype.name in TOLERANCES and self.output.size > 0


class Keywords(SimpleNamespace):
    """The numeric keyword arguments of a function call. Its step holds them in place of a layer."""


class StepReached(BaseException):
    """Stops a pass early, with the last step as its argument. Keras would rewrap an ordinary Exception."""


class Recording:
    """One pass of a model.

    Attributes
    ----------
    forced : mapping of str to array
        Values that replace a step's output once it is recorded, by the step's key. Under "d" and the key,
        the same for its gradient.
    steps : dict of str to Step
        By key, in the order of execution.
    outputs : list of Step
    scalars : dict of str to array
        What the objective returned.
    gradients, statistics : dict of int to array
        The gradient of each variable, and the running statistics after the pass, by the variable's id.
    dropout : list of float
        The rate of each dropout that was switched off.
    """

    def __init__(self, side: "Side", forced: Mapping[str, Array], training: bool) -> None:
        self.side = side
        self.forced = forced
        self.training = training
        self.steps: dict[str, Step] = {}
        self.outputs: list[Step] = []
        self.outputs_are_named = False
        self.scalars: dict[str, Array] = {}
        self.gradients: dict[int, Array] = {}
        self.statistics: dict[int, Array] = {}
        self.dropout: list[float] = []
        self.calls = Counter[str]()
        self.known: dict[int, tuple[Any, Step]] = {}  # holding each tensor keeps its id from being reused

    def next_name(self, path: str) -> str:
        """Count a call of a layer, and name it."""
        self.calls[path] += 1
        return path if self.calls[path] == 1 else f"{path}#{self.calls[path]}"

    def steps_of(self, nest: Any) -> list[Step]:
        """List the steps that made the tensors in a nest. Constants have none."""
        return [self.known[id(tensor)][1] for tensor in flatten(nest) if id(tensor) in self.known]

    def keep(self, tensor: Any, name: str, kind: str, parents: list[Step], **details: Any) -> Any:
        """Record a tensor, and return the one that the pass goes on with."""
        if not self.side.is_tensor(tensor):
            return tensor
        key = details.pop("key", name)
        while key in self.steps:  # a layer with several outputs
            key += "'"
        output = self.side.read(tensor)
        step = self.steps[key] = Step(key, name, kind, parents, output, output, **details)
        if key == self.side.last_key:
            raise StepReached(step)
        if step.is_float:
            value = self.forced.get(key)
            if value is not None:
                value = step.passed_on = value.astype(output.dtype)
            tensor = self.side.intercept(tensor, value, partial(self._keep_gradient, step), key)
        self.known[id(tensor)] = (tensor, step)
        return tensor

    def locate(self, tensor: Any, name: str) -> Any:
        """Make sure that a tensor has a step, even if code that we cannot see into has made it."""
        if id(tensor) in self.known or not self.side.is_tensor(tensor):
            return tensor
        values = self.side.read(tensor).ravel()
        steps = list(self.steps.values())
        for step in reversed(steps):  # it may be an earlier tensor, only cast or reshaped
            comparable = step.output.size == values.size and object not in (step.output.dtype, values.dtype)
            if comparable and np.array_equal(step.passed_on.astype(values.dtype).ravel(), values, True):
                self.known[id(tensor)] = (tensor, step)
                return tensor
        used = {parent for step in steps for parent in step.parents}
        waiting = [step for step in steps if step not in used]  # the code must have read some of these
        if values.dtype.name not in TOLERANCES:  # positions and masks do not come from a layer's output
            waiting = [step for step in waiting if not step.is_float]
        return self.keep(tensor, self.next_name(name), "code", waiting)

    def _keep_gradient(self, step: Step, gradient: Array) -> Array:
        step.gradient = gradient
        return self.forced.get(f"d{step.key}", gradient).astype(gradient.dtype)


class Side:
    """Wraps a model to run and record it in its own framework. There is a subclass for each framework."""

    framework = ""
    has_gradients = False
    rounds_constants = False  # whether a float64 model still passes some constants through float32
    last_key: str | None = None  # set while passes are to end at that step
    batch_size: int | None = None  # set if the model takes no other

    def __init__(self, model: Any) -> None:
        self.model = model
        self.label = self.framework  # what messages call this side
        self.x: dict[str, Array] = {}  # the inputs, by name, in this model's order and layout
        self.notes: list[str] = []
        self.forms = list(INPUT_FORMS)  # those in which it is offered the data
        self.keywords: dict[str, dict[str, Any]] = {}  # to pass to each call, by the kind of its step

    def feed(self, x: dict[str, Array]) -> None:
        """Take the inputs as they are or, if the model refuses them, in the layout that it accepts."""
        names = [symbol.name for symbol in self.symbols()]
        if set(names) <= set(x):
            x = {name: x[name] for name in names} or x
        errors = []
        for convert in sorted(self.forms, key=lambda form: self._contradicts(map(form, x.values()))):
            self.x = {name: convert(array) for name, array in x.items()}
            try:
                with self.preserving(self.state()), warnings.catch_warnings(action="ignore"):
                    self.try_inputs()
            except Exception as error:  # the user's layers may raise anything
                errors.append(error)
            else:
                note = INPUT_FORMS[convert]
                self.notes += [f"{self.label} was given the data {note}."] if note else []
                return
        raise InputError(f"{self.label} cannot run the model on this data: {one_line(errors[0])}")

    def _contradicts(self, arrays: Iterable[Array]) -> bool:
        """Tell whether inputs have other shapes than the declared ones, which Keras may not notice."""
        return any(
            declared and declared != size
            for symbol, array in zip(self.symbols(), arrays, strict=False)
            for declared, size in zip(symbol.shape[1:], array.shape[1:], strict=False)
        )

    def record(
        self,
        objective: Objective | None = None,
        forced: Mapping[str, Array] | None = None,
        training: bool = False,
    ) -> Recording:
        """Run one pass, backward too if there is an objective. The model is left as it was."""
        recording = Recording(self, forced or {}, training)
        state = self.state()
        with self.preserving(state), warnings.catch_warnings(action="ignore"), self.tape():
            leaves = [self.input_tensor(array, i) for i, array in enumerate(self.x.values())]
            inputs = [
                recording.keep(leaf, name if len(leaves) > 1 else "input", "input", [], key=f"input {name}")
                for name, leaf in zip(self.x, leaves, strict=True)
            ]
            outputs = self.run(recording, inputs)
            recording.outputs = recording.steps_of([recording.locate(y, "output") for y in flatten(outputs)])
            recording.outputs_are_named = isinstance(outputs, Mapping)
            if objective:
                scalars = objective(self, outputs)
                recording.scalars = {name: self.read(value) for name, value in scalars.items()}
                recording.gradients = self.differentiate(scalars["J"], leaves)
            recording.statistics = {id(variable): self.read(variable) for variable in state}
        recording.known.clear()
        return recording

    @contextmanager
    def preserving(self, variables: Iterable[Any]) -> Iterator[None]:
        """Put these variables back as they were, afterwards."""
        saved = [(variable, self.read(variable)) for variable in variables]
        try:
            yield
        finally:
            for variable, values in saved:
                if not np.array_equal(self.read(variable), values):
                    self.write(variable, values)

    def takes(self, step: Step, key: str) -> bool:
        """Tell whether a step may have this option."""
        if isinstance(step.layer, Keywords):  # PyTorch's builtins do not list theirs
            return True
        keywords = inspect.signature(step.layer.call).parameters if hasattr(step.layer, "call") else {}
        return key in keywords or any(key in vars(layer) for layer in self.family(step.layer))

    @contextmanager
    def with_option(self, step: Step, key: str, value: Any) -> Iterator[None]:
        """Set an option temporarily: on a step's layer if that holds it, and otherwise in its call."""
        owners = [layer for layer in self.family(step.layer) if key in vars(layer)]
        in_call = not owners or isinstance(step.layer, Keywords)
        with ExitStack() as patches, patched(self, "keywords", {step.kind: {key: value}} if in_call else {}):
            for layer in owners:
                own = vars(layer)[key]  # a tuple has a number for each axis
                patches.enter_context(
                    patched(layer, key, (value,) * len(own) if type(own) is tuple else value)
                )
            yield

    def family(self, layer: Any) -> list[Any]:
        """List a layer, if there is one, and those inside it."""
        return [] if layer is None else [layer]

    def read(self, tensor: Any) -> Array:
        """Copy a tensor's or a variable's values."""
        return as_array(tensor).copy()

    def write(self, variable: Any, values: Array) -> None:
        variable[...] = values

    def symbols(self) -> list[Symbol]:
        """Describe each input by its name, shape and dtype, if the model declares them."""
        return []

    def variables(self) -> list[Any]:
        """List all that training may change."""
        return []

    def state(self) -> list[Any]:
        """List the variables that a mere pass may change, such as running statistics."""
        return []

    def try_inputs(self) -> None:
        """Run the model on `x`, and raise if it cannot."""
        self.record()

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def input_tensor(self, array: Array, position: int) -> Any:
        """Make the tensor for one input."""
        return array.astype(self.symbols()[position].dtype)

    def tape(self) -> AbstractContextManager[Any]:
        """Open the context in which a pass can be differentiated."""
        return nullcontext()

    def intercept(self, tensor: Any, value: Array | None, hook: Callable[[Array], Array], key: str) -> Any:
        """Return a tensor that holds `value`, if given, and whose gradient goes through the hook."""
        return tensor if value is None else value

    def run(self, recording: Recording, inputs: list[Any]) -> Any:
        """Call the model, and have the recording keep each step."""
        raise NotImplementedError

    def weighted_sum(self, tensor: Any, weights: Array) -> Any:
        """Compute Σ tensor · weights in float64."""
        raise NotImplementedError

    def total(self, terms: Iterable[Any]) -> Any:
        """Add up tensors of any float dtypes, in float64."""
        return sum(self.weighted_sum(term, np.ones(())) for term in terms)

    def differentiate(self, target: Any, inputs: list[Any]) -> dict[int, Array]:
        """Backpropagate to the inputs and the variables. Return each variable's gradient, by its id."""
        raise NotImplementedError


def channels_first(array: Array) -> Array:
    return np.moveaxis(array, -1, 1) if array.ndim > 2 else array


def channels_last(array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if array.ndim > 2 else array


def as_ids(array: Array) -> Array:
    """Convert whole numbers to integers. Keras looks up ids that are floats, and PyTorch does not."""
    return array.astype(np.int64) if array.dtype.kind == "f" and (array == array.round()).all() else array


def as_numbers(array: Array) -> Array:
    return array.astype(float) if array.dtype.kind in "iub" else array


# The forms in which a model is offered the data, in order, and what the user is told of each.
INPUT_FORMS: dict[Callable[[Array], Array], str] = {
    np.asarray: "",
    as_ids: "",
    as_numbers: "",
    channels_first: "with its channels first",
    channels_last: "with its channels last",
}


def to_kernel(weight: Array) -> Array:
    """Rearrange (out, in, *window), as PyTorch and ONNX hold a kernel, to Keras' (*window, in, out)."""
    return np.moveaxis(weight, (0, 1), (-1, -2))


def name_of(function: Any) -> str:
    """Return the name of a function, or of a callable object's class."""
    return getattr(function, "__name__", type(function).__name__)


def one_line(error: BaseException, length: int = 300) -> str:
    """Shorten a framework's error to one line, without the escape codes with which Keras prints in bold."""
    return " ".join(re.sub(r"\x1b\[[01]m", "", str(error)).split())[:length]


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute temporarily, bypassing the `__setattr__` with which frameworks track attributes."""
    original = getattr(owner, name)
    from_class = name not in vars(owner) and not isinstance(getattr(type(owner), name, None), property)
    object.__setattr__(owner, name, value)
    try:
        yield
    finally:
        if from_class:
            object.__delattr__(owner, name)  # the class's own shows through again
        else:
            object.__setattr__(owner, name, original)
