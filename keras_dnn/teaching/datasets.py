"""The data sets of `explain`, the lessons and the course. As in `scratch_ref`, examples are columns."""

import sys
from contextlib import redirect_stdout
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
    """Return the path of the diabetes table."""
    package = Path(__file__).parents[1]
    home = package if (package / "data").is_dir() else package.parent  # a wheel, or else a checkout
    return home / "data" / "diabetes.csv"


def diabetes_table() -> pd.DataFrame:
    """Load the diabetes table: adults from the survey NHANES 2017–2018, with the target Outcome."""
    return pd.read_csv(diabetes_file())


def diabetes(columns: int = len(MEASURES)) -> Examples:
    """Load the first `columns` of MEASURES, standardised. A missing value becomes the mean, 0."""
    table = diabetes_table()
    measures = table[list(MEASURES[:columns])]
    X = ((measures - measures.mean()) / measures.std()).fillna(0)
    return Examples(X.to_numpy().T, table[["Outcome"]].to_numpy(float).T)


def digits() -> Examples:
    """Load scikit-learn's 1,797 handwritten digits, of 8 × 8 pixels between 0 and 1."""
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    return Examples(X.T / 16, np.eye(10)[labels].T)


def held_out_digits(seed: int) -> tuple[Examples, Examples]:
    """Split the digits into 1,000 to train on and the others to hold out."""
    return split(digits(), 1000, seed)


def moons(m: int, seed: int) -> Examples:
    """Generate m points on two interlocking half-moons, standardised."""
    from sklearn.datasets import make_moons

    points, labels = make_moons(m, noise=0.12, random_state=np.random.RandomState(np.random.MT19937(seed)))
    return Examples(((points - points.mean(axis=0)) / points.std(axis=0)).T, labels[None].astype(float))


def spirals(m: int, seed: int) -> Examples:
    """Generate m points on two spiral arms that wind round each other three times."""
    random = np.random.default_rng(seed)
    arm = np.arange(m) % 2
    radius = np.sqrt(random.random(m))  # the root spreads the points evenly along the arms
    angle = np.pi * (6 * radius + arm)
    X = 2 * radius * np.array([np.cos(angle), np.sin(angle)])
    return Examples(X + random.normal(scale=0.04, size=X.shape), arm[None].astype(float))


def mnist(source: str | Path) -> tuple[Examples, Examples]:
    """Load MNIST's training and test images: through Keras for "mnist", and otherwise from that file."""
    if source == "mnist":
        arrays = _download_mnist()
    else:
        try:
            with np.load(source) as archive:
                arrays = [archive[name] for name in MNIST_ARRAYS]
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            names = ", ".join(MNIST_ARRAYS)
            raise InputError(
                f"{source} is not a copy of mnist.npz, which holds the arrays {names}."
            ) from None
    return _mnist_examples(*arrays[:2]), _mnist_examples(*arrays[2:])


def _download_mnist() -> list[Array]:
    """Load x_train, y_train, x_test and y_test. Keras downloads them once, and keeps them in ~/.keras."""
    from keras_dnn.network.backend import keras

    try:
        with redirect_stdout(sys.stderr):  # keep its progress bar out of the lesson's output
            training, test = keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises nothing more specific
        raise OSError(
            f"Keras could not fetch MNIST ({error}). Give the path of mnist.npz instead."
        ) from error
    return [*training, *test]


def _mnist_examples(images: Array, labels: Array) -> Examples:
    """Check MNIST's arrays, scale the pixels to lie between 0 and 1, and one-hot encode the labels."""
    if images.shape[1:] != (28, 28) or images.dtype != np.uint8 or len(images) < 2:
        raise InputError(f"MNIST must have (m, 28, 28) of uint8; got {images.shape} of {images.dtype}.")
    if labels.shape != (len(images),) or not np.isin(labels, range(10)).all():
        raise InputError("MNIST must have one label from 0 to 9 for each image, but this file does not.")
    Y = np.eye(10, dtype="float32")[labels.astype(int)]
    return Examples(images.reshape(-1, 784).T / np.float32(255), Y.T)


def split(examples: Examples, training_size: int, seed: int) -> tuple[Examples, Examples]:
    """Split the examples at random into `training_size` to train on, and the others to hold out."""
    order = np.random.default_rng(seed).permutation(examples.m)
    return examples.take(order[:training_size]), examples.take(order[training_size:])


@np.errstate(over="ignore", invalid="ignore")  # weights may be huge after a rate that was too high
def accuracy(arch: Architecture, parameters: Parameters, examples: Examples) -> float:
    """Return the share of the examples that the network classifies correctly."""
    A = predict(arch, parameters, examples.X)
    if arch.task == "binary":
        return float(np.mean((A >= 0.5) == examples.Y))
    return float(np.mean(A.argmax(axis=0) == examples.Y.argmax(axis=0)))


def mean_cost(arch: Architecture, parameters: Parameters, examples: Examples) -> float:
    """Return the network's cost J on these examples."""
    return float(cost(arch, parameters, forward(arch, parameters, examples.X)[f"Z{arch.L}"], examples.Y))
