"""Run independent jobs side by side: in threads, in processes, or where joblib was told to send them."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing import parent_process, resource_tracker
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.externals.loky.backend import resource_tracker as loky_tracker
from joblib.externals.loky.process_executor import TerminatedWorkerError

from keras_dnn.progress import OnProgress

T = TypeVar("T")


class Progress:
    """Adds up the jobs' progress, and stops them once nobody is waiting."""

    def __init__(self, report: OnProgress = None, jobs: int = 0) -> None:
        self.report = report
        self.shares = [0.0] * jobs
        self.abandoned = False

    def update(self, job: int, share: float) -> None:
        """Record the share of one job that is done, and report the mean over all jobs."""
        if self.abandoned:
            raise KeyboardInterrupt
        if self.report:
            self.shares[job] = share
            self.report(sum(self.shares) / len(self.shares))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a Progress that does nothing, since another process has nobody to report to."""
        return Progress, ()


def run_in_parallel(
    jobs: Sequence[Callable[[OnProgress], T]],
    n_jobs: int | None,
    on_progress: OnProgress,
    processes: bool = False,
) -> list[T]:
    """Run the jobs through joblib, and return their results in order.

    Each job is called with a function to report its own progress to. `processes` prefers those to threads.
    """
    progress = Progress(on_progress, len(jobs))
    results = []
    # A child process that starts joblib's processes waits minutes for them before it can end.
    prefer = "processes" if processes and parent_process() is None else "threads"
    parallel = Parallel(n_jobs if len(jobs) > 1 else 1, prefer=prefer, return_as="generator")
    try:
        tasks = (delayed(job)(partial(progress.update, k)) for k, job in enumerate(jobs))
        starts_processes = prefer == "processes" and parallel.n_jobs != 1
        with _workers_ignore_ctrl_c(starts_processes):
            started = parallel(tasks)
        for k, result in enumerate(started):
            results.append(result)
            progress.update(k, 1.0)
    except TerminatedWorkerError as error:
        raise ChildProcessError("A worker process was killed. It may need more memory.") from error
    finally:
        progress.abandoned = True
    return results


@contextmanager
def _workers_ignore_ctrl_c(starts_processes: bool) -> Iterator[None]:
    """Block SIGINT while workers start. They inherit the mask, or each would print a traceback on Ctrl-C."""
    if not (starts_processes and hasattr(signal, "pthread_sigmask")):  # Windows has no signal masks
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        # These two processes clean up after the workers, so they must outlive a closing terminal.
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_SETMASK, {*previous_mask, signal.SIGINT})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
