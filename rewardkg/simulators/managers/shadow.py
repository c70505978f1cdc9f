"""Compare what a spec pays with what the reward manager does, by term, without waiting for the device."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.compiler.results import RewardOutput
from rewardkg.simulators.managers.paths import dt_factor
from rewardkg.spec.models import sources_of
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.verdicts.verification import Verification

TOLERANCE = 1e-5  # of the most that a term has paid or charged
_ROUNDING = 1e-6  # of a term before its weight, in float32
REST = "(the rest)"  # all that the two do not have under one name, and the spec's clip


class _Differences:
    """For each column: how many values differed, and the first that did."""

    def __init__(self, columns: int, device: Any) -> None:
        self.counts = torch.zeros(columns, device=device, dtype=torch.long)
        self._first = torch.zeros(4, columns, device=device)  # step, environment, the spec's, the manager's

    def take_in(self, differs: torch.Tensor, ours: torch.Tensor, theirs: torch.Tensor, step: int) -> None:
        rows = differs.int().argmax(0, keepdim=True)
        found = torch.cat([torch.full_like(rows, step), rows, ours.gather(0, rows), theirs.gather(0, rows)])
        self._first = torch.where(self.counts == 0, found, self._first)
        self.counts = self.counts + differs.sum(0)

    def first(self, column: int) -> str:
        step, environment, ours, theirs = self._first[:, column].tolist()
        where = f"step {step:.0f} in environment {environment:.0f}"
        return f"first on {where}: the spec pays {ours:.7g}, the manager {theirs:.7g}"


class Shadow:
    def __init__(self, env: Any, resolved: ResolvedReward, tolerance: float = TOLERANCE) -> None:
        self._env, self._resolved, self._tolerance = env, resolved, tolerance
        self._payments = {one.name: one for one in resolved.payments if one.name in env.reward_manager.active_terms}
        columns = [env.reward_manager.active_terms.index(name) for name in self._payments]
        self._columns = torch.tensor(columns, dtype=torch.long, device=env.device)
        self._initials: dict[tuple[str, str], torch.Tensor] = {}  # on the device, so that a reset uploads nothing
        self.names = [*self._payments, REST]
        self.steps = 0
        count, device = len(self.names), env.device
        self._floor = torch.tensor(
            [_ROUNDING * abs(one.fixed_scale) for one in self._payments.values()] + [0], device=device
        )
        self._peak = torch.zeros(count, device=device)
        self.largest = torch.zeros(count, device=device)
        self._wrong, self._carried_over = _Differences(count, device), _Differences(count, device)
        self._early_endings = torch.zeros((), device=device, dtype=torch.long)
        self._is_stale = torch.zeros(env.num_envs, count, device=device, dtype=torch.bool)
        self._mark_stale(slice(None))

        # In an episode that was under way, the spec has not seen the past that some terms read.
        reads_past = [self._reads_past(one.raw) for one in self._payments.values()] + [
            self._reads_past(resolved.incentive)
        ]
        has_begun = env.episode_length_buf > 0 if env.common_step_counter else torch.zeros_like(self._is_stale[:, 0])
        self._is_unknown = has_begun[:, None] & torch.tensor(reads_past, device=device)

    def _reads_past(self, node: Any) -> bool:
        return any(leaf.detail.lag or leaf.detail.kind == "memory" for leaf in node.inputs)

    def _state_of(self, term: str) -> dict[str, tuple[torch.Tensor, Any]]:
        """Each tensor of the original term for which the spec has memory, with that memory's first value."""
        original, memory = self._env.reward_manager.get_term_cfg(term).func, self._resolved.spec.memory
        state = {}
        for attribute, value in getattr(original, "__dict__", {}).items():
            names = [name for name in (f"{term}_{attribute.strip('_')}", attribute.strip("_")) if name in memory]
            if names and isinstance(value, torch.Tensor):
                state[attribute] = value, memory[names[0]].initial
        return state

    def _mark_stale(self, ids: Any) -> None:
        self._is_stale = self._is_stale.clone()
        self._is_stale[ids] = False
        for column, term in enumerate(self._payments):
            for attribute, (value, initial) in self._state_of(term).items():
                if (term, attribute) not in self._initials:
                    self._initials[term, attribute] = torch.tensor(initial, dtype=value.dtype, device=value.device)
                is_off = (value != self._initials[term, attribute]).reshape(len(value), -1).any(1)
                self._is_stale[ids, column] |= is_off[ids]

    def restart(self, ids: Any) -> None:
        """After the manager's own reset."""
        self._mark_stale(ids)
        self._is_unknown = self._is_unknown.clone()
        self._is_unknown[ids] = False

    def take_in(self, out: RewardOutput, total: torch.Tensor) -> None:
        env = self._env
        self.steps += 1
        theirs = env.reward_manager._step_reward[:, self._columns] * dt_factor(env)
        ours = torch.stack([*(out.terms[name] for name in self._payments), out.total], 1).float()
        sizes = torch.cat([theirs, total[:, None]], 1).abs().nan_to_num(posinf=0).amax(0)
        self._peak = torch.maximum(self._peak, sizes)
        ours[:, -1] -= ours[:, :-1].sum(1)
        theirs = torch.cat([theirs, (total - theirs.sum(1))[:, None]], 1)

        agree = (ours == theirs) | (ours.isnan() & theirs.isnan()) | self._is_unknown
        errors = torch.where(agree, 0, (ours - theirs).abs().nan_to_num(nan=torch.inf, posinf=torch.inf))
        allowed = self._tolerance * self._peak + self._floor
        allowed[-1] += _ROUNDING * self._peak.sum()
        differs = errors > allowed
        self.largest = torch.maximum(self.largest, errors.amax(0))
        self._wrong.take_in(differs & ~self._is_stale, ours, theirs, self.steps)
        self._carried_over.take_in(differs & self._is_stale, ours, theirs, self.steps)
        self._early_endings = self._early_endings + (out.terminated & ~env.termination_manager.dones).sum()

    def verification(self, skipped: Collection[str] = ()) -> Verification:
        samples = self.steps * self._env.num_envs
        findings, unexplained = [], []
        for column, name in enumerate(self.names):
            if name in skipped:
                continue
            if count := int(self._wrong.counts[column]):
                unexplained.append(name)
                message = f"{self._subject(name)} on {count:,} of {samples:,} steps, {self._wrong.first(column)}"
                findings.append(self._finding(name, message))
            elif count := int(self._carried_over.counts[column]):
                state = " and ".join(f"`{attribute}`" for attribute in self._state_of(name))
                message = (
                    f"`{name}` differs on {count:,} of {samples:,} steps, all in episodes that the original began "
                    f"with {state} left over from the one before; {self._carried_over.first(column)}"
                )
                help = f"clear it in the term's `reset`; or accept the difference, with `verify --skip {name}`"
                findings.append(self._finding(name, message, help))
        if count := int(self._early_endings):
            message = f"the spec ends an episode on {count:,} steps where the simulator goes on"
            findings.append(warning("reward-mismatch", message, Place(("environment", "endings"), on_key=True)))
        errors = {
            name: value for name, value in zip(self.names, self.largest.tolist(), strict=True) if name not in skipped
        }
        silent = [name for name, peak in zip(self._payments, self._peak.tolist(), strict=False) if not peak]
        located = list(map(sources_of(self._resolved.spec).locate, findings))
        return Verification(samples, max(errors.values(), default=0), errors, located, silent, unexplained)

    def _subject(self, name: str) -> str:
        if name != REST:
            return f"`{name}` differs"
        own = [one.name for one in self._resolved.payments if one.name not in self._payments]
        others = [term for term in self._env.reward_manager.active_terms if term not in self._payments]
        sides = {"the spec has": own + ["a clip"] * bool(self._resolved.spec.clip), "the manager has": others}
        listed = "; ".join(f"only {side} {', '.join(names)}" for side, names in sides.items() if names)
        return f"the terms that the two do not share ({listed}) differ"

    def _finding(self, name: str, message: str, help: str | None = None) -> Finding:
        path = (self._payments[name].role, name) if name != REST else ("base",)
        return warning("reward-mismatch", message, Place(path, on_key=True), help)
