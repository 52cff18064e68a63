"""How TensorFlow starts, seen from a new process."""

import os
import subprocess
import sys

import keras
import pytest

from keras_dnn import InputError
from keras_dnn.network.backend import check_backend, quiet_start

TRAINING = """
import logging, os, sys
import keras_dnn.network.layer_specs
assert "tensorflow" not in sys.modules
from keras_dnn.network.engine import KerasEngine
from scratch_ref import *
keras_dnn.network.engine.XLA_STEPS = 0
arch = Architecture((1, 1))
train(arch, initialize(arch), Examples([[1]], [[1]]), Settings(optimizer="sgd", epochs=1), engine=KerasEngine)
print([name for name in os.environ if name.startswith("TF_")], logging.root.handlers)
"""


def python(code, **variables):
    usual = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "KERAS_"))}
    return subprocess.run([sys.executable, "-c", code], env=usual | variables, capture_output=True, text=True)


def test_training_is_silent_and_leaves_no_setting_behind():
    done = python(TRAINING)
    assert (done.stdout, done.stderr) == ("[] []\n", "")


def test_the_users_own_settings_hold(monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")
    with quiet_start():
        assert os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0"
    assert os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0"


@pytest.mark.parametrize(
    ("variable", "reason"), [("jax", "KERAS_BACKEND is 'jax'"), ("", "keras.json chooses 'torch'")]
)
def test_another_backend_is_refused_before_keras_starts(variable, reason, tmp_path):
    (tmp_path / "keras.json").write_text('{"backend": "torch"}')
    done = python("from keras_dnn import build_model", KERAS_BACKEND=variable, KERAS_HOME=str(tmp_path))
    error = done.stderr.splitlines()[-1]
    assert "InputError" in error and reason in error


def test_keras_that_already_runs_on_another_backend_needs_a_restart(monkeypatch):
    monkeypatch.setattr(keras.config, "backend", lambda: "jax")
    with pytest.raises(InputError, match=r"imported with 'jax'\. Restart"):
        check_backend()
