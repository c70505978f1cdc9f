"""Ride in an rsl_rl runner whose environment has a spec attached. It has no callbacks, so its methods are wrapped."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import warnings
from typing import TYPE_CHECKING, Any

from rewardkg.evaluation.held_out import for_steering
from rewardkg.simulators.managers.attachment import attached_to
from rewardkg.simulators.policies.policy import FunctionPolicy
from rewardkg.simulators.policies.rsl_rl import INFO_KEY
from rewardkg.verdicts.evaluation import Evaluation

if TYPE_CHECKING:
    from rewardkg.integrations.attachment import Attachment


@functools.cache
def follow_new_runners() -> None:
    """Follow each runner that is made from now on for an environment with a spec attached. No other is touched."""
    if not importlib.util.find_spec("rsl_rl"):
        return
    runner_class = importlib.import_module("rsl_rl.runners").OnPolicyRunner
    own_init = runner_class.__init__

    @functools.wraps(own_init)
    def init(runner: Any, *arguments: Any, **options: Any) -> None:
        own_init(runner, *arguments, **options)
        attachment: Any = attached_to(runner.env)
        if hasattr(attachment, "monitor"):
            follow(runner, attachment)

    runner_class.__init__ = init


def follow(runner: Any, attachment: Attachment) -> None:
    if "learn" in vars(runner):
        return
    monitor, save, load, learn, update = attachment.monitor, runner.save, runner.load, runner.learn, runner.alg.update
    has_total = monitor.total_steps is not None

    def is_attached() -> bool:
        return attached_to(runner.env) is attachment

    def save_with_state(path: str, infos: dict[str, Any] | None = None) -> Any:
        if is_attached():
            monitor.flush()
            paid = attachment.spec.model_dump_json(exclude_defaults=True) if attachment.has_paid else None
            infos = {**(infos or {}), INFO_KEY: {"monitor": monitor.state_dict(), "spec": paid}}
        return save(path, infos)

    def load_with_state(*arguments: Any, **options: Any) -> Any:
        infos = load(*arguments, **options)
        state = (infos or {}).get(INFO_KEY, {}).get("monitor")
        if state and is_attached() and monitor.fits(state):
            monitor.load_state_dict(state)
        elif state and is_attached() and state["steering"]:
            warnings.warn("this checkpoint was steered under another spec, so its weights are not taken", stacklevel=2)
        return infos

    def learn_watched(num_learning_iterations: int, init_at_random_ep_len: bool = False) -> Any:
        if not has_total:
            steps = runner.cfg["num_steps_per_env"] * runner.env.num_envs * getattr(runner, "gpu_world_size", 1)
            monitor.flush()
            monitor.total_steps = monitor.steps + max(num_learning_iterations * steps, 1)
        if init_at_random_ep_len:
            monitor.start_episodes(are_fresh=False)
        return learn(num_learning_iterations, init_at_random_ep_len)

    def update_and_steer() -> Any:
        losses = update()
        if is_attached():
            monitor.steer()
        return losses

    def play() -> Evaluation:
        try:
            return for_steering(attachment.reward, runner.env).measure(FunctionPolicy(runner.get_inference_policy()))
        finally:
            runner.alg.train_mode()

    runner.save, runner.load, runner.learn = save_with_state, load_with_state, learn_watched
    if monitor.pilot:
        runner.alg.update, monitor.steers_by_itself = update_and_steer, False
        # Playing would wipe the hidden state of a recurrent policy.
        monitor.play = None if getattr(runner.alg.get_policy(), "is_recurrent", False) else play
