"""Training time beside Keras' own fit, scikit-learn and PyTorch: `python -m benchmarks.training`.

All train the same ReLU network with Adam on the same float32 data. Each run has a process of its own, so
compiling counts every time. Importing does not.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

import numpy as np

from benchmarks.contenders import CONTENDERS, Work, ours
from benchmarks.timing import medians, seconds
from keras_dnn.cli.console import notice, print_table, say

WORK = {
    "small": Work(768, 8, (16, 8), batch_size=32, epochs=200),
    "medium": Work(50_000, 50, (128, 64), batch_size=256, epochs=30),
    "mnist": Work(60_000, 784, (50, 50), batch_size=100, epochs=10),
    "large": Work(50_000, 100, (512, 512, 512), batch_size=512, epochs=5),
}


def data(name: str, mnist: str | None) -> tuple[np.ndarray, np.ndarray]:
    if name == "mnist":
        with np.load(mnist or "") as archive:
            return archive["x_train"].reshape(-1, 784).astype(np.float32), archive["y_train"]
    random = np.random.default_rng(0)
    X = random.normal(size=(WORK[name].rows, WORK[name].columns)).astype(np.float32)
    return X, (X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=len(X)) > 0).astype(int)


def race(contender: str, name: str, mnist: str | None) -> tuple[float, float]:
    """The seconds of one fit, and the loss of its last epoch."""
    X, y = data(name, mnist)
    fit, losses = CONTENDERS[contender](WORK[name]), []
    return seconds(lambda: losses.append(fit(X, y))), losses[0]


def reuse() -> list[list[str]]:
    """What compiling once and training side by side gain."""
    from sklearn.model_selection import cross_val_score

    import keras_dnn.network.engine  # noqa: F401

    X, y = data("small", None)
    small = ours(WORK["small"], "keras")
    first, folds = seconds(lambda: small.fit(X, y)), seconds(lambda: cross_val_score(small, X, y, cv=10))
    rows = [["ten folds of small, against ten first fits", folds, 10 * first]]

    X, y = data("medium", None)
    for engine in ("keras", "numpy"):
        model = ours(WORK["medium"], engine).set_params(members=4)
        model.fit(X, y)
        two, one = (seconds(lambda n=n, model=model: model.set_params(n_jobs=n).fit(X, y)) for n in (2, 1))
        rows.append([f"four members of medium, {engine} engine: two jobs against one", two, one])
    return [[what, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.1f}×"] for what, a, b in rows]


def multiply_rate() -> float:
    """Floating-point operations a second in a large float32 matrix product."""
    square = np.random.default_rng(0).random((2048, 2048), np.float32)
    return 2 * 2048**3 / medians(lambda: seconds(lambda: square @ square), repeats=9)[0]


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", help="an mnist.npz in Keras' layout; without it, that row is left out")
    parser.add_argument("--only", nargs="+", choices=[*WORK, "reuse"], default=[*WORK, "reuse"])
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    options = parser.parse_args()

    for name in (name for name in WORK if name in options.only and (options.mnist or name != "mnist")):
        notice(f"Timing {name}: {WORK[name]}")
        rounds = [
            [alone(race, who, name, options.mnist) for who in CONTENDERS] for _ in range(options.repeats)
        ]
        runs = dict(zip(CONTENDERS, zip(*rounds, strict=True), strict=True))
        time = {who: median(spent for spent, _ in results) for who, results in runs.items()}
        print_table([name, "Seconds", "Loss"], [[w, f"{time[w]:.2f}", f"{runs[w][0][1]:.4f}"] for w in time])
        fastest = min(time["scikit-learn"], time["PyTorch"])
        say(f"Keras engine against stock fit: {time['stock fit'] / time['Keras engine']:.2f}×")
        say(f"NumPy engine against the faster peer: {fastest / time['NumPy engine']:.2f}×")
        if name == "large":
            rate = multiply_rate()
            for who in ("Keras engine", "NumPy engine"):
                say(f"{who}: {WORK[name].operations / time[who] / rate:.0%} of {rate / 1e9:.0f} GFLOP/s")
        say()
    if "reuse" in options.only:
        print_table(["Measured", "Ours", "Against", "Gain"], reuse())


if __name__ == "__main__":
    main()
