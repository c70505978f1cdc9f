"""Make the environments that a spec names."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from rewardkg.common.findings import RewardKGError, cause_of
from rewardkg.envs.stacks import autoreset_mode
from rewardkg.envs.taps import tapped
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.user_code import allow_imports_beside, module_named, names_modules, place_of

Env = gymnasium.Env[Any, Any]
Batch = VectorEnv[Any, Any, Any]


def make_batch(spec: RewardSpec, count: int, threads: int = 0, is_for_training: bool = True) -> Batch:
    """Make a batch of the spec's environments.

    For training, the environments never reset by themselves, so that each episode's last state can be read.
    """
    declared = spec.environment
    if declared.mjlab:
        raise RewardKGError("an mjlab task is trained by its own trainer; see rewardkg.integrations.mjlab.attach")
    if declared.gymnasium is None:
        raise RewardKGError("the spec's environment has no `gymnasium` id, so there is nothing to run")
    with _naming_the_task(spec):
        task = find_task(spec)
        if isinstance(task, EnvSpec) and task.vector_entry_point and not declared.wrappers:
            native = _native(task, spec, count, threads)
            if task.entry_point is None or _can_serve(native, spec, is_for_training):
                return native
            native.close()
        made = [make_one(spec)]
        if isinstance(made[0], VectorEnv):  # a class may be a whole batch
            return made[0]
        made += [make_one(spec) for _ in range(count - 1)]
    made = [tapped(one, declared) if declared.wrappers else one for one in made]
    makers: Any = [lambda one=one: one for one in made]
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED) if is_for_training else SideBySide(made)


def make_one(spec: RewardSpec) -> Any:
    declared = spec.environment
    with _naming_the_task(spec):
        if not isinstance(task := find_task(spec), EnvSpec):
            _check_arguments(task, spec)
            return task(**declared.options)
        limit: dict[str, Any] = {"max_episode_steps": declared.max_steps} if declared.max_steps else {}
        return gymnasium.make(task.id, **limit | dict(declared.options))


def find_task(spec: RewardSpec) -> EnvSpec | Callable[..., Any]:
    """Find the spec's task. `module:name` is an id that the module registers, or else a class or a function in it."""
    if names_modules(spec):
        allow_imports_beside(spec)
    module, _, name = str(spec.environment.gymnasium).rpartition(":")
    holder = module_named(module, spec) if module else None
    if name not in gymnasium.registry and callable(found := getattr(holder, name, None)):
        return found  # type: ignore[no-any-return]
    if holder and name.isidentifier() and not any(one.name == name for one in gymnasium.registry.values()):
        classes = [key for key, one in vars(holder).items() if isinstance(one, type) and issubclass(one, gymnasium.Env)]
        raise RewardKGError(f"{module} has no `{name}`; its environments are: {', '.join(classes) or 'none'}")
    return gymnasium.envs.registration._find_spec(name)  # as `make` does, which takes an id with no version


def _check_arguments(task: Callable[..., Any], spec: RewardSpec) -> None:
    try:
        inspect.signature(task).bind(**spec.environment.options)
    except TypeError as fault:
        raise RewardKGError(
            f"cannot make `{spec.environment.gymnasium}`: {fault}; its arguments are the environment's `options`, "
            "which `import` takes as --option KEY=VALUE; or name a function that makes it, as my_env.py:make_env"
        ) from None


def maker_of(spec: RewardSpec) -> Callable[..., Any]:
    """The class or the function that makes the spec's simulator."""
    task = find_task(spec)
    return creator_of(task) if isinstance(task, EnvSpec) else task


def creator_of(task: EnvSpec) -> Callable[..., Any]:
    entry = task.entry_point or task.vector_entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry  # type: ignore[return-value]


@contextlib.contextmanager
def _naming_the_task(spec: RewardSpec) -> Iterator[None]:
    try:
        yield
    except RewardKGError:
        raise
    except Exception as fault:  # a task's constructor may raise anything
        raise RewardKGError(
            f"cannot make `{spec.environment.gymnasium}`: {cause_of(fault)}{place_of(fault)}"
        ) from fault


def _native(task: EnvSpec, spec: RewardSpec, count: int, threads: int) -> Batch:
    entry: Any = task.vector_entry_point
    takes = inspect.signature(load_env_creator(entry) if isinstance(entry, str) else entry).parameters
    ours = {
        "threads": threads,
        "autoreset_mode": AutoresetMode.DISABLED,
        "max_episode_steps": spec.environment.max_steps,
    }
    options: Any = {name: value for name, value in ours.items() if name in takes and value is not None}
    return gymnasium.make_vec(task.id, count, "vector_entry_point", **options | dict(spec.environment.options))


def _can_serve(native: Batch, spec: RewardSpec, is_for_training: bool) -> bool:
    """It must take a seed for each environment, and have the attributes that a single one has."""
    reads_attributes = any((signal.from_ or "").startswith("env") for signal in spec.environment.signals.values())
    if reads_attributes and not hasattr(native, "single_robots"):
        return False
    if is_for_training and autoreset_mode(native) is not AutoresetMode.DISABLED:
        return False
    try:
        first, *others = iterate(native.observation_space, native.reset(seed=[0] * native.num_envs)[0])  # type: ignore[arg-type]
    except Exception:  # as for CartPole's, which takes one seed
        return False
    return all(data_equivalence(first, other) for other in others)


class SideBySide(SyncVectorEnv):
    """Single environments, stepped in turn. One that is not `running` repeats its last result and simulates nothing."""

    skips_the_rest = True

    def __init__(self, envs: Sequence[Env]) -> None:
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise RewardKGError("`env` gave the same environment twice; it must make a new one on each call")
        self.running: Array = np.ones(len(envs), bool)
        makers: Any = [lambda row=row: _Skippable(envs[row], self, row) for row in range(len(envs))]
        super().__init__(makers, autoreset_mode=AutoresetMode.DISABLED)


class _Skippable(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, batch: SideBySide, row: int) -> None:
        super().__init__(env)
        self._batch, self._row = batch, row

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self._batch.running[self._row]:
            self._last = self.env.reset(seed=seed, options=options)
        return self._last

    def step(self, action: Any) -> Any:
        if not self._batch.running[self._row]:
            return self._last[0], 0.0, False, False, {}
        observation, *rest = self.env.step(action)
        self._last = observation, {}
        return observation, *rest
