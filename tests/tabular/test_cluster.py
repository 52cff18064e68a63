"""Against a real scheduler and two worker processes, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from joblib import Parallel, delayed

import keras_dnn
from keras_dnn.tabular import cluster

DIABETES = Path(__file__).parents[2] / "data" / "diabetes.csv"
SMALL = ["--target", "Outcome", "--epochs", "2", "--members", "2", "--engine", "numpy", "--json"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def running(folder, workers):
    """Started as the docs say, but without a nanny, so that a worker that dies stays dead."""
    file, processes = folder / "scheduler.json", []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for k in range(1, workers + 1):
            start("worker", "--no-nanny", "--nthreads", "1", "--name", f"worker{k}")
        with Client(scheduler_file=file, set_as_default=False, timeout=60) as client:
            if workers:
                client.wait_for_workers(workers, timeout=60)
            yield SimpleNamespace(address=client.scheduler.address, client=client, processes=processes)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask"), workers=2) as started:
        yield started


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def jobs_done(dask):
    return list(dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def fit(on_progress=None, **options):
    frame = pd.read_csv(DIABETES)
    labels = frame.pop("Outcome")
    model = keras_dnn.DNNClassifier((16,), random_state=0, **options)
    return model.fit(frame, labels, on_progress=on_progress)


def assert_same_weights(ours, theirs):
    for a, b in zip(ours.model_.members, theirs.model_.members, strict=True):
        np.testing.assert_equal(a.parameters, b.parameters)


@pytest.mark.parametrize(("command", "flags"), [("train", ["--hidden", "8"]), ("tune", ["--trials", "3"])])
def test_the_model_equals_the_local_one(cli, dask, command, flags):
    before = jobs_done(dask)
    local = cli(command, DIABETES, *SMALL, *flags, "--out", "local.keras")
    remote = cli(command, DIABETES, *SMALL, *flags, "--out", "remote.keras", "--scheduler", dask.address)
    assert np.all(np.subtract(jobs_done(dask), before) > 0)
    assert_same_weights(keras_dnn.load("local.keras"), keras_dnn.load("remote.keras"))
    a, b = (json.loads(run.stdout) for run in (local, remote))
    assert a.get("best", a)["metrics"] == b.get("best", b)["metrics"]


def test_the_keras_engines_model_equals_the_local_one(dask):
    with keras_dnn.cluster(dask.address):
        remote = fit(engine="keras", members=2, epochs=2)
    assert_same_weights(fit(engine="keras", members=2, epochs=2), remote)


def test_divergence_on_a_worker_is_told_as_it_is_here(cli, dask):
    flags = ["--optimizer", "sgd", "--learning-rate", "1e9", "--scheduler", dask.address]
    run = cli("train", DIABETES, *SMALL, *flags)
    assert run.status == 2 and "training diverged" in run.stderr


def test_a_worker_with_another_version_is_found_at_the_start(dask, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr(cluster, "version", lambda name: "2.0" if os.getpid() == here else "1.0")
    refusal = pytest.raises(ValueError, match=r"Install keras-dnn 2\.0 on every worker; one of them has 1\.0")
    with refusal, keras_dnn.cluster(dask.address):
        pass


def test_the_run_survives_the_loss_of_a_worker(dask):
    """From here on, the cluster has fewer workers."""
    options, killed = {"engine": "numpy", "members": 8, "epochs": 30}, []
    pids = dask.client.run(os.getpid)

    def kill_a_busy_worker(share):
        busy = [pids[address] for address, jobs in dask.client.processing().items() if jobs]
        if busy and not killed:
            killed.extend(process for process in dask.processes if process.pid == busy[0])
            killed[0].kill()

    with keras_dnn.cluster(dask.address):
        remote = fit(**options, on_progress=kill_a_busy_worker)
    assert killed and len(dask.client.nthreads()) == 1
    assert_same_weights(fit(**options), remote)


def test_even_a_single_worker_gets_the_jobs(dask):
    with keras_dnn.cluster(dask.address):
        assert os.getpid() not in Parallel(1)(delayed(os.getpid)() for _ in range(2))


def test_the_loss_of_the_scheduler_is_an_error_and_no_endless_wait(tmp_path):
    with (
        running(tmp_path, workers=1) as dask,
        pytest.raises(ConnectionError, match="was lost"),
        keras_dnn.cluster(dask.address),
    ):
        dask.client.close()
        for _ in Parallel(return_as="generator")(delayed(time.sleep)(s) for s in (0, 60)):
            dask.processes[0].kill()


def test_a_scheduler_without_workers(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with running(tmp_path, workers=0) as dask:
        run = cli("tune", DIABETES, *SMALL, "--scheduler", dask.address)
    assert run.status == 2 and f"`dask worker {dask.address}`" in run.stderr


def test_a_closed_port(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        run = cli("train", DIABETES, *SMALL, "--scheduler", address)
    assert run.status == 2 and f"No Dask scheduler answers at {address}" in run.stderr
    assert not Path("model.keras").exists()


def test_an_address_without_a_port_and_a_missing_extra(cli, monkeypatch):
    assert "HOST:PORT" in cli("tune", DIABETES, *SMALL, "--scheduler", "127.0.0.1").stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    run = cli("tune", DIABETES, *SMALL, "--scheduler", "127.0.0.1")
    assert run.status == 2 and 'pip install "dask[distributed]"' in run.stderr
