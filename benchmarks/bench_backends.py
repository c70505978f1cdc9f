"""legged_gym's nine default terms in float32, per-term outputs included: compiled against written by hand.

The compiled reward runs as users get it, with the guard on and its inputs checked. The hand-written one does
neither. Each is timed in turn, many times over, and the medians are compared.
"""

import functools
import statistics
import time

import numpy as np
import torch
from targets import figure, finish

import rewardkg

DT = 0.02


class HandWritten:
    """The same code serves NumPy and torch, in the style of legged_gym's own reward functions."""

    def __init__(self, xp, signals):
        self.xp = xp
        self.copy = torch.clone if xp is torch else np.copy
        self.last_action, self.last_dof_vel = xp.zeros_like(signals["action"]), xp.zeros_like(signals["dof_vel"])
        self.air_time = xp.zeros_like(signals["foot_forces"][:, :, 2])
        self.last_contact = self.air_time > 0
        self.count = (lambda flags: flags.sum(1)) if xp is torch else (lambda flags: flags.sum(1, dtype=np.float32))

    def step(self, signals):
        xp, command, lin_vel, ang_vel = self.xp, signals["command"], signals["lin_vel"], signals["ang_vel"]
        contact = signals["foot_forces"][:, :, 2] > 1
        touching = contact | self.last_contact
        first_contact = (self.air_time > 0) & touching
        self.air_time += DT
        moving = xp.linalg.norm(command[:, :2], axis=1) > 0.1
        terms = {
            "tracking_lin_vel": DT * xp.exp(xp.square(command[:, :2] - lin_vel[:, :2]).sum(1) / -0.25),
            "tracking_ang_vel": 0.5 * DT * xp.exp(xp.square(command[:, 2] - ang_vel[:, 2]) / -0.25),
            "lin_vel_z": -2 * DT * xp.square(lin_vel[:, 2]),
            "ang_vel_xy": -0.05 * DT * xp.square(ang_vel[:, :2]).sum(1),
            "torques": -1e-5 * DT * xp.square(signals["torques"]).sum(1),
            "dof_acc": -2.5e-7 * DT * xp.square((self.last_dof_vel - signals["dof_vel"]) / DT).sum(1),
            "action_rate": -0.01 * DT * xp.square(signals["action"] - self.last_action).sum(1),
            "collision": -DT * self.count(xp.linalg.norm(signals["body_forces"], axis=2) > 0.1),
            "feet_air_time": DT * ((self.air_time - 0.5) * first_contact).sum(1) * moving,
        }
        self.air_time *= ~touching
        self.last_contact = contact
        self.last_action, self.last_dof_vel = self.copy(signals["action"]), self.copy(signals["dof_vel"])
        return xp.clip(functools.reduce(lambda a, b: a + b, terms.values()), 0, None), terms


def microseconds(steppers, calls):
    """`steppers` maps a name to a step function and the batches that it takes in turn."""
    samples = {name: [] for name in steppers}
    for _ in range(41):
        for name, (step, batches) in steppers.items():
            started = time.perf_counter()
            for call in range(calls):
                step(batches[call % len(batches)])
            samples[name].append((time.perf_counter() - started) / calls * 1e6)
    return {name: statistics.median(times) for name, times in samples.items()}


def main():
    spec, random = rewardkg.load("legged-gym"), np.random.default_rng(0)
    for count, calls in ((64, 200), (4096, 20)):
        scales = {"foot_forces": 2, "body_forces": 0.05}
        arrays = [
            {
                name: random.normal(0, scales.get(name, 0.3), (count, *s.shape)).astype(np.float32)
                for name, s in spec.environment.signals.items()
            }
            for _ in range(2)
        ]
        tensors = [{name: torch.from_numpy(values) for name, values in batch.items()} for batch in arrays]
        steppers = {}
        for backend, xp, batches in (("numpy", np, arrays), ("numba", np, arrays), ("torch", torch, tensors)):
            compiled, by_hand = rewardkg.compile(spec, backend), HandWritten(xp, batches[0])
            compiled.reset(batches[0])
            for batch in batches * 2:
                out, (total, terms) = compiled.step(batch), by_hand.step(batch)
                assert out.total.dtype == total.dtype == batch["action"].dtype
                for got, expected in ((out.total, total), *((out.terms[name], terms[name]) for name in terms)):
                    np.testing.assert_allclose(got, expected, atol=1e-6)
            steppers |= {backend: (compiled.step, batches), f"by hand in {xp.__name__}": (by_hand.step, batches)}
        took = microseconds(steppers, calls)
        print(
            f"{count} environments, microseconds a step: " + ", ".join(f"{name} {us:.0f}" for name, us in took.items())
        )
        for backend, rival, target in (("numpy", "numpy", 1), ("torch", "torch", 1), ("numba", "numpy", 5)):
            figure(
                f"speed of {backend} / by hand in {rival}, {count}",
                took[f"by hand in {rival}"] / took[backend],
                at_least=target,
            )
    finish()


if __name__ == "__main__":
    main()
