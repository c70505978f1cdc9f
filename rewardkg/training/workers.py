"""Carry out jobs side by side, in local processes. A job whose worker dies is run again."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.common.processes import cores, process_pools
from rewardkg.evaluation.runs import FinishedRun
from rewardkg.training.ppo.job import Job
from rewardkg.training.ppo.jobs import carry_out

Finished = Generator[tuple[Job, FinishedRun | RewardKGError], None, None]
TRIES = 3
DIED = f"its worker died {TRIES} times, as when it runs out of memory"


def attempt(job: Job, threads: int) -> FinishedRun | RewardKGError:
    """One run's fault must not cost the others."""
    try:
        return carry_out(job, threads)
    except RewardKGError as fault:
        return fault
    except Exception as fault:  # a simulator may raise anything; `train` shows the traceback
        return RewardError(f"{type(fault).__name__}: {fault}")


def in_processes(jobs: Sequence[Job], workers: int | None) -> Finished:
    """Run the jobs in local processes. Each worker is a pool of its own, since a death breaks a whole pool."""
    workers = min(workers or cores(), len(jobs))
    waiting, deaths = deque(range(len(jobs))), Counter[int]()
    running: dict[Future[FinishedRun | RewardKGError], tuple[int, Executor]] = {}
    with process_pools() as start_pool:
        idle = [start_pool(1) for _ in range(workers)]
        while waiting or running:
            while waiting and idle:
                pool = idle.pop()
                try:
                    future = pool.submit(attempt, jobs[waiting[0]], max(cores() // workers, 1))
                    running[future] = waiting.popleft(), pool
                except BrokenExecutor:
                    idle.append(start_pool(1))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, pool = running.pop(future)
                idle.append(pool)
                has_died = isinstance(future.exception(), BrokenExecutor)
                deaths[index] += has_died
                if not has_died:
                    yield jobs[index], future.result()
                elif deaths[index] < TRIES:
                    waiting.appendleft(index)
                else:
                    yield jobs[index], RewardError(DIED)
