"""Record a MuJoCo robot's motion as rods and boxes, which a page can draw with no MuJoCo and no OpenGL."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewardkg.common.findings import import_extra
from rewardkg.expr.nodes import Array

_FRAME_SECONDS, _MOST_FRAMES, _MOST_SHAPES = 0.04, 300, 100
_PLANE, _HEIGHT_FIELD, _SPHERE, _CAPSULE = range(4)  # of mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Robot(NamedTuple):
    model: Any  # an MjModel
    dt: float
    positions: Callable[[int], Any]  # the `qpos` of an environment


class PoseRecorder:
    """Follows a rollout's first episode. It records nothing where there is no robot."""

    def __init__(self, robot: Robot | None) -> None:
        self._robot = robot
        self._stride = max(round(_FRAME_SECONDS / robot.dt), 1) if robot else 0
        self._positions: list[Array] = []

    def on_step(self, step: int, episodes: Array) -> None:
        if self._robot and (step - 1) % self._stride == 0 and len(self._positions) < _MOST_FRAMES:
            self._positions += [np.array(self._robot.positions(int(row))) for row in np.flatnonzero(episodes == 0)]

    def poses(self) -> dict[str, Any] | None:
        """Give the recorded frames, in millimetres.

        A frame is the two ends of each rod, then the eight corners of each box.

        `base` is where the robot's first body is in each frame.
        """
        if self._robot is None:
            return None
        mujoco, model = import_extra("mujoco", "sim"), self._robot.model
        shown = np.flatnonzero((model.geom_type > _HEIGHT_FIELD) & (model.geom_rgba[:, 3] > 0))[:_MOST_SHAPES]
        is_rod = model.geom_type[shown] <= _CAPSULE
        rods, boxes = shown[is_rod], shown[~is_rod]  # any other shape is drawn as its bounding box
        half_lengths = model.geom_size[rods, 1] * (model.geom_type[rods] == _CAPSULE)
        ends = half_lengths[:, None, None] * np.array([[0, 0, -1], [0, 0, 1]])
        corners = model.geom_aabb[boxes, None, :3] + model.geom_aabb[boxes, None, 3:] * _CORNERS
        local = np.concatenate([ends.reshape(-1, 3), corners.reshape(-1, 3)])
        owner = np.concatenate([rods.repeat(2), boxes.repeat(8)])
        base_body = model.jnt_bodyid[0] if model.njnt else 0  # the first that can move
        data, frames, base = mujoco.MjData(model), [], []
        for positions in self._positions:
            data.qpos[:] = positions
            mujoco.mj_kinematics(model, data)
            turned = np.einsum("pij,pj->pi", data.geom_xmat[owner].reshape(-1, 3, 3), local)
            frames.append(_millimetres(data.geom_xpos[owner] + turned))
            base.append(_millimetres(data.xpos[base_body]))
        return {
            "seconds_a_frame": self._stride * self._robot.dt,
            "radii": _millimetres(model.geom_size[rods, 0]),
            "frames": frames,
            "base": base,
        }


def _millimetres(metres: Array) -> list[int]:
    return list(np.rint(metres * 1000).astype(int).ravel().tolist())
