"""Carry out jobs side by side, in local processes. A job whose worker dies is run again."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from rewardkg.findings import RewardError, RewardKGError
from rewardkg.workflows.jobs import Job, carry_out
from rewardkg.workflows.outcomes import Outcome

Finished = Generator[tuple[Job, Outcome | RewardKGError], None, None]
TRIES = 3
DIED = f"its worker died {TRIES} times, as when it runs out of memory"


def attempt(job: Job, threads: int) -> Outcome | RewardKGError:
    """One run's fault must not cost the others."""
    try:
        return carry_out(job, threads)
    except RewardKGError as fault:
        return fault
    except Exception as fault:  # a simulator may raise anything; `train` shows the traceback
        return RewardError(f"{type(fault).__name__}: {fault}")


def in_processes(jobs: Sequence[Job], workers: int | None) -> Finished:
    """Each worker is a pool of its own, since a death breaks a whole pool."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(workers or cores, len(jobs))
    waiting, deaths, idle = deque(range(len(jobs))), Counter[int](), [_new_worker() for _ in range(workers)]
    running: dict[Future[Outcome | RewardKGError], tuple[int, ProcessPoolExecutor]] = {}
    before = set(multiprocessing.active_children())
    try:
        while waiting or running:
            while waiting and idle:
                pool = idle.pop()
                try:
                    future = pool.submit(attempt, jobs[waiting[0]], max(cores // workers, 1))
                    running[future] = waiting.popleft(), pool
                except BrokenProcessPool:
                    idle.append(_new_worker())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, pool = running.pop(future)
                idle.append(pool)
                has_died = isinstance(future.exception(), BrokenProcessPool)
                deaths[index] += has_died
                if not has_died:
                    yield jobs[index], future.result()
                elif deaths[index] < TRIES:
                    waiting.appendleft(index)
                else:
                    yield jobs[index], RewardError(DIED)
    finally:
        for process in set(multiprocessing.active_children()) - before if running else ():
            process.kill()
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown()


def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and no worker outlives a parent that is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
