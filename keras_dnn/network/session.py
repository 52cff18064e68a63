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


class BufferLayout:
    """Where several arrays lie in one buffer of bytes. Each array that a session is fed costs it time."""

    def __init__(self, specs: Sequence[tf.TensorSpec]) -> None:
        self.specs = specs
        self.sizes = [prod(spec.shape) * spec.dtype.size for spec in specs]
        aligned_sizes = [size + padding(size) for size in self.sizes]
        *self.starts, self.size = accumulate(aligned_sizes, initial=0)

    def zeros(self) -> Array:
        """Allocate a buffer that starts at an aligned address."""
        memory = np.zeros(self.size + ALIGNMENT, np.uint8)
        start = padding(memory.ctypes.data)
        return memory[start : start + self.size]

    def arrays(self, buffer: Array) -> list[Array]:
        """Return a view of each array, through which the buffer can be read and written."""
        return [
            np.ndarray(spec.shape, spec.dtype.name, buffer, start)
            for spec, start in zip(self.specs, self.starts, strict=True)
        ]

    def unpack(self, buffer: Any) -> list[Any]:
        """Read each tensor from a buffer, inside a graph."""
        tensors = []
        for spec, start, size in zip(self.specs, self.starts, self.sizes, strict=True):
            own_bytes = tf.slice(buffer, [start], [size])
            by_element = tf.reshape(own_bytes, [*spec.shape, spec.dtype.size])
            tensors.append(tf.bitcast(by_element, spec.dtype))
        return tensors

    def pack(self, tensors: Sequence[Any]) -> Any:
        """Write the tensors to a new buffer, inside a graph."""
        pieces = []
        for tensor, size in zip(tensors, self.sizes, strict=True):
            pieces.append(tf.reshape(tf.bitcast(tensor, tf.uint8), [-1]))
            pieces.append(np.zeros(padding(size), np.uint8))
        return tf.concat(pieces, axis=0)


def padding(size: int) -> int:
    """Count the bytes from here to the next multiple of ALIGNMENT."""
    return -size % ALIGNMENT


class Runner:
    """Calls `function(variables, *inputs)`, with variables that hold the caller's state."""

    def __init__(
        self,
        function: Callable[..., Any],
        state: BufferLayout,
        inputs: BufferLayout,
        *,
        large: bool,
        xla: bool,
    ) -> None:
        self.state = state
        self.inputs = inputs
        self.graph = tf.Graph()
        self.session = open_session(self.graph, large)
        # Tracing needs variables of the right shapes. Each call gets others, in `new_call`.
        self.traced_variables = [tf.Variable(zeros) for zeros in state.arrays(state.zeros())]
        traced = tf.function(function, jit_compile=has_xla(large) and xla, autograph=False)
        self.function = traced.get_concrete_function(self.traced_variables, *inputs.specs)
        with self.graph.as_default():
            self.feeds = [tf.compat.v1.placeholder(tf.uint8, [layout.size]) for layout in (state, inputs)]
        self.idle_calls: list[Any] = []
        self.lock = threading.Lock()

    def __call__(self, state: Array, inputs: Array) -> tuple[Array, Array]:
        """Return the function's result and the new state. Any number of threads may call at once."""
        with self.lock:
            call = self.idle_calls.pop() if self.idle_calls else self.new_call()
        result, state = self.session.run(call, dict(zip(self.feeds, (state, inputs), strict=True)))
        self.idle_calls.append(call)
        return result, state

    def new_call(self) -> list[Any]:
        """Add a call to the graph. Simultaneous calls share machine code, but not variables."""
        with self.graph.as_default():
            variables = [tf.Variable(values) for values in self.state.unpack(self.feeds[0])]
            with tf.control_dependencies([variable.initializer for variable in variables]):
                result = self.function(variables, *self.inputs.unpack(self.feeds[1]))
            with tf.control_dependencies([result]):
                return [result, self.state.pack([variable.read_value() for variable in variables])]


def open_session(graph: tf.Graph, large: bool) -> Any:
    """Open a session: on one thread for small work, and on all that TensorFlow may use for large work."""
    threads = 1
    gpus = []
    if large:
        threads = tf.config.threading.get_intra_op_parallelism_threads()
        gpus = [gpu.name.rpartition(":")[2] for gpu in tf.config.get_visible_devices("GPU")]  # their numbers
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=-1,  # run the ops on the caller's thread
        device_count={"GPU": len(gpus)},
        gpu_options={"allow_growth": True, "visible_device_list": ",".join(gpus)},
        allow_soft_placement=True,
    )
    return tf.compat.v1.Session(graph=graph, config=config)


@cache
def has_xla(large: bool) -> bool:
    """Tell whether XLA is available, by compiling a trivial function. Some builds and devices lack it.

    The attempt is muted, because TensorFlow 2.20 announces its first run and compilation at any log level.
    """
    with muted(), tf.Graph().as_default() as graph, open_session(graph, large) as session:
        x = tf.compat.v1.placeholder(tf.float32, ())  # a constant would be worked out without compiling
        try:
            session.run(tf.function(tf.negative, jit_compile=True, autograph=False)(x), {x: 1})
        except tf.errors.OpError:
            return False
    return True
