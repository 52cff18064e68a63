"""Keras writes the model file's archive itself, so that Keras can always read it."""

from collections.abc import Sequence
from pathlib import Path

from keras_dnn.network.ensemble import build_ensemble
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Parameters


def write_archive(members: Sequence[tuple[Architecture, Parameters, float]], path: Path) -> None:
    build_ensemble(members).save(path)
