"""Record a MuJoCo robot's motion as rods and boxes, which a page can draw with no MuJoCo and no OpenGL."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from rewardkg.expr.nodes import Array
from rewardkg.findings import import_extra

_FRAME_SECONDS, _MOST_FRAMES, _MOST_SHAPES = 0.04, 300, 100
_PLANE, _HEIGHT_FIELD, _SPHERE, _CAPSULE = range(4)  # of mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class PoseRecorder:
    """Follows the first environment of a batch. It records nothing of another simulator."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        base: Any = env.unwrapped
        self._robot = base.envs[0].unwrapped if hasattr(base, "envs") else base
        self._is_mujoco = hasattr(getattr(self._robot, "model", None), "geom_aabb") and hasattr(self._robot, "dt")
        self._stride = max(round(_FRAME_SECONDS / self._robot.dt), 1) if self._is_mujoco else 0
        self._positions: list[Array] = []

    def record(self) -> None:
        if len(self._positions) < self._stride * _MOST_FRAMES:
            self._positions.append(np.atleast_2d(self._robot.data.qpos)[0].copy())

    def poses(self) -> dict[str, Any] | None:
        """In millimetres. A frame is the two ends of each rod, then the eight corners of each box.

        `base` is where the robot's first body is in each frame.
        """
        if not self._is_mujoco:
            return None
        mujoco, model = import_extra("mujoco", "train"), self._robot.model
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
        for positions in self._positions[:: self._stride]:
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
