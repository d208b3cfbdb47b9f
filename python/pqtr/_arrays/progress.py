"""A progress bar for long calls. tqdm is loaded only when one is shown."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._records import Problem
from .missing import listing_missing_cells

_DELAY = 1.0


@contextmanager
def watched(problem: Problem, title: str, progress: bool | None) -> Iterator[Problem]:
    """The same problem, whose steps move a bar that is cleared at the end."""
    if not (_is_interactive() if progress is None else progress):
        with listing_missing_cells(problem):
            yield problem
        return
    start, bar = time.monotonic(), None

    def watcher(done: int, total: int) -> None:
        nonlocal bar
        if total == 0:
            # A plain fit counts no steps, but reads its subjects twice.
            done, total = problem.x.fetched, max(2 * problem.x.size, problem.x.fetched + 1)
        if bar is None and done < total and time.monotonic() - start > _DELAY:
            bar = _new_bar(title, done, total)
        if bar is not None:
            bar.total = total
            bar.update(done - bar.n)

    try:
        with listing_missing_cells(problem):
            yield problem._replace(watcher=watcher)
    finally:
        if bar is not None:
            bar.close()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar(title: str, done: int, total: int) -> Any:
    # The text bar also works in notebooks, and needs no widgets there.
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(desc=title, initial=done, total=total, leave=False, bar_format=layout)
