"""Carry out jobs on a Ray cluster, which runs a job again if its worker dies."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import secrets
import socket
import sys
from collections.abc import Iterator, Sequence

from rewardkg.common.findings import RewardError, RewardKGError, import_extra
from rewardkg.training.ppo.job import Job
from rewardkg.training.workers import DIED, TRIES, Finished, attempt


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Ray's C++ logs to stdout, where the results go."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def on_ray(jobs: Sequence[Job], address: str) -> Finished:
    if address == "local":  # without a token, anyone who can reach its ports can run code on it
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    ray = import_extra("ray", "ray")
    own_cluster = {"include_dashboard": False} if address == "local" else {}
    with _stdout_to_stderr(), contextlib.ExitStack() as cleanup:
        try:
            if host_and_port := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d{1,5})", address):
                # Ray itself would go on trying a wrong address for minutes.
                socket.create_connection((host_and_port[1], int(host_and_port[2])), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own_cluster)
        except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as fault:
            raise RewardKGError(f"cannot use the Ray cluster at {address}: {fault}") from None
        cleanup.callback(ray.shutdown)
        task = ray.remote(num_cpus=1, max_retries=TRIES - 1)(attempt)
        running = {task.remote(job, 1): job for job in jobs}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as fault:
                result = RewardError(f"its Ray worker raised {fault.cause!r}")
            except ray.exceptions.WorkerCrashedError:
                result = RewardError(DIED)
            except ray.exceptions.RayError as fault:
                result = RewardError(f"Ray could not finish it: {fault}")
            yield running.pop(done), result
