"""A progress bar for long work, if stderr is a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done. The bar appears after a while, and goes again."""
    due, shown = time.monotonic() + QUIET_SECONDS, list[Callable[[float], None]]()
    on_terminal = sys.stderr is not None and sys.stderr.isatty()

    def update(share: float) -> None:
        if on_terminal and not shown and time.monotonic() >= due:
            shown.append(_start(stack, description))
        for show in shown:
            show(share)

    with ExitStack() as stack:
        yield update


def _start(stack: ExitStack, description: str) -> Callable[[float], None]:
    from rich import progress as bars
    from rich.console import Console

    name = bars.TextColumn("{task.description}", markup=False)
    columns = (name, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
    options = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
    bar = stack.enter_context(bars.Progress(*columns, console=Console(stderr=True), **options))  # type: ignore[arg-type]
    task = bar.add_task("".join(filter(str.isprintable, description)), total=1)
    return lambda share: bar.update(task, completed=share)
