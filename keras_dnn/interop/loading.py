"""Load and describe a model that someone else built, and lend parity the TensorFlow that runs it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.keras_config import Part, decoded
from keras_dnn.network.backend import keras, tf
from keras_dnn.network.weights import SYMBOLS, to_columns
from scratch_ref.notation import Array, Parameters

# Keras writes these names, for a loss or for `tf.nn.relu`, and cannot find them when it reads the file.
LOST_NAMES = {name: keras.losses.get(name) for name in ("mse", "mae", "mape", "msle", "kld", "bce")}
TF_NN = ("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "sigmoid", "tanh", "softplus", "softmax_v2")
LOST_NAMES |= {name: keras.activations.get(name.removesuffix("_v2")) for name in TF_NN}


def load_safely(path: Path, *, compile: bool = False) -> keras.Model:
    try:
        with warnings.catch_warnings():  # advice on writing a model is of no use to one who opens it
            warnings.filterwarnings("ignore", "Do not pass an `input_shape`")
            model = keras.saving.load_model(path.absolute(), LOST_NAMES, compile=compile, safe_mode=True)
    except Exception as error:  # Keras and h5py raise many kinds, some with the whole config in the text
        raise InputError(f"Keras cannot load it in safe mode: {reason(error)}") from error
    for layer in leaves(model).values():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # from a legacy file Keras reads the statistics, but does not use them
    return model


def reason(error: BaseException) -> str:
    return " ".join(str(error.__cause__ or error).split())[:300]


def leaves(model: Any, prefix: str = "") -> dict[str, Any]:
    """The layers and ops by their paths, such as encoder/dense."""
    found: dict[str, Any] = {}
    for part in getattr(model, "operations", None) or model.layers:
        if is_graph(part):
            found |= leaves(part, f"{prefix}{part.name}/")
        elif not isinstance(part, keras.layers.InputLayer):
            found[prefix + part.name] = part
    return found


def is_stock(part: Any) -> bool:
    return str(part.__module__).startswith("keras.")


def is_graph(part: Any) -> bool:
    return is_stock(part) and isinstance(part, keras.Sequential | keras.Function)


def config_of(model: Any) -> dict[str, Any]:
    """The config that saving would write. A custom part may have none, so it is only named."""
    if not isinstance(model, keras.Model):
        raise InputError(f"parity takes a Keras model, or the path of one; got a {type(model).__name__}")
    if not is_graph(model):
        return outline(model)
    if custom := [outline(part) for part in leaves(model).values() if not is_stock(part)]:
        return outline(model, layers=custom) | {"class_name": "Sequential"}
    try:
        return outline(model, **model.get_config())
    except (NotImplementedError, TypeError) as error:
        raise InputError(f"Keras cannot describe the model: {reason(error)}") from error


def outline(part: Any, **config: Any) -> dict[str, Any]:
    kind = type(part)
    return {"module": kind.__module__, "class_name": kind.__name__, "config": {"name": part.name} | config}


def weights_of(layer: keras.Layer) -> Parameters:
    """The layer's numbers in float64, under the reference's symbols."""
    if isinstance(layer, keras.layers.Normalization):
        found = {"mean": tf.reshape(layer.mean, [-1]), "variance": tf.reshape(layer.variance, [-1])}
    else:
        found = {SYMBOLS[v.name]: v for v in layer.weights if v.name in SYMBOLS}
    return {symbol: to_columns(values).astype(float) for symbol, values in found.items()}


def objective_of(model: keras.Model) -> tuple[Any, Any]:
    """The compiled loss, as a Part for each output, and the loss weights."""
    if not model.compiled:
        return None, None

    def described(loss: Any) -> Any:
        if isinstance(loss, keras.Loss):
            # The config of a Huber loss leaves out its delta in Keras 3.12.
            options = loss.get_config() | getattr(loss, "_fn_kwargs", {}) if is_stock(loss) else {}
            return Part(type(loss).__name__, decoded(options) | {"dtype": loss.dtype}, is_stock(loss))
        name, stock = (loss, True) if isinstance(loss, str | None) else (name_of(loss), is_stock(loss))
        return name and Part(name, {"dtype": keras.config.floatx()}, stock)

    try:
        weights = decoded(model.get_compile_config()["loss_weights"])
    except (NotImplementedError, TypeError):
        return Part("compile() whose arguments have no config", {}, stock=False), None
    return keras.tree.map_structure(described, plain(model.loss)), weights


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def plain(nest: Any) -> Any:
    """Keras wraps the lists and dicts that a model holds."""
    if isinstance(nest, dict):
        return {key: plain(item) for key, item in nest.items()}
    return [*map(plain, nest)] if isinstance(nest, list | tuple) else nest


def compile_loss(model: keras.Model, loss: Any, weights: Any) -> None:
    """Give a loaded model its loss back, and nothing else: its metrics or its optimizer may be custom."""

    def revived(part: Part | None) -> Any:
        kind = part and keras.losses.get(part.kind)
        return type(kind)(**part.options) if part and isinstance(kind, keras.Loss) else kind

    try:
        model.compile(None, keras.tree.map_structure(revived, loss), weights, jit_compile=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Keras cannot compile the saved loss: {reason(error)}") from error


def penalty_habits() -> tuple[bool, bool]:
    """Whether this Keras averages an activity penalty over the batch, and rounds its factor to float32.

    Keras 3.16 does both, and 3.12 neither.
    """
    probe = keras.layers.ActivityRegularization(l2=0.1, dtype="float64", name="probe")
    probe(np.ones((2, 1)))
    penalty = float(probe.losses[0])
    return penalty < 0.15, penalty not in (0.1, 0.2)


class TensorFlow:
    """What recording a pass needs from a framework."""

    @contextmanager
    def taping(self) -> Iterator[None]:
        with tf.device("CPU"):  # a GPU multiplies in TF32, which keeps only 10 bits
            self.tape = tf.GradientTape(persistent=True)
            try:
                with self.tape:
                    yield
            except tf.errors.OpError as error:
                raise InputError(f"Keras cannot run the model: {reason(error)}") from error

    def tensor(self, array: Array) -> Any:
        return tf.constant(array)

    def watched(self, weight: Any) -> Any:
        self.tape.watch(weight.value)  # a frozen layer has gradients too
        return weight.value

    def named(self, name: str, tensor: Any) -> Any:
        copy = tf.identity(tensor)
        if copy.dtype.is_floating:
            self.tape.watch(copy)
        return copy

    def loss(self, model: keras.Model, x: Any, y: Any, outputs: Any) -> Any:
        """Keras' own sum of losses and penalties. It counts into the model's metrics, which is undone."""
        before = {id(variable): variable.numpy() for variable in model.metrics_variables}
        # Keras cannot add a float64 penalty to its float32 loss, and has no public way to cast one.
        vars(model)["_losses_override"] = [tf.cast(loss, keras.config.floatx()) for loss in model.losses]
        try:
            return model.compute_loss(x, y, outputs, training=False)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"Keras cannot compute the compiled loss: {reason(error)}") from error
        finally:
            vars(model)["_losses_override"] = []
            for variable in model.metrics_variables:
                variable.assign(before.get(id(variable), np.zeros(variable.shape)))

    def gradients(self, prefix: str, target: Any, sources: dict[str, Any]) -> dict[str, Array]:
        with tf.device("CPU"):
            found = self.tape.gradient(target, sources)
            return {name: tf.convert_to_tensor(g).numpy() for name, g in found.items() if g is not None}

    def total(self, tensor: Any) -> Any:
        return tf.cast(tf.reduce_sum(tensor), "float64")
