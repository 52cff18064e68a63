"""The names by which Keras knows a loss. Each loss goes by the name of its function in `keras.losses`."""

from scratch_ref.minikeras.config import snake_case

ABBREVIATIONS = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_logarithmic_error",
    "kld": "kl_divergence",
    "bce": "binary_crossentropy",
}

# The cross-entropies, with the kind of labels that each takes.
CROSS_ENTROPY_FAMILIES = {
    "binary_crossentropy": "binary",
    "binary_focal_crossentropy": "binary",
    "categorical_crossentropy": "categorical",
    "categorical_focal_crossentropy": "categorical",
    "sparse_categorical_crossentropy": "sparse",
}


def canonical_loss_name(spelling: str) -> str:
    """Turn a class name or an abbreviation, such as MeanSquaredError or mse, into the function's name."""
    name = snake_case(spelling)
    return ABBREVIATIONS.get(name, name)
