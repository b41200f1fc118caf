"""Progress with the time left, on standard error: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress_bar(total: int, done: int, wanted: bool) -> Iterator[Callable[[], None]]:
    """Give a function to call after each run."""
    if not wanted or done == total:
        yield lambda: None
        return
    if not sys.stderr.isatty():
        yield _lines(total, done)
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("runs,"),
        progress.TimeElapsedColumn(),
        progress.TextColumn("gone,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        refresh_per_second=4,
        speed_estimate_period=3600,  # the default of 30 s is shorter than some runs
        redirect_stdout=False,
        redirect_stderr=False,
        transient=True,
    )
    with bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


def _lines(total: int, reused: int) -> Callable[[], None]:
    """For a cluster's log file or a notebook."""
    start = shown = time.monotonic()
    done = reused

    def advance() -> None:
        nonlocal done, shown
        done, now = done + 1, time.monotonic()
        if done < total and now - shown >= _SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - start) / (done - reused) * (total - done)))
            print(f"{done}/{total} runs, {left} left", file=sys.stderr, flush=True)
            shown = now

    return advance
