"""The examples that `explain`, the lessons and the course learn from."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from scratch_ref import Architecture, Examples, cost, forward, predict
from scratch_ref.notation import Array, Parameters

MEASURES = ("HbA1c", "Age", "BMI", "Waist", "BloodPressure", "HDL", "Cholesterol")
MNIST_ARRAYS = ("x_train", "y_train", "x_test", "y_test")


def diabetes_file() -> Path:
    package = Path(__file__).parents[1]
    home = package if (package / "data").is_dir() else package.parent  # a wheel, or else a checkout
    return home / "data" / "diabetes.csv"


def diabetes_table() -> pd.DataFrame:
    return pd.read_csv(diabetes_file())


def diabetes(columns: int = len(MEASURES)) -> Examples:
    """The first few MEASURES, in standard deviations from their mean. A missing value is the mean."""
    table = diabetes_table()
    measures = table[list(MEASURES[:columns])]
    X = ((measures - measures.mean()) / measures.std()).fillna(0)
    return Examples(X.to_numpy().T, table[["Outcome"]].to_numpy(float).T)


def digits() -> Examples:
    """scikit-learn's 1,797 handwritten digits, of 8 × 8 pixels between 0 and 1."""
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    return Examples(X.T / 16, np.eye(10)[labels].T)


def held_out_digits(seed: int) -> tuple[Examples, Examples]:
    return split(digits(), 1000, seed)


def moons(m: int, seed: int) -> Examples:
    """Two interlocking half-moons, standardised."""
    from sklearn.datasets import make_moons

    points, labels = make_moons(m, noise=0.12, random_state=np.random.RandomState(np.random.MT19937(seed)))
    return Examples(((points - points.mean(axis=0)) / points.std(axis=0)).T, labels[None].astype(float))


def spirals(m: int, seed: int) -> Examples:
    """Two arms that wind round each other three times."""
    random = np.random.default_rng(seed)
    arm, radius = np.arange(m) % 2, np.sqrt(random.random(m))
    angle = np.pi * (6 * radius + arm)
    X = 2 * radius * np.array([np.cos(angle), np.sin(angle)])
    return Examples(X + random.normal(scale=0.04, size=X.shape), arm[None].astype(float))


def mnist(source: str | Path) -> tuple[Examples, Examples]:
    """The training and the test images, through Keras' loader for "mnist", or else from that file."""
    if source == "mnist":
        from keras_dnn.teaching.mnist import load_mnist

        arrays = load_mnist()
    else:
        try:
            with np.load(source) as archive:
                arrays = [archive[name] for name in MNIST_ARRAYS]
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            names = ", ".join(MNIST_ARRAYS)
            raise InputError(
                f"{source} is not a copy of mnist.npz, which holds the arrays {names}."
            ) from None
    return _images(*arrays[:2]), _images(*arrays[2:])


def _images(images: Array, labels: Array) -> Examples:
    if images.shape[1:] != (28, 28) or images.dtype != np.uint8 or len(images) < 2:
        raise InputError(f"MNIST's images are (m, 28, 28) of uint8; got {images.shape} of {images.dtype}.")
    if labels.shape != (len(images),) or not np.isin(labels, range(10)).all():
        raise InputError("MNIST has one label from 0 to 9 for each image; this file does not.")
    Y = np.eye(10, dtype="float32")[labels.astype(int)]
    return Examples(images.reshape(-1, 784).T / np.float32(255), Y.T)


def split(examples: Examples, first: int, seed: int) -> tuple[Examples, Examples]:
    """A random `first` examples to train on, and the others to hold out."""
    order = np.random.default_rng(seed).permutation(examples.m)
    return examples.take(order[:first]), examples.take(order[first:])


@np.errstate(over="ignore", invalid="ignore")  # weights may be huge after a rate that was too high
def accuracy(arch: Architecture, parameters: Parameters, examples: Examples) -> float:
    A, Y = predict(arch, parameters, examples.X), examples.Y
    return float(np.mean((A >= 0.5) == Y if arch.task == "binary" else A.argmax(axis=0) == Y.argmax(axis=0)))


def mean_cost(arch: Architecture, parameters: Parameters, examples: Examples) -> float:
    return float(cost(arch, parameters, forward(arch, parameters, examples.X)[f"Z{arch.L}"], examples.Y))
