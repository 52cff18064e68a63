"""`keras-dnn sample`: write the manual's example table, for users who have no clone of the repository."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dnn.cli.console import say
from keras_dnn.errors import InputError
from keras_dnn.files import atomic_write, resolve_path


def sample(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("data/diabetes.csv"),
) -> None:
    """Write the diabetes table, which the manual's examples use."""
    from keras_dnn.teaching.datasets import diabetes_file

    content = diabetes_file().read_bytes()
    path = resolve_path(out)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as draft:
            draft.write_bytes(content)
    elif not path.is_file() or path.read_bytes() != content:
        raise InputError(f"cannot write to {out}: it holds something else; choose another name")
    say(f"{out} holds adults from the CDC's survey NHANES 2017–2018. The target is Outcome.")
    say("Use it for statistical analysis only, not for medical decisions.")
