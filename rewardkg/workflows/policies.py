"""Open whatever a user gives as a policy."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg import api
from rewardkg.envs.importing import allow_imports_beside, imported
from rewardkg.envs.making import make_batch
from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardKGError, SpecNotFound
from rewardkg.policies import sb3
from rewardkg.policies.onnx_file import OnnxPolicy
from rewardkg.policies.policy import AnyPolicy, FunctionPolicy, Origin
from rewardkg.policies.stored import StoredPolicy
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import attachment, has_run, load_run
from rewardkg.store.store import Store, open_store

_KINDS = "a run's id, module:callable, an ONNX file (*.onnx) or a Stable-Baselines3 file (*.zip)"


@dataclass(frozen=True)
class TrainedPolicy:
    """`act` gives the most likely action for each of a batch of observations. `spec` is what it was trained on."""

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
    with contextlib.closing(make_batch(spec, 1)) as env:
        return TrainedPolicy(policy.acting_in(env.single_observation_space, env.single_action_space), spec)


def _refuse_new_imports(spec: RewardSpec) -> None:
    """A store may be anybody's, and a module runs when it is imported."""
    declared = spec.environment
    for name in (declared.gymnasium or "", *(wrapper.class_ for wrapper in declared.wrappers)):
        module, colon, _ = name.partition(":")
        if colon and module not in sys.modules:
            raise RewardKGError(f"the run's spec names the module `{module}`; if you trust it, import it first")


def open_policy(given: Any, spec: RewardSpec, store: Store, normalize: Path | None = None) -> AnyPolicy:
    """`normalize` is a file of VecNormalize's statistics, for a policy of Stable-Baselines3."""
    if isinstance(given, str | os.PathLike):
        policy = _named(os.fspath(given), spec, store, normalize)
    else:
        policy = _from_object(given, None, normalize)
    if normalize and not isinstance(policy, sb3.SB3Policy):
        raise RewardKGError("`normalize` is for a Stable-Baselines3 model; any other policy does its own normalising")
    return policy


def _named(name: str, spec: RewardSpec, store: Store, normalize: Path | None) -> AnyPolicy:
    path = Path(name)
    if path.suffix.lower() in (".onnx", ".zip"):
        if not path.is_file():
            raise SpecNotFound(f"{path}: no such file")
        if path.suffix.lower() == ".onnx":
            return OnnxPolicy(path)
        allow_imports_beside(spec)  # for the user's own policy class
        return sb3.from_zip(path, normalize)
    if has_run(store, name):
        return _stored(store, name)
    if match := re.fullmatch(r"([\w.]+?)(?:\.py)?:([\w.]+)", name):
        allow_imports_beside(spec)
        return _from_object(imported(f"{match[1]}:{match[2]}"), name, normalize)
    if Path(f"{name}.zip").is_file():  # as `model.save` names it; but a zip runs code, so it must be named in full
        raise SpecNotFound(f"there is no policy `{name}`; did you mean {name}.zip?")
    raise SpecNotFound(f"`{name}` is no run in {store.files.root}; a policy is {_KINDS}")


def _from_object(given: Any, name: str | None, normalize: Path | None) -> AnyPolicy:
    if isinstance(given, AnyPolicy):
        return given
    if isinstance(given, TrainedPolicy):
        return FunctionPolicy(given.act, name)
    if hasattr(given, "get_vec_normalize_env"):
        return sb3.from_model(given, normalize)
    if callable(given) and not isinstance(given, type):
        return FunctionPolicy(given, name)
    raise RewardKGError(
        f"{f'`{name}`' if name else 'the policy'} is {given!r:.60}, but a policy is a function from a batch of "
        "observations to a batch of actions, or a Stable-Baselines3 model"
    )


def _stored(store: Store, run_id: str) -> StoredPolicy:
    run = load_run(store, run_id)
    if run.reevaluates:
        run = load_run(store, run.reevaluates)
    if "policy" not in run.hashes:
        source = f"; it was judged from {run.evaluated}" if run.evaluated else ""
        raise RewardKGError(f"the store has no policy for run {run_id}, whose trainer was {run.trainer}{source}")
    origin = Origin(run.trainer, seed=run.seed, steps=run.steps, run=run.id)
    return StoredPolicy(attachment(store, run, "policy"), origin)
