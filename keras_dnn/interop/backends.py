"""Compare a saved Keras model on TensorFlow with the same model on PyTorch or JAX.

Keras chooses its back end once in a process, so the other one runs in a child. The two exchange plain arrays.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.inputs import feed_first_rows
from keras_dnn.interop.paired_run import ModelPair
from keras_dnn.interop.sides.base import Objective, Recording, one_line
from keras_dnn.interop.sides.keras_side import KerasSide
from keras_dnn.interop.two_models import choose_inputs, compare_sides, open_side
from keras_dnn.network.backend import ANY_BACKEND, keras
from keras_dnn.parity.comparison import Comparison
from scratch_ref.checks import one_of
from scratch_ref.minikeras.utils import flatten
from scratch_ref.notation import Array

BACKENDS = ("torch", "jax")


def compare_backend(
    path: str, backend: str, data: Any, examples: int | None, seed: int, strict: bool, reading: dict[str, Any]
) -> Comparison:
    """Compare each layer's output and each weight's gradient on TensorFlow and on another back end."""
    one_of("backend", backend, BACKENDS)
    if not find_spec(backend):
        raise InputError(f"the back end {backend} is not installed. Run: pip install {backend}")
    here = open_side(path)
    if not isinstance(here, KerasSide):
        raise InputError(f"only a Keras model has a back end; got {path}")
    here.label = "Keras on tensorflow"
    feed_first_rows([here], choose_inputs([path], [here], data, examples, seed, reading), examples)
    if any(array.dtype == object for array in here.x.values()):
        raise InputError(f"the model takes strings, which Keras cannot run on {backend}")

    recording = here.record()
    environment = {
        "KERAS_BACKEND": backend,
        ANY_BACKEND: "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_X64": "1" if any(w.dtype == "float64" for w in here.variables()) else "0",
        "KERAS_TORCH_DEVICE": "cpu",
    }
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "inputs.npz"), *here.x.values())
        command = [sys.executable, "-P", "-m", __name__, path, folder, str(seed)]
        child = subprocess.run(command, env=os.environ | environment, capture_output=True, errors="replace")
        if child.returncode:
            reason = child.stdout.strip() or child.stderr.strip().rpartition("\n")[2]
            raise InputError(f"Keras cannot run the model on {backend}: {reason}")
        with np.load(Path(folder, "results.npz"), allow_pickle=False) as results:
            there = ReplayedSide(here, recording, dict(results))
    return compare_sides(ModelPair(here, there), strict, seed)


class ReplayedSide(KerasSide):
    """What the child has recorded, on the steps of the same model in this process."""

    def __init__(self, original: KerasSide, recording: Recording, results: dict[str, Array]) -> None:
        super().__init__(original.model)
        self.framework = self.label = f"Keras on {results['backend']}"  # as the child itself reports it
        self.recording = Recording(self, {}, training=False)
        steps = self.recording.steps
        for key, step in recording.steps.items():  # one that the child lacks is empty, and fails
            output = results.get(f"step {key}", np.empty(0)).astype(step.output.dtype)
            parents = [steps[parent.key] for parent in step.parents]
            steps[key] = replace(step, output=output, passed_on=output, parents=parents, layer=None)
        self.recording.outputs = [steps[step.key] for step in recording.outputs]
        self.recording.gradients = {id(w): results[f"gradient {i}"] for i, w in enumerate(self.variables())}

    def record(
        self,
        objective: Objective | None = None,
        forced: Mapping[str, Array] | None = None,
        training: bool = False,
    ) -> Recording:
        return self.recording


class ChildSide(KerasSide):
    """A Keras model on any back end, forward only."""

    def tape(self) -> AbstractContextManager[Any]:  # type: ignore[override]
        return nullcontext()

    def watched(self, array: Array) -> Any:
        return keras.ops.convert_to_tensor(array, array.dtype.name)

    def intercept(self, tensor: Any, value: Array | None, hook: Callable[[Array], Array], key: str) -> Any:
        return keras.ops.copy(tensor)


def weight_gradients(side: ChildSide, recording: Recording, seed: int) -> list[Any]:
    """Differentiate the weighted sum of `ModelPair.random_objective`, with the back end's own autodiff."""
    random = np.random.default_rng(seed)
    weights = [random.normal(size=step.output.shape) if step.is_float else 0 for step in recording.outputs]
    inputs = [side.watched(array) for array in side.x.values()]
    variables = side.variables()

    def total(values: list[Any]) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            outputs = flatten(side.call(inputs, training=False))
        return sum(
            keras.ops.sum(y * keras.ops.cast(w, y.dtype)) for y, w in zip(outputs, weights, strict=True)
        )

    if keras.config.backend() == "jax":
        import jax

        return list(jax.grad(total)([variable.value for variable in variables]))
    import torch

    values = [variable.value.detach().requires_grad_() for variable in variables]
    return list(torch.autograd.grad(total(values), values, materialize_grads=True)) if values else []


def run_child(path: str, folder: str, seed: str) -> None:
    """Record the model on this process's back end, and save the results beside the inputs."""
    side = ChildSide(open_side(path).model)
    with np.load(Path(folder, "inputs.npz"), allow_pickle=False) as arrays:
        side.feed({symbol.name: array for symbol, array in zip(side.symbols(), arrays.values(), strict=True)})
    recording = side.record()
    results = {f"step {key}": step.output for key, step in recording.steps.items()}
    results |= {
        f"gradient {i}": side.read(g) for i, g in enumerate(weight_gradients(side, recording, int(seed)))
    }
    arrays = {key: values.astype(float) for key, values in results.items()}  # a file cannot hold bfloat16
    np.savez(Path(folder, "results.npz"), backend=keras.config.backend(), **arrays)


if __name__ == "__main__":
    try:
        run_child(*sys.argv[1:])
    except Exception as error:  # the parent reports it
        print(one_line(error))
        sys.exit(1)
