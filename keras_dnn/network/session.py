"""Run a traced function in a TensorFlow session of its own.

Called eagerly, its machine code would stay in memory for good, and it would spread even a small product over
all cores, where the threads cost more than they give. A session has its own memory and its own threads.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from keras_dnn.network.backend import muted, tf
from scratch_ref.notation import Array

ALIGNMENT = 64  # TensorFlow reads bytes that start at a multiple of this in place, and copies any others


class Bundle:
    """Several arrays in one row of bytes. A session charges for each array that goes in or out."""

    def __init__(self, specs: Sequence[tf.TensorSpec]) -> None:
        self.specs = specs
        self.sizes = [prod(spec.shape) * spec.dtype.size for spec in specs]
        self.starts = list(accumulate((size + -size % ALIGNMENT for size in self.sizes), initial=0))
        self.size = self.starts.pop()

    def zeros(self) -> Array:
        memory = np.zeros(self.size + ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % ALIGNMENT :][: self.size]

    def arrays(self, row: Array) -> list[Array]:
        """Views, through which the row can be read and written."""
        return [
            np.ndarray(spec.shape, spec.dtype.name, row, start)
            for spec, start in zip(self.specs, self.starts, strict=True)
        ]

    def tensors(self, row: Any) -> list[Any]:
        return [
            tf.bitcast(tf.reshape(tf.slice(row, [start], [size]), [*spec.shape, spec.dtype.size]), spec.dtype)
            for spec, start, size in zip(self.specs, self.starts, self.sizes, strict=True)
        ]

    def row(self, tensors: Sequence[Any]) -> Any:
        pieces = [tf.reshape(tf.bitcast(tensor, tf.uint8), [-1]) for tensor in tensors]
        gaps = [np.zeros(-size % ALIGNMENT, np.uint8) for size in self.sizes]
        return tf.concat([part for pair in zip(pieces, gaps, strict=True) for part in pair], axis=0)


class Runner:
    """Calls `function(variables, *inputs)`, with variables that hold the caller's state."""

    def __init__(
        self, function: Callable[..., Any], state: Bundle, inputs: Bundle, *, large: bool, xla: bool
    ) -> None:
        self.state, self.inputs, self.graph = state, inputs, tf.Graph()
        self.session = open_session(self.graph, large)
        self.examples = [tf.Variable(zeros) for zeros in state.arrays(state.zeros())]  # the trace needs them
        traced = tf.function(function, jit_compile=has_xla(large) and xla, autograph=False)
        self.function = traced.get_concrete_function(self.examples, *inputs.specs)
        with self.graph.as_default():
            self.feeds = [tf.compat.v1.placeholder(tf.uint8, [bundle.size]) for bundle in (state, inputs)]
        self.idle: list[Any] = []
        self.lock = threading.Lock()

    def __call__(self, state: Array, inputs: Array) -> tuple[Array, Array]:
        """Return the function's result and the new state. Any number of threads may call at once."""
        with self.lock:
            call = self.idle.pop() if self.idle else self.new_call()
        result, state = self.session.run(call, dict(zip(self.feeds, (state, inputs), strict=True)))
        self.idle.append(call)
        return result, state

    def new_call(self) -> list[Any]:
        """Calls at the same time share the machine code, but each needs its own variables."""
        with self.graph.as_default():
            variables = [tf.Variable(values) for values in self.state.tensors(self.feeds[0])]
            with tf.control_dependencies([variable.initializer for variable in variables]):
                result = self.function(variables, *self.inputs.tensors(self.feeds[1]))
            with tf.control_dependencies([result]):
                return [result, self.state.row([variable.read_value() for variable in variables])]


def open_session(graph: tf.Graph, large: bool) -> Any:
    """Small work runs on the caller's thread alone. Large work gets what the user lets TensorFlow have."""
    gpus = [gpu.name.rpartition(":")[2] for gpu in tf.config.get_visible_devices("GPU")] if large else []
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=tf.config.threading.get_intra_op_parallelism_threads() if large else 1,
        inter_op_parallelism_threads=-1,
        device_count={"GPU": len(gpus)},
        gpu_options={"allow_growth": True, "visible_device_list": ",".join(gpus)},
        allow_soft_placement=True,
    )
    return tf.compat.v1.Session(graph=graph, config=config)


@cache
def has_xla(large: bool) -> bool:
    """Some builds and devices lack it, and only trying tells.

    TensorFlow 2.20 announces the first session's run and the first compiling at any log level.
    """
    with muted(), tf.Graph().as_default() as graph, open_session(graph, large) as session:
        x = tf.compat.v1.placeholder(tf.float32, ())  # a constant would be worked out without compiling
        try:
            session.run(tf.function(tf.negative, jit_compile=True, autograph=False)(x), {x: 1})
        except tf.errors.OpError:
            return False
    return True
