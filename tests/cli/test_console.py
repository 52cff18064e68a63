import shlex
from importlib.metadata import version

import pytest
from rich.console import Console

from keras_dnn.cli import console
from keras_dnn.errors import Notice, Option

LONG_NAME = "customer_lifetime_value_" * 8


def test_version(cli):
    run = cli("--version")
    assert (run.status, run.stdout) == (0, f"keras-dnn {version('keras-dnn')}\n")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_folds_a_wide_table(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(console, "stdout", Console(width=80, force_terminal=is_terminal))
    console.print_table(["Column", "Kind"], [[LONG_NAME, "numeric"]])
    assert (LONG_NAME in capsys.readouterr().out) is not is_terminal


@pytest.mark.parametrize("name", ["Age", "chiffre d'affaires"])
def test_a_suggested_flag_can_be_pasted_into_a_shell(name):
    suggestion = console.with_flags(Notice(Option("kinds", {name: "numeric"})))
    assert shlex.split(suggestion) == ["--kind", f"{name}=numeric"]
