import keras
import pytest
from sklearn import datasets
from sklearn.preprocessing import scale


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture
def cancer():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return scale(X), y
