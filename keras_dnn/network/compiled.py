"""Many training steps as one program, made of stock layers, a stock loss and a stock optimizer.

Stock `fit` returns to Python after every batch, which on a table costs more than the arithmetic.
"""

from collections.abc import Iterable
from functools import partial
from math import prod
from typing import Any

from keras_dnn.network.backend import keras, tf
from keras_dnn.network.building import build_model
from keras_dnn.network.objective import build_loss, build_optimizer
from keras_dnn.network.session import Bundle, Runner
from keras_dnn.network.tracing import run_layers, with_penalty
from keras_dnn.network.weights import variables
from keras_dnn.threads import is_large
from scratch_ref.architecture import Architecture
from scratch_ref.training.batches import MASK_OFFSETS
from scratch_ref.training.settings import Settings


def compile_steps(
    arch: Architecture, settings: Settings, dtype: str, batches: int, size: int, xla: bool
) -> Runner:
    """`descend`, for up to `batches` batches of `size` examples."""
    optimizer = build_optimizer(settings, lambda: settings.learning_rate)
    optimizer.build([tf.Variable(tf.zeros(arch.size, dtype))])
    state = [
        tf.TensorSpec((arch.size,), dtype),
        tf.TensorSpec((sum(prod(arch.shapes[name]) for name in arch.statistics),), dtype),
        *(tf.TensorSpec(variable.shape, variable.dtype) for variable in optimizer.variables),
    ]
    n0, *hidden, nL = arch.layer_sizes
    inputs = [
        tf.TensorSpec((), tf.int32),
        tf.TensorSpec((batches, size, n0), dtype),
        tf.TensorSpec((batches, size, nL), dtype),
        tf.TensorSpec((batches, size), dtype),
        tf.TensorSpec((batches,), dtype),
        tf.TensorSpec((batches, len(hidden)), tf.int32),
        tf.TensorSpec((MASK_OFFSETS + size, max(hidden, default=0) if arch.dropout else 0), dtype),
    ]
    function = partial(descend, arch, settings, build_model(arch, dtype))
    return Runner(function, Bundle(state), Bundle(inputs), large=is_large(arch, size), xla=xla)


def descend(
    arch: Architecture, settings: Settings, model: keras.Model, state: list[Any], *inputs: Any
) -> Any:
    """Take the steps, and return each example's loss.

    The `state` takes the place of the model's and the optimizer's own variables, so one program serves any
    number of runs. Its first is w, all trainable weights end to end, for which one update rule is compiled
    and not one for each layer. `share` is an example's weight over the size of its batch.
    """
    (w, statistics, *memory), (steps, X, Y, share, rates, offsets, mask_pool) = state, inputs
    batches, size = share.shape
    loss, rate = build_loss(arch, X.dtype.name, reduction=None), settings.learning_rate
    with tf.variable_creator_scope(lambda *_, **__: memory.pop(0)):
        optimizer = build_optimizer(settings, lambda: rate)
        optimizer.build([w])
    own = variables(model)
    learned, measured = [own[name] for name in arch.trainable], [own[name] for name in arch.statistics]

    def masks(i: Any) -> list[Any]:
        rows = tf.gather(offsets, i)[:, None] + tf.range(size)  # with a slice, XLA would compile each start
        cut = tf.gather(mask_pool, rows)
        return [cut[l, :, :n] for l, n in enumerate(arch.layer_sizes[1:-1])]

    def step(i: Any, record: Any) -> tuple[Any, Any]:
        nonlocal rate
        weights = unpack(w, learned)
        stand_ins = zip(learned + measured, weights + unpack(statistics, measured), strict=True)
        with keras.StatelessScope(list(stand_ins)) as scope, tf.GradientTape() as tape:
            tape.watch(weights)
            outputs = run_layers(model, tf.gather(X, i), masks(i) if arch.dropout else (), training=True)
            losses = loss(tf.gather(Y, i), outputs[f"Z{arch.L}"])
            J = with_penalty(tf.reduce_sum(tf.gather(share, i) * losses), model)
        rate = tf.gather(rates, i)
        optimizer.apply([pack(tape.gradient(J, weights))])
        if measured:
            statistics.assign(pack(map(scope.get_current_value, measured)))
        return i + 1, record.write(i, losses)

    record = tf.TensorArray(X.dtype, size=batches, element_shape=(size,))
    _, record = tf.while_loop(lambda i, _: i < steps, step, (0, record))
    return record.stack()


def pack(tensors: Iterable[Any]) -> Any:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def unpack(vector: Any, like: list[keras.Variable]) -> list[Any]:
    pieces = tf.split(vector, [prod(variable.shape) for variable in like]) if like else []
    return [tf.reshape(piece, variable.shape) for piece, variable in zip(pieces, like, strict=True)]
