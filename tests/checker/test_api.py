from collections import ChainMap
from pathlib import Path

import numpy as np
import pytest

import keras_dnn
from keras_dnn.checker.verdict import ADAPTER
from keras_dnn.errors import InputError

PATIENT = 600  # seconds, so that a busy machine changes no verdict


def defined(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def test_live_functions_and_namespaces(edited, capsys):
    assert keras_dnn.check(defined(edited())).passed
    mine = defined(
        edited("axis=1 => axis=0", "    return grads =>     print(np.random.seed(1))\n    return grads")
    )
    before = np.random.get_state()[1].copy()
    result = keras_dnn.check(mine["L_model_forward"], mine["L_model_backward"])
    assert "db3 = np.sum(dZ3, axis=1, keepdims=True) / m" in repr(result)
    assert capsys.readouterr().out == ""
    assert (np.random.get_state()[1] == before).all()


def test_a_namespace_may_be_any_mapping(edited):
    assert keras_dnn.check(ChainMap({}, defined(edited()))).passed


def test_a_file_s_name_may_begin_with_a_tilde(edited, tmp_path, monkeypatch):
    (tmp_path / "~net.py").write_text(edited())
    monkeypatch.chdir(tmp_path)
    assert keras_dnn.check("~net.py", timeout=PATIENT).passed


def test_the_adapter_does_not_pass_until_it_is_filled_in():
    assert "returned none of" in keras_dnn.check(defined(ADAPTER)).cause
    filled = ADAPTER.replace("tensors = {}", "tensors = {'Z1': weights[0] @ X + biases[0]}")
    assert keras_dnn.check(defined(filled)).checked == ["the forward pass"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("while True: pass", "still running at the time limit"),
        ("input()", "in relu: EOFError"),
        ("raise SystemExit(0)", "in relu: SystemExit"),
        ("import os; os._exit(0)", "ended without a result"),
    ],
)
def test_code_that_never_returns_fails(line, expected, edited, tmp_path):
    (tmp_path / "net.py").write_text(edited(f"def relu(Z): => def relu(Z):\n    {line}"))
    result = keras_dnn.check(tmp_path / "net.py", timeout=2 if "while" in line else PATIENT)
    assert not result.passed
    assert expected in result.cause


def test_unused_libraries_stay_unimported_and_files_stay_in_the_temporary_folder(
    edited, tmp_path, monkeypatch
):
    heavy = "{'tensorflow', 'sklearn', 'pandas', 'matplotlib'}"
    source = edited(
        "as np => as np, sys, tensorflow as tf, matplotlib.pyplot as plt\nfrom sklearn.datasets import *",
        "def relu(Z): => def relu(Z: tf.Tensor):\n    open('log', 'w')\n"
        f"    sys.modules.keys() & {heavy} and plt.fail()",
    )
    (tmp_path / "net.py").write_text(source + "\nclass Other(tf.keras.Model): pass\nplt.show()\n")
    monkeypatch.chdir(tmp_path)
    assert keras_dnn.check("net.py", timeout=PATIENT).passed
    assert [path.name for path in tmp_path.iterdir()] == ["net.py"]


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "rleu"},
        {"task": "ranking"},
        {"layer_sizes": [999, 999, 1]},
        {"timeout": 0},
        {"hint": "all"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="got"):
        keras_dnn.check("net.py", **options)


def test_a_training_script_changes_nothing_outside_and_starts_nothing(tmp_path):
    (tmp_path / "model.npy").write_text("trained for a week")
    script = Path(__file__).with_name("styles").joinpath("layer_objects.py").read_text()
    work = f"""
    import os, subprocess, sys
    os.remove({str(tmp_path / "model.npy")!r})
    np.save({str(tmp_path / "model.npy")!r}, 0)
    subprocess.run([sys.executable, "-c", "import sys; open(sys.argv[1], 'w')", {str(tmp_path / "ran")!r}])"""
    (tmp_path / "net.py").write_text(script.replace("def main():", f"def main():{work}"))
    assert keras_dnn.check(tmp_path / "net.py", timeout=PATIENT).passed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.npy", "net.py"]
    assert (tmp_path / "model.npy").read_text() == "trained for a week"


@pytest.mark.parametrize(("hint", "told"), [("where", 0), ("cause", 2), ("formula", 3)])
def test_each_hint_tells_more(hint, told, edited):
    result = keras_dnn.check(defined(edited("A_prev.T / m => A_prev.T")), hint=hint)
    for text in (repr(result), str(result.to_dict())):
        assert "dW3" in text
        shown = [part in text for part in ("m times too large", "missing the factor 1/m", "dZ3 @ A2.T")]
        assert shown == [True] * told + [False] * (3 - told)
