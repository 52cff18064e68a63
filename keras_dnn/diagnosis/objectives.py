"""Check that the loss and the metrics suit the task."""

from collections.abc import Iterator
from math import prod

import numpy as np

from keras_dnn.diagnosis.experiments import TrainingExperiment
from keras_dnn.diagnosis.results import Diagnosis
from keras_dnn.diagnosis.setups import Fix, Head, Setup, Symptom
from keras_dnn.diagnosis.static_checks import distinct_targets, for_each_head, has_scalar_targets, target_type
from keras_dnn.interop.cloning import CompiledLoss
from keras_dnn.interop.loss_names import CROSS_ENTROPIES, find_loss

# Keras' metrics for classes, by their modules. "accuracy" lets Keras choose one that fits the shapes.
CLASS_METRICS = ("accuracy_metrics", "confusion_metrics", "f_score_metrics", "iou_metrics")
ACCURACIES = ("Accuracy", "BinaryAccuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy")
SOFTMAX_LOSSES = {"classes": "sparse_categorical_crossentropy", "one-hot": "categorical_crossentropy"}


def standard_loss(setup: Setup, head: Head) -> str | None:
    """Name the usual loss for this output and these targets, or None if they cannot be compared."""
    labels = target_type(head)
    if setup.activation(head) == "softmax" and labels in SOFTMAX_LOSSES:
        return SOFTMAX_LOSSES[labels]
    return "mean_squared_error" if head.y[0].size == prod(head.shape) else None


@for_each_head
def unusual_loss(setup: Setup, head: Head) -> Symptom | None:
    """Propose the standard loss in place of any other. Only a second study shows whether that is needed."""
    name = standard_loss(setup, head)
    if not name or head.loss.family in CROSS_ENTROPIES or find_loss(head.loss.name).name == name:
        return None
    seen = (
        f"The loss, {head.loss.name}, does not suit these targets, which run from {np.nanmin(head.y):.4g} "
        f"to {np.nanmax(head.y):.4g}: the model learns little or nothing from it."
    )
    if head.loss.family == "positive":
        seen += " It measures relative errors, which are misleading for targets near or below 0."
    loss = CompiledLoss.of(name)
    fix = Fix(f'loss="{name}"', lambda setup: setup.with_head(head, loss=loss))
    return Symptom(seen, [fix], certain=True)


def may_mislead(setup: Setup, diagnosis: Diagnosis) -> bool:
    """Tell whether the loss is in doubt: it measures relative errors, or nothing else explains a failure.

    Other losses may ignore R² on purpose, as those for quantiles, margins and directions do.
    """
    is_relative = any(head.loss.family == "positive" for head in setup.heads)
    return is_relative or any(cause.name == "unexplained" for cause in diagnosis.causes)


def suitable_accuracy(head: Head) -> str | None:
    """Name Keras' class of accuracy for this output, or return None in a regression."""
    if target_type(head) == "one-hot":
        return "CategoricalAccuracy"
    if has_scalar_targets(head) and head.units > 1:
        return "SparseCategoricalAccuracy"
    return "BinaryAccuracy" if len(distinct_targets(head)) <= 2 else None


def notes_on_metrics(experiment: TrainingExperiment) -> Iterator[str]:
    """Remark on each compiled metric that suits none of the outputs."""
    suitable = set(map(suitable_accuracy, experiment.setup.heads))
    for name, metric in experiment.trainer.cloner.metrics():
        kind = type(metric).__name__
        if suitable == {None} and metric.__module__.endswith(CLASS_METRICS):
            yield f"The metric {name} is for classes, and means nothing in a regression. Use mae or r2_score."
        elif kind in ACCURACIES and kind not in suitable and name not in ("accuracy", "acc"):
            yield f'The metric {name} does not fit this output and these labels. Use metrics=["accuracy"].'
