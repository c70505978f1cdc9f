"""Open whatever a user gives as a policy."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError, SpecNotFound, import_extra
from rewardkg.expr.nodes import Array
from rewardkg.simulators.managers.mjlab_tasks import agent_of
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import FunctionPolicy, Origin, Policy, Stated
from rewardkg.simulators.policies.rsl_rl import CheckpointPolicy
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import resolve_whole
from rewardkg.spec.user_code import allow_imports_beside, imported
from rewardkg.store.runs import attachment, has_run, load_run
from rewardkg.store.store import Store, open_store

_KINDS = (
    "a run's id, module:callable, an ONNX file (*.onnx), a Stable-Baselines3 file (*.zip) or rsl_rl's (*.pt), "
    "or a folder of such files"
)


@dataclass(frozen=True)
class TrainedPolicy:
    """The result of `load_policy`.

    `act` gives the most likely action for each of a batch of observations. `spec` is what it was trained on.
    """

    act: Callable[[Any], Array]
    spec: RewardSpec


def load_policy(run: str, store: api.StoreLike | None = None) -> TrainedPolicy:
    """The policy of a run of `train`. Nothing in its file is unpickled, and no module is imported for it.

    Args:
        run: The run's id.
        store: Where it is recorded.

    Raises:
        SpecNotFound: If there is no such run.
        StoreError: If the policy's file is missing, or is not the one that was recorded.
        RewardKGError: If the run is another trainer's, whose policy the store does not keep; or if its spec names
            a module that you have not imported.
    """
    store = open_store(store)
    policy = _stored(store, run)
    spec = store.read_spec(load_run(store, policy.origin.run or run).version.file)
    _refuse_new_imports(spec)
    with open_simulator(api.CheckedReward(resolve_whole(spec), None), None, 1) as simulator:
        return TrainedPolicy(policy.start(simulator), spec)


def _refuse_new_imports(spec: RewardSpec) -> None:
    """A store may be anybody's, and a module runs when it is imported."""
    declared = spec.environment
    for name in (declared.gymnasium or "", *(wrapper.class_ for wrapper in declared.wrappers)):
        module, colon, _ = name.partition(":")
        if colon and module not in sys.modules:
            raise RewardKGError(f"the run's spec names the module `{module}`; if you trust it, import it first")


def open_policy(given: Any, spec: RewardSpec, store: Store, stated: Stated) -> Policy:
    if isinstance(given, str | os.PathLike):
        return _named(os.fspath(given), spec, store, stated)
    return _from_object(given, None, stated)


def refuse_unused(stated: Stated, policies: Sequence[Policy]) -> None:
    for name in stated.given:
        if not any(name in policy.takes for policy in policies):
            kinds = "an ONNX file" if name == "action_scale" else "a Stable-Baselines3 model or an ONNX file"
            raise RewardKGError(f"`{name}` is for {kinds}; any other policy does that itself")


def _named(name: str, spec: RewardSpec, store: Store, stated: Stated) -> Policy:
    path = Path(name)
    if path.suffix.lower() in (".onnx", ".zip", ".pt", ".pth"):
        if not path.is_file():
            raise SpecNotFound(f"{path}: no such file")
        allow_imports_beside(spec)  # for the user's own policy class, or mjlab task
        return _from_file(path, spec.environment.mjlab, stated)
    if has_run(store, name):
        return _stored(store, name)
    if match := re.fullmatch(r"([\w.]+?)(?:\.py)?:([\w.]+)", name):
        allow_imports_beside(spec)
        return _from_object(imported(f"{match[1]}:{match[2]}"), name, stated)
    if Path(f"{name}.zip").is_file():  # as `model.save` names it; but a zip runs code, so it must be named in full
        raise SpecNotFound(f"there is no policy `{name}`; did you mean {name}.zip?")
    raise SpecNotFound(f"`{name}` is no run in {store.files.root}; a policy is {_KINDS}")


def _from_file(path: Path, mjlab_task: str | None, stated: Stated) -> Policy:
    if path.suffix.lower() in (".pt", ".pth"):
        return CheckpointPolicy(path, mjlab_task)
    import_extra("gymnasium", "sim")
    if path.suffix.lower() == ".onnx":
        from rewardkg.simulators.policies.onnx_file import OnnxPolicy

        return OnnxPolicy(path, stated, agent_of(mjlab_task).clip_actions if mjlab_task else None)
    from rewardkg.simulators.policies.sb3 import from_zip

    return from_zip(path, stated)


def _from_object(given: Any, name: str | None, stated: Stated) -> Policy:
    if isinstance(given, Policy):
        return given
    if isinstance(given, TrainedPolicy):
        return FunctionPolicy(given.act, name)
    if hasattr(given, "get_vec_normalize_env"):
        from rewardkg.simulators.policies.sb3 import from_model

        return from_model(given, stated)
    if callable(given) and not isinstance(given, type):
        return FunctionPolicy(given, name)
    raise RewardKGError(
        f"{f'`{name}`' if name else 'the policy'} is {given!r:.60}, but a policy is a function from a batch of "
        "observations to a batch of actions, or a Stable-Baselines3 model"
    )


def _stored(store: Store, run_id: str) -> Policy:
    import_extra("gymnasium", "sim")
    from rewardkg.simulators.policies.stored import StoredPolicy, from_archive

    run = load_run(store, run_id)
    if run.reevaluates:
        run = load_run(store, run.reevaluates)
    if "policy" not in run.hashes:
        source = f"; it was judged from {run.evaluated}" if run.evaluated else ""
        raise RewardKGError(f"the store has no policy for run {run_id}, whose trainer was {run.trainer}{source}")
    origin = Origin(run.trainer, seed=run.seed, steps=run.steps, run=run.id)
    return StoredPolicy(from_archive(attachment(store, run, "policy")), origin)
