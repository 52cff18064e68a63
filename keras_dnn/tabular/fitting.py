"""From inputs and targets to an encoder and trained members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_dnn.tabular.encoder import Encoder
from keras_dnn.tabular.encoder_fitting import fit_encoder
from keras_dnn.tabular.inputs import Inputs
from keras_dnn.tabular.members import Job, train_members
from keras_dnn.tabular.model import Member
from keras_dnn.tabular.reading import Column
from scratch_ref import Architecture, Examples, History, Settings
from scratch_ref.notation import Array


def fit_members(
    options: Mapping[str, Any],
    columns: Sequence[Column],
    inputs: Inputs,
    task: str,
    Y: Array,
    weight: Array | None,
    seed: int,
    on_progress: Callable[[float], object] | None,
) -> tuple[Encoder, tuple[Member, ...], list[History]]:
    random = np.random.default_rng(seed)
    encoder = fit_encoder(inputs, columns, random)
    matrix = encoder.encode(inputs, options["dtype"])
    mean, spread = (Y.mean(axis=0), Y.std(axis=0)) if task == "regression" else (np.zeros(1), np.ones(1))
    examples = Examples(matrix.T, ((Y - mean) / np.where(spread > 0, spread, 1)).T, weight)

    def pick(name: str, default: Any) -> Any:
        return default if isinstance(options[name], str) and options[name] == "auto" else options[name]

    sizes = (encoder.width, *pick("hidden_layer_sizes", (128, 128, 128)), Y.shape[1])
    arch = Architecture(
        sizes, options["activation"], task, pick("dropout", 0.1), options["batch_norm"], options["l2"]
    )
    settings = Settings(
        optimizer=options["optimizer"],
        learning_rate=pick("learning_rate", 0.02),
        schedule=options["schedule"],
        epochs=pick("epochs", 30),
        batch_size=pick("batch_size", 256),
        weight_decay=pick("weight_decay", 0.05),
    )
    count = pick("members", 4)
    folds = np.array_split(random.permutation(len(Y)), max(count, 5))
    stops = pick("early_stopping", count > 1 and len(Y) >= 50)
    jobs = [Job(arch, settings, seed + 2 * k, folds[k] if stops else folds[k][:0]) for k in range(count)]
    results = train_members(jobs, examples, options["engine"], options["n_jobs"], on_progress)

    members = []
    for parameters, _ in results:
        parameters = {name: values.astype(float) for name, values in parameters.items()}
        parameters[f"W{arch.L}"] *= spread[:, None]
        parameters[f"b{arch.L}"] = parameters[f"b{arch.L}"] * spread[:, None] + mean[:, None]
        members.append(Member(arch, parameters))
    return encoder, tuple(members), [history for _, history in results]
