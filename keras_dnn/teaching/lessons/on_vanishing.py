"""On its way back, the gradient is multiplied by each layer's weights and slopes."""

from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    ahead,
    described,
    digit_network,
    sizes_at_start,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Settings

RATES = {"sgd": (0.01, 0.1, 1, 10), "adam": (0.001, 0.003, 0.01, 0.03)}


def run(
    lab: Lab,
    learning_rate: float | None = None,
    depth: int = 6,
    width: int = 32,
    activation: str = "sigmoid",
    epochs: int = 20,
) -> Lesson:
    """Measure each layer's gradient before training, then see whether Adam or another activation helps."""
    data = held_out_digits(lab.seed)
    rival = "sigmoid" if activation == "tanh" else "tanh"
    networks = {g: digit_network(depth, width, g) for g in (activation, rival, "relu")}
    sizes = {g: sizes_at_start(arch, "auto", data[0], lab.seeds)["dZ"] for g, arch in networks.items()}
    factors = {g: (dZ[0] / dZ[-1]) ** (1 / depth) for g, dZ in sizes.items()}
    gradients = {
        g: {"first_layer": dZ[0], "last_layer": dZ[-1], "factor_per_layer": factors[g]}
        for g, dZ in sizes.items()
    }

    rates = {name: [learning_rate] if learning_rate else grid for name, grid in RATES.items()}
    cases = [(activation, "sgd"), (activation, "adam"), (rival, "sgd")]
    lab.planned = len(cases) * len(rates["sgd"]) * STARTS
    sweeps = {
        f"{g} with {name}": lab.sweep(networks[g], data, Settings(optimizer=name, epochs=epochs), rates[name])
        for g, name in cases
    }
    scores = {name: sweep.scores() for name, sweep in sweeps.items()}

    share = sizes[activation][0] / sizes[activation][-1]
    if share < 0.01:
        fate = "vanishes"
    elif share > 100:
        fate = "explodes"
    else:
        fate = "neither vanishes nor explodes"
    each_factor = ", ".join(f"{factor:.2f} with {g}" for g, factor in factors.items())
    findings = [
        f"With {activation}, the first layer's dZ is {share:.2g} times the last layer's: "
        f"the gradient {fate}.",
        f"Each layer multiplies it by about {each_factor}. "
        "Sigmoid's slope is at most 1/4, while those of tanh and ReLU reach 1.",
        f"After training, {standings(scores)}",
    ]
    if share < 0.01 and ahead(scores[f"{activation} with adam"], scores[f"{activation} with sgd"]):
        findings.append(
            "Adam helped. It divides each weight's step by the size of that weight's own gradients, where "
            "SGD has one rate for layers whose gradients are far apart."
        )
    return Lesson(
        f"One pass of digits through a fresh {described(networks[activation])} network for each activation, "
        f"with the initializer that suits it. Then {epochs} epochs of training. {FAIRNESS}",
        {"activation": gradients, "training": {name: sweep.row for name, sweep in sweeps.items()}},
        findings,
        [
            Curves("The gradient at the start", "layer", "size of dZ", range(1, depth + 2), sizes, log=True),
            Dots("After training", "held-out accuracy", "", scores),
        ],
    )
