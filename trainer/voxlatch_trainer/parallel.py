"""A thread pool with a progress bar."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MAX_THREAD_COUNT = 4  # more threads only contend for the GIL


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Return `function` applied to each of `items`, in order. A terminal shows progress under `label`."""
    if len(items) < 2:
        return [function(item) for item in items]
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREAD_COUNT))
    try:
        results = pool.map(function, items)
        return list(
            track(
                results, label, len(items), console=console, transient=True, disable=not console.is_terminal
            )
        )
    finally:
        pool.shutdown(cancel_futures=True)
