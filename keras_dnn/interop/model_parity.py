"""Check the parity of an existing model: someone else's, live or saved, or one of our own trained files."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.interop.file_checks import is_foreign, load_foreign
from keras_dnn.parity.comparison import Comparison
from keras_dnn.parity.members import compare_members, load_own_model
from scratch_ref.checks import whole_number


def compare_model(
    model: Any,
    data: Any = None,
    *,
    examples: int | None = None,
    seed: int = 0,
    drop: Iterable[str] = (),
    strict: bool = False,
    **reading: Any,
) -> Comparison:
    """Compare a Keras model with the same model rebuilt in NumPy, tensor by tensor.

    Both run outside training. Every layer's output and gradient is compared, and so are the compiled loss
    and its gradients. A layer that NumPy lacks is passed through, and listed as unchecked. The model is left
    unchanged.

    Parameters
    ----------
    model : keras.Model or path
        A built Sequential or functional model, or a .keras or .h5 file. A file that `train` wrote is
        compared member by member.
    data : array, DataFrame, path, or list or dict of arrays, optional
        The examples, one in each row. A model with several inputs takes an array for each, or one table.
        Rows with a missing value are skipped. By default the rows are random.
    examples : int, optional
        How many rows to use. By default 16 random ones, or the first 1,000 of `data`.
    seed : int, default 0
        Seeds the random rows and targets.
    drop : iterable of str, optional
        Columns to leave out, when `data` is a path.
    strict : bool, default False
        Whether to fail if any part of the forward or backward pass is unchecked.
    **reading
        How to read `data` when it is a path, as in `read_table`.

    Returns
    -------
    Comparison
        One row for each tensor. `passed` and `verdict` sum it up, and `unchecked` lists what was left out.

    Raises
    ------
    InputError
        If the model is subclassed, a file is damaged, or the data does not fit the model.

    Examples
    --------
    >>> import keras, keras_dnn
    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "tanh"), keras.layers.Dense(1)])
    >>> model.compile(loss="mse")
    >>> comparison = keras_dnn.compare_model(model)
    >>> comparison.passed
    True
    >>> comparison.unchecked
    ('the optimizer and the metrics',)
    """
    whole_number("seed", seed, least=0)
    if examples is not None:
        whole_number("examples", examples)
    saved = None
    if isinstance(model, str | PathLike):
        if Path(model).suffix.lower() == ".onnx":
            raise InputError(f"{model} has no twin in NumPy. Give a second model to compare it with.")
        if not is_foreign(Path(model)):
            return compare_members(load_own_model(model, drop), data, examples, seed, reading)
        saved = load_foreign(Path(model), any_layers=True)
        model = saved.model

    from keras_dnn.interop.twin_parity import compare_with_twin  # starts TensorFlow

    return compare_with_twin(model, saved, data, examples, seed, reading | {"drop": drop}, strict)
