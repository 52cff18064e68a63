"""Short experiments. Each is one file here, whose `run` measures something and says what it found."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from inspect import signature
from typing import Any

from keras_dnn.errors import InputError, Option
from keras_dnn.progress import OnProgress, notebook_progress
from keras_dnn.teaching.lessons.lab import Lab
from keras_dnn.teaching.lessons.results import Lesson
from keras_dnn.threads import one_blas_thread
from scratch_ref import Settings
from scratch_ref.activations import ACTIVATIONS
from scratch_ref.checks import one_of, whole_number

LESSONS = {
    "logistic": "Is logistic regression a network of one layer?",
    "vectorization": "What does a matrix product save over loops?",
    "nonlinearity": "What can layers do without an activation, and with one?",
    "learning-rate": "What happens when the steps are too short, or too long?",
    "initialization": "How much do the first weights matter?",
    "dead-units": "How does a unit die, and does it come back?",
    "vanishing": "How large is the gradient, layer by layer, in a deep network?",
    "activations": "Which of sigmoid, tanh and ReLU learns handwritten digits best?",
    "depth": "For the same number of parameters, is deep better than wide?",
    "overfitting": "What does a large network do with few rows, and what helps?",
    "optimizers": "How do the optimizers cross a valley, and whose formulas does Keras use?",
    "tracing": "What do tracing and XLA make of a network, and where does the time go?",
    "diabetes": "On a real table, does the network beat the baselines?",
}
# Larger settings would run for too long to be a lesson.
LIMITS = {"depth": 50, "width": 512, "epochs": 100_000}


def lesson(name: str, *, seed: int = 0, on_progress: OnProgress = None, **settings: Any) -> Lesson:
    """Run a short experiment, and explain what it measured.

    Parameters
    ----------
    name : str
        A key of `keras_dnn.teaching.lessons.LESSONS`, such as "vanishing". `keras-dnn lesson` lists them.
    seed : int, default 0
        The seed for the weights, the batches and the split.
    on_progress : callable, optional
        Called with the share of the work that is done.
    **settings
        `learning_rate`, `depth` (hidden layers), `width`, `activation` and `epochs`, where the lesson uses
        them. The lesson "activations" also takes `data`: "digits", "mnist" or the path of mnist.npz.

    Returns
    -------
    Lesson
        The measurements and findings. A notebook shows it with its plot, and `lesson_plot` draws that plot.

    Examples
    --------
    >>> import keras_dnn
    >>> list(keras_dnn.lesson("vectorization", width=8).measurements["way"])
    ['three loops', 'two loops', 'one loop', 'W @ A + b']
    """
    settings = checked_settings(name, settings)
    seed = whole_number("seed", seed, least=0)
    # On matrices this small, threads cost more than they give.
    with one_blas_thread(), notebook_progress("Running the lesson", on_progress) as report:
        result = experiment(name)(Lab(seed, report), **settings)
    return replace(result, title=LESSONS[name], settings=settings)


def experiment(name: str) -> Callable[..., Lesson]:
    """Import a lesson's module, and return its `run`."""
    module = one_of("the lesson", name, LESSONS).replace("-", "_")
    return import_module(f"{__name__}.on_{module}").run


def checked_settings(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Check the given settings, and add the defaults from the signature of the lesson's `run`."""
    _, *parameters = signature(experiment(name)).parameters.values()
    defaults = {parameter.name: parameter.default for parameter in parameters}
    given = {key: value for key, value in given.items() if value is not None}
    for key, value in given.items():
        if key not in defaults:
            taken: list[str | Option] = []
            for other in defaults:
                taken += [", ", Option(other)]
            raise InputError(
                f"The lesson {name} has no use for ", Option(key), ". It takes ", *taken[1:], "."
            )
        if key in LIMITS and whole_number(key, value) > LIMITS[key]:
            raise InputError(f"{key} must be at most {LIMITS[key]:,} in a lesson; got {value:,}")
        if key == "activation":
            one_of(key, value, ACTIVATIONS)
        if key == "learning_rate":
            Settings(learning_rate=value)  # which refuses a bad rate
    return defaults | given
