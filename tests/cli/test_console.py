from importlib.metadata import version

import pytest
from rich.console import Console

from keras_dnn.cli import console

LONG_NAME = "customer_lifetime_value_" * 8


def test_version(cli):
    run = cli("--version")
    assert (run.status, run.stdout) == (0, f"keras-dnn {version('keras-dnn')}\n")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_folds_a_wide_table(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(console, "stdout", Console(width=80, force_terminal=is_terminal))
    console.print_table(["Column", "Kind"], [[LONG_NAME, "numeric"]])
    assert (LONG_NAME in capsys.readouterr().out) is not is_terminal
