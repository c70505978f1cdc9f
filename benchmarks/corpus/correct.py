"""Correct rewards, each with an objective. The labels and the objectives of the imported ones are a model's.

The held-out part was set aside by package and by family, before any rule was changed.
"""

from pathlib import Path

from spellings import HELD_OUT, TUNED_ON, spelt

import rewardkg
from rewardkg.library import bundled

HERE = Path(__file__).resolve().parent
FLAWED_ON_PURPOSE = ("quadruped-effort", "quadruped-hack", "mountaincar-hack", "corridor-loop")
_VELOCITY = {"tracking_error": {"expr": "norm(command[:2] - root_link_lin_vel_b[:2])", "over": "mean", "at_most": 0.2}}
_UPRIGHT = {"upright": {"expr": "cos(cartpole_joint_pos['hinge_1'])", "over": "mean", "at_least": 0.8}}
MJLAB_TUNED_ON = {
    "cartpole-swingup": _UPRIGHT,
    "velocity-flat-unitree-go1": _VELOCITY,
    "velocity-rough-unitree-go1": _VELOCITY,
}
MJLAB_HELD_OUT = {"velocity-flat-unitree-g1": _VELOCITY, "velocity-rough-unitree-g1": _VELOCITY}


def _of_mjlab(tasks):
    for task, metrics in tasks.items():
        data = rewardkg.load(HERE.parent / f"mutants/mjlab-{task}.reward.yaml").model_dump()
        yield rewardkg.RewardSpec.model_validate(data | {"objective": {"description": task, "metrics": metrics}})


def imported(folder):
    return list(map(rewardkg.load, sorted((HERE / folder).glob("*.reward.yaml"))))


def tuned_on():
    twins = sorted((HERE.parents[1] / "tests/data/cases").glob("*-fixed.reward.yaml"))
    written = map(rewardkg.load, [*(name for name in bundled("reward") if name not in FLAWED_ON_PURPOSE), *twins])
    aimed = [spec for spec in written if any(metric.has_target for metric in spec.objective.metrics.values())]
    return [*imported("tuned-on"), *_of_mjlab(MJLAB_TUNED_ON), *aimed, *spelt(TUNED_ON)]


def held_out():
    return [*imported("held-out"), *_of_mjlab(MJLAB_HELD_OUT), *spelt(HELD_OUT)]
