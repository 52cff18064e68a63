"""Send joblib's jobs, which are members and trials, to the workers of a Dask scheduler."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from joblib import ParallelBackendBase, parallel_config
from threadpoolctl import threadpool_limits

from keras_dnn.errors import InputError

# Seconds to wait for the scheduler, and then for its first worker. Longer would delay the news of a typo.
CONNECT_SECONDS = 5
DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1 PB"}  # a job carries its rows


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run every fit and search inside a `with` block on the workers of a Dask cluster.

    The model equals the one that this machine would train. Connect only to a scheduler that you trust,
    since its replies are unpickled here.

    Parameters
    ----------
    address : str or None
        The scheduler's HOST:PORT, such as "tcp://127.0.0.1:8786". With None, the jobs run on this machine.
        Each worker needs the same version of keras-dnn.

    Returns
    -------
    context manager
        It raises ConnectionError if the scheduler or its workers cannot be reached.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from keras_dnn import DNNClassifier, cluster
    >>> address = None  # or that of your scheduler
    >>> with cluster(address):
    ...     model = DNNClassifier(members=2, epochs=5, engine="numpy").fit(*load_wine(return_X_y=True))
    """
    if address is None:
        yield
        return
    try:
        import dask.config
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise InputError('A cluster needs Dask. Run: pip install "dask[distributed]"') from None
    port = address.split(":")[-1]
    if not port.isdecimal():
        raise InputError(
            f"Write the scheduler's address as HOST:PORT, such as tcp://127.0.0.1:8786; got {address!r}."
        )
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or check the address."
        ) from None
    try:
        _check_workers(client, address)
        with dask.config.set(DASK_SETTINGS), parallel_config(DaskJobs(client)):
            yield
    finally:
        with silence_logging_cmgr(logging.CRITICAL):  # or a lost scheduler ends in Dask's traceback
            client.close()  # which also withdraws the jobs that are still waiting


def _check_workers(client: Any, address: str) -> None:
    """Wait for a worker, and check that all have this version of keras-dnn."""
    ours = version("keras-dnn")
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        theirs = set(client.run(version, "keras-dnn").values())
    except TimeoutError:
        raise ConnectionError(
            f"The scheduler has no workers. Start one with `dask worker {address}`."
        ) from None
    except PackageNotFoundError:
        theirs = {"none"}
    if others := theirs - {ours}:
        raise InputError(f"Install keras-dnn {ours} on every worker; one of them has {min(others)}.")


class DaskJobs(ParallelBackendBase):  # type: ignore[misc]
    """A joblib backend that makes each job one self-contained Dask task, which any worker can rerun.

    joblib's own "dask" backend leaves large arguments on a single worker, where they are lost along with it,
    and never hears of a task that Dask has given up on.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return max(sum(self.client.nthreads().values()), 2)  # given 1, joblib would run the jobs here

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self.client.submit(_run_job, func, pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        from distributed import KilledWorker

        try:
            return out.result()
        except KilledWorker:
            raise ConnectionError(
                "One worker after another died on a job. They may need more memory."
            ) from None
        except CancelledError:
            raise ConnectionError("The connection to the Dask scheduler was lost.") from None


def _run_job(job: Callable[[], Any]) -> Any:
    """Run a job with one BLAS thread, as on this machine. More threads would round differently."""
    threadpool_limits(1, "blas")  # not undone, since the worker's other threads may be in mid-job
    return job()
