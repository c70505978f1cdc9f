"""`rewardkg/Quadruped-v0`, alone and as a batch. Its own reward is always 0: a spec supplies one."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle, seeding
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import TimeLimit

from rewardkg.common.findings import import_extra
from rewardkg.envs.infos import with_masks
from rewardkg.expr.nodes import Array

mujoco = import_extra("mujoco", "sim")

SUBSTEPS = 4
STANDING_POSE = np.tile([0.6, -1.2], 4)  # hip then knee, leg by leg
_ACTION_SCALE, _RESET_NOISE = 0.5, 0.05
_HEIGHT, _UP_Z = 16, 19


def load_model() -> Any:
    return mujoco.MjModel.from_xml_string(Path(__file__).with_name("quadruped.xml").read_text(encoding="utf-8"))


def _spaces() -> tuple[Box, Box]:
    return Box(-np.inf, np.inf, (23,), np.float64), Box(-1.0, 1.0, (8,), np.float32)


def _targets(action: Any) -> Array:
    return np.asarray(STANDING_POSE + _ACTION_SCALE * np.minimum(np.maximum(action, -1.0), 1.0))


def _first_pose(random: np.random.Generator) -> Array:
    return np.asarray(STANDING_POSE + random.uniform(-_RESET_NOISE, _RESET_NOISE, 8))


def _observe(qpos: Array, qvel: Array) -> Array:
    """From the state alone: after a step, MuJoCo's derived fields are one substep behind it."""
    w, x, y, z = qpos[..., 3:7].T
    up = np.array([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)]).T
    return np.concatenate([qpos[..., 7:], qvel[..., 6:], qpos[..., 2:3], up, qvel[..., :3]], axis=-1)


def _fell(observation: Array) -> Any:
    return (observation[..., _HEIGHT] < 0.14) | (observation[..., _UP_Z] < 0.4)


class QuadrupedEnv(gymnasium.Env[Array, Array], EzPickle):
    def __init__(self, render_mode: None = None) -> None:
        EzPickle.__init__(self)
        self.model = load_model()
        self.dt = SUBSTEPS * self.model.opt.timestep
        self.observation_space, self.action_space = _spaces()
        self._data = mujoco.MjData(self.model)
        self._is_derived = False

    @property
    def data(self) -> Any:
        """MuJoCo's data, with positions and contact forces brought up to the present state when it is asked for."""
        if not self._is_derived:
            warm_start = self._data.qacc_warmstart.copy()  # looking must not change what happens next
            mujoco.mj_forward(self.model, self._data)
            mujoco.mj_rnePostConstraint(self.model, self._data)
            self._data.qacc_warmstart[:] = warm_start
            self._is_derived = True
        return self._data

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self._data)
        self._data.qpos[7:] = _first_pose(self.np_random)
        self._is_derived = False
        return _observe(self._data.qpos, self._data.qvel), {"x": float(self._data.qpos[0])}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._data.ctrl[:] = _targets(action)
        mujoco.mj_step(self.model, self._data, nstep=SUBSTEPS)
        self._is_derived = False
        observation = _observe(self._data.qpos, self._data.qvel)
        return observation, 0.0, bool(_fell(observation)), False, {"x": float(self._data.qpos[0])}

    def take_state(self, state: Array) -> None:
        mujoco.mj_setState(self.model, self._data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
        self._is_derived = False


def make_quadrupeds(
    num_envs: int = 1,
    max_episode_steps: int = 500,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    threads: int = 0,
    render_mode: None = None,
) -> VectorEnv[Any, Any, Any]:
    """The native batch; or, under a MuJoCo that has no `mujoco.batch`, single robots that step in turn."""
    if importlib.util.find_spec("mujoco.batch"):
        return QuadrupedVectorEnv(num_envs, max_episode_steps, autoreset_mode, threads)
    makers = [lambda: TimeLimit(QuadrupedEnv(), max_episode_steps)] * num_envs
    return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)


class QuadrupedVectorEnv(VectorEnv[Array, Array, Array], EzPickle):
    """Steps on MuJoCo's thread pool, and gives what a SyncVectorEnv of the single robot would, bit for bit."""

    # What a signal can read for the whole batch at once. The rest it reads from `single_robots`.
    BATCHED_ATTRIBUTES = (("data", "qpos"), ("data", "qvel"), ("data", "ctrl"), ("dt",))
    skips_the_rest = True  # only the robots that are `running` are simulated

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int = 500,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 0,
        render_mode: None = None,
    ) -> None:
        EzPickle.__init__(self, num_envs, max_episode_steps, autoreset_mode, threads)
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.model = load_model()
        self.data = import_extra("mujoco.batch", "sim").Batch(self.model, num_envs, threads)
        self.dt = SUBSTEPS * self.model.opt.timestep
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space, self.action_space = (batch_space(space, num_envs) for space in _spaces())
        self._qpos, self._qvel, self._ctrl = (self.data.bind(name) for name in ("qpos", "qvel", "ctrl"))
        self._randoms = [seeding.np_random()[0] for _ in range(num_envs)]
        self._steps = np.zeros(num_envs, int)
        self._ended, self._everyone = np.zeros(num_envs, bool), np.ones(num_envs, bool)
        self.running = self._everyone
        self._robots: list[QuadrupedEnv] = []

    def single_robots(self) -> list[QuadrupedEnv]:
        """Copies in the present state. The batch itself computes no contact forces, and nothing at a reset."""
        self._robots = self._robots or [QuadrupedEnv() for _ in range(self.num_envs)]
        for robot, state in zip(self._robots, self.data.state, strict=True):
            robot.take_state(state)
        return self._robots

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", self._everyone)
        if seed is not None:
            seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
            for i in np.flatnonzero(mask):
                if seeds[i] is not None:
                    self._randoms[i] = seeding.np_random(seeds[i])[0]
        self._restart(mask)
        return _observe(self._qpos, self._qvel), self._info(mask)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        self._ctrl[:] = _targets(actions)
        is_everyone = np.count_nonzero(self.running) == self.num_envs  # which is quicker than any mask
        self.data.step(None if is_everyone else self.running, nstep=SUBSTEPS)
        self._steps += self.running
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and self._ended.any():
            self._restart(self._ended.copy())
        observations, info = _observe(self._qpos, self._qvel), self._info()
        terminated, truncated = _fell(observations), self._steps >= self.max_episode_steps
        self._ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended, final = self._ended.copy(), np.full(self.num_envs, None)
            for i in np.flatnonzero(ended):
                final[i] = observations[i]
            finals = with_masks({"final_obs": final, "final_info": self._info(ended)}, ended)
            self._restart(ended)
            observations, info = _observe(self._qpos, self._qvel), finals | self._info()
        return observations, np.zeros(self.num_envs), terminated, truncated, info

    def _restart(self, mask: Array) -> None:
        self.data.reset(mask, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for i in np.flatnonzero(mask):
            self._qpos[i, 7:] = _first_pose(self._randoms[i])
        self._steps[mask], self._ended[mask] = 0, False

    def _info(self, mask: Array | None = None) -> dict[str, Any]:
        if mask is None:
            return with_masks({"x": self._qpos[:, 0].copy()}, self._everyone)
        return with_masks({"x": np.where(mask, self._qpos[:, 0], 0.0)}, mask)
