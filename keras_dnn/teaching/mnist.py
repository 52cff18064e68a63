"""MNIST, as Keras fetches it."""

import sys
from contextlib import redirect_stdout

from keras_dnn.network.backend import keras
from scratch_ref.notation import Array


def load_mnist() -> list[Array]:
    """Load x_train, y_train, x_test and y_test. Keras downloads them once, and keeps them in ~/.keras."""
    try:
        with redirect_stdout(sys.stderr):  # its progress bar is no result
            training, test = keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises nothing more specific
        raise OSError(
            f"Keras could not fetch MNIST ({error}). Give the path of mnist.npz instead."
        ) from error
    return [*training, *test]
