"""Show that long work goes on: one line on standard error if that is a terminal, and nothing otherwise."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from gbd._utils.printable import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class Task:
    """A piece of work, and its line in the display if there is one."""

    def __init__(self, display: "Progress | None", text: str, total: int | None, done: int) -> None:
        self.display = display
        if display:
            self._id = display.add_task(
                printable(text), total=total, completed=done, left="left" if total else ""
            )

    def advance(self, steps: int = 1, total: int | None = None) -> None:
        """`total` is for work that learns its size only once it has started."""
        if self.display:
            self.display.update(self._id, advance=steps, total=total)

    def show(self, visible: bool = True) -> None:
        if self.display:
            self.display.update(self._id, visible=visible)


_current: ContextVar[Task | None] = ContextVar("gbd_task", default=None)


@contextmanager
def working(text: str, total: int | None = None, done: int = 0, wanted: bool = True) -> Iterator[Task]:
    """Show `text` with the time gone and, given a total, the time left. Inner work takes the line over."""
    with ExitStack() as stack:
        display, outer = None, _current.get()
        if wanted and outer and outer.display:
            display = outer.display
            outer.show(False)
            stack.callback(outer.show)
        elif wanted and sys.stderr.isatty():
            display = stack.enter_context(_display())
        task = Task(display, text, total, done)
        stack.callback(_current.reset, _current.set(task))
        if outer:
            stack.callback(task.show, False)
        yield task


def _display() -> "Progress":
    state = random.getstate()
    from rich import progress
    from rich.console import Console

    random.setstate(state)  # importing rich draws a number
    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[left]}"),
        console=Console(stderr=True),
        refresh_per_second=4,
        speed_estimate_period=3600,  # the default of 30 s is shorter than some runs
        redirect_stdout=False,
        redirect_stderr=False,
        transient=True,
    )
