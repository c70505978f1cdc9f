"""Worker processes. They start afresh, so a user's script needs no `__main__` guard, and they share our stderr."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import loky


def cores() -> int:
    return int(loky.cpu_count())


@contextlib.contextmanager
def process_pools() -> Iterator[Callable[[int], Executor]]:
    """Gives a function that starts a pool of so many workers. On leaving, any that are still at work are killed."""
    pools: list[Executor] = []
    others = set(multiprocessing.active_children())

    def start(workers: int) -> Executor:
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # the cores are shared out already
        pools.append(loky.ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),), env=one_thread))
        return pools[-1]

    try:
        yield start
    finally:
        for process in set(multiprocessing.active_children()) - others:
            if process.name.startswith("Loky"):
                process.terminate()
        for pool in pools:
            pool.shutdown()


def _follow(parent: int) -> None:
    """Ctrl-C is the parent's to handle, stdout is for its results, and no worker outlives it."""

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    threading.Thread(target=exit_with_parent, daemon=True).start()
