"""A checkpoint of rsl_rl, for an mjlab task. The file is unpickled, as mjlab's own `play` does."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import re
from pathlib import Path
from typing import Any

from rewardkg.common.findings import RewardError, RewardKGError, import_extra
from rewardkg.common.patching import replaced
from rewardkg.simulators.managers.mjlab_tasks import agent_of, runner_class_of
from rewardkg.simulators.policies.policy import Origin, Policy, file_hash
from rewardkg.simulators.protocol import Simulator
from rewardkg.simulators.rollout import Act
from rewardkg.source.modules import short_hash
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources
from rewardkg.verdicts.training_records import Watched

INFO_KEY = "rewardkg"  # among a checkpoint's `infos`


class CheckpointPolicy(Policy):
    def __init__(self, path: Path, task: str | None) -> None:
        if not task:
            raise RewardKGError("a checkpoint needs the spec's `mjlab` task; or pass runner.get_inference_policy()")
        super().__init__(Origin("rsl_rl", path.name, file_hash(path)))
        if re.fullmatch(r"model_\d+", path.stem):  # as rsl_rl names them, in a folder for each training
            self.origin.training = short_hash(str(path.resolve().parent), 12)
        self._path, self._task = path, task
        self._agent = agent_of(task)
        self._network: Any = None

    def start(self, simulator: Simulator) -> Act:
        self._network = self._network or self._loaded(simulator)
        self._network.reset()
        as_groups, limit = import_extra("tensordict", "mjlab").TensorDict, self._agent.clip_actions

        def act(observations: Any) -> Any:
            actions = self._network(as_groups(dict(observations), batch_size=[simulator.num_envs]))
            return actions if limit is None else actions.clamp(-limit, limit)

        return act

    def _loaded(self, simulator: Any) -> Any:
        if not hasattr(simulator, "catch_up"):
            raise RewardKGError(f"{self._path} is a checkpoint of rsl_rl, which needs an environment of mjlab")
        base = simulator.base
        with contextlib.redirect_stdout(io.StringIO()), replaced(base, "common_step_counter", base.common_step_counter):
            env = import_extra("mjlab.rl", "mjlab").RslRlVecEnvWrapper(base)
            runner = runner_class_of(self._task)(env, dataclasses.asdict(self._agent), device=base.device)
            try:
                infos = runner.load(str(self._path), load_cfg={"actor": True}, strict=True, map_location=base.device)
            except Exception as fault:  # unpickling may raise anything
                raise RewardError(f"{self._path} is no checkpoint of {self._task}: {str(fault)[:300]}") from fault
            clock = base.common_step_counter
        if left := (infos or {}).get(INFO_KEY):
            watched = self.origin.watched = Watched.from_data(left["monitor"]["record"])
            self.origin.steps = watched.steps
            self.origin.trained_on = left["spec"] and validate(RewardSpec, json.loads(left["spec"]), Sources())
        simulator.catch_up(clock)
        return runner.get_inference_policy(device=base.device)
