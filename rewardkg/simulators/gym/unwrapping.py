"""Get at the simulator inside a user's stack of wrappers, which the policy must still see it through."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

from rewardkg.common.findings import RewardKGError
from rewardkg.common.known_wrappers import changed_by
from rewardkg.compiler.state import SignalNames
from rewardkg.envs.inner_wrappers import added_by_the_user, changes
from rewardkg.envs.stacks import is_recorder, layers
from rewardkg.envs.taps import Tap, tapped
from rewardkg.envs.wrappers import RewardWrapper
from rewardkg.simulators.setups import NORMALISERS, noticeable, wrapper_names
from rewardkg.spec.environment import Environment
from rewardkg.spec.origins import parse_origin

_OURS = ("RewardWrapper", "_BeneathRecorder", "Tap")


def for_judging(env: Any, declared: Environment, undo: contextlib.ExitStack) -> Any:
    """The stack with a tap on its simulator, and without `wrap` and the recorders, which would log these episodes."""
    stack = list(layers(env))
    paying = next((layer for layer in stack if isinstance(layer, RewardWrapper)), None)
    changing = [layer for layer in added_by_the_user(env) if changes(layer) != set()]
    simulator = paying.simulator if paying else changing[-1].env if changing else None
    if simulator is None:
        simulator = next(layer for layer in stack if not is_recorder(layer))
    around = stack[: stack.index(simulator)]
    kept = [layer for layer in around if type(layer).__name__ not in _OURS and not is_recorder(layer)]
    has_the_specs = {type(layer).__name__ for layer in kept} >= {one.class_.split(":")[1] for one in declared.wrappers}
    kept.append(Tap(simulator) if has_the_specs else tapped(simulator, declared))
    for outer, inner in itertools.pairwise(kept):
        undo.callback(setattr, outer, "env", outer.env)
        outer.env = inner
    # The seeds of held-out episodes must not decide what training meets next.
    undo.callback(setattr, env.unwrapped, "_np_random", env.unwrapped._np_random)
    return kept[0]


def tap_members(base: Any, needs: SignalNames, undo: contextlib.ExitStack) -> None:
    if singles := getattr(base, "envs", None):
        undo.callback(singles.__setitem__, slice(None), list(singles))
        singles[:] = [for_judging(one, needs.spec.environment, undo) for one in singles]
    elif needs.spec.environment.wrappers:
        raise RewardKGError("the spec's `wrappers` go around single environments; give the function that makes one")


def refuse_hidden_signals(descriptions: list[str], needs: SignalNames) -> None:
    """Refuse wrappers that would hide a signal.

    In another process there is no tap, so the signals are read from what the outermost wrapper gives.
    """
    declared = needs.spec.environment
    read = {parse_origin(declared.signals[name].from_ or "action").root for name in needs.signals}
    for name in noticeable(name for description in descriptions for name in wrapper_names(description)):
        if (changed := changed_by("gymnasium.", name)) is None or changed & read or name in NORMALISERS:
            raise RewardKGError(
                f"the environments are in other processes, where the signals cannot be read beneath {name}; "
                "give as `env` the function that makes one of them"
            )
