"""Show progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from keras_dnn.cli.console import notice, stderr

QUIET_SECONDS = 15  # the least time between two lines in a log; a longer one keeps the log shorter


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share of the work that is done."""
    if not stderr.is_interactive:
        yield _progress_lines(description)
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(description, *columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)  # the bar pulses until the work has begun
        yield lambda share: bar.update(task, completed=share, total=1)


def _progress_lines(description: str) -> Callable[[float], None]:
    """Return a callback that prints the progress at most once in QUIET_SECONDS."""
    last_printed = None

    def report(share: float) -> None:
        nonlocal last_printed
        if last_printed is None:  # printed only now, so that the table's notices and errors come first
            last_printed = time.monotonic()
            notice(f"{description}...")
        elif time.monotonic() - last_printed >= QUIET_SECONDS:
            last_printed = time.monotonic()
            notice(f"{description}: {share:.0%}")

    return report
