"""Fit a reward to a log from hardware, which has fewer signals than the simulator, or longer episodes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

from rewardkg.common.findings import RewardError
from rewardkg.expr.nodes import Node
from rewardkg.replay.transitions import LoggedRows
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.dependence import signals_read
from rewardkg.spec.fields import FrozenDict
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward, resolve
from rewardkg.verdicts.completeness import Gap
from rewardkg.verdicts.evaluation import Evaluation

_UNKNOWN = Estimate(math.nan, math.nan, math.nan, 0)


class LoggedPart:
    """The part of a reward that a log can show, as `resolved`, with the log's `rows` to match."""

    def __init__(self, whole: ResolvedReward, rows: LoggedRows) -> None:
        self._whole, self._header = whole, rows.table.header
        spec = whole.spec
        self._lacking = {
            "term": self._without_signals({one.name: [one.paid] for one in whole.payments}),
            "ending": self._without_signals({name: [node] for name, node in whole.endings.items()}),
            "constraint": self._without_signals({name: [node] for name, node in whole.violations.items()}),
            "metric": self._without_signals({name: whole.measuring(name) for name in whole.metrics}),
        }
        targets = {name for name, metric in spec.objective.metrics.items() if metric.has_target}
        self._unjudged = [("metric", name) for name in self._lacking["metric"] if name in targets]
        self._unjudged += [("constraint", name) for name in self._lacking["constraint"]]
        if self._unjudged and len(self._unjudged) == len(targets) + len(spec.constraints):
            what, name = self._unjudged[0]
            first, *others = dict.fromkeys(one for what, name in self._unjudged for one in self._lacking[what][name])
            more = f"; it also lacks {_listed(others)}" if others else ""
            raise RewardError(f"the verdict rests on the {what} `{name}`, but {self._header.missing(first)}{more}")

        self._longest = int(rows.steps[1].max())
        self.is_longer = self._longest > (spec.environment.max_steps or math.inf)
        self.resolved, self.rows = whole, rows
        if self.is_longer or any(self._lacking.values()):
            self.resolved = dataclasses.replace(resolve(self._reduced(spec)), by=whole.by)
            self.rows = dataclasses.replace(rows, env=self.resolved.spec.environment)

    def _without_signals(self, readers: Mapping[str, list[Node]]) -> dict[str, list[str]]:
        sources = self._header.sources
        lacking = {
            name: sorted(
                one for one in signals_read(self._whole, nodes) if not (sources[one].plain or sources[one].next)
            )
            for name, nodes in readers.items()
        }
        return {name: signals for name, signals in lacking.items() if signals}

    def _reduced(self, spec: RewardSpec) -> RewardSpec:
        def kept(what: str, entries: Mapping[str, Any]) -> FrozenDict[str, Any]:
            return FrozenDict({name: one for name, one in entries.items() if name not in self._lacking[what]})

        environment: dict[str, Any] = {"endings": kept("ending", spec.environment.endings)}
        if self.is_longer:
            environment |= {"max_steps": None, "time_limit": None}
        objective = spec.objective.model_copy(update={"metrics": kept("metric", spec.objective.metrics)})
        return spec.model_copy(
            update={
                "environment": spec.environment.model_copy(update=environment),
                "objective": objective,
                "base": kept("term", spec.base),
                "shaping": kept("term", spec.shaping),
                "constraints": kept("constraint", spec.constraints),
            }
        )

    @property
    def has_whole_reward(self) -> bool:
        return not (self._lacking["term"] or self._lacking["ending"])

    @property
    def notes(self) -> list[str]:
        notes = []
        for what, lacking in self._lacking.items():
            if signals := sorted({one for needed in lacking.values() for one in needed}):
                wide = [self._header.missing(one) for one in signals if one in self._header.too_wide]
                cause = wide[0] if wide else f"the log has no {_listed(signals)}"
                subject = f"{what}s {_listed(lacking)} were" if len(lacking) > 1 else f"{what} {_listed(lacking)} was"
                notes.append(f"the {subject} not measured: {cause}")
        if self.is_longer:
            limit = self._whole.spec.environment.max_steps
            notes.append(
                f"episodes of up to {self._longest:,} steps were judged whole, beyond `max_steps` of {limit:,}"
            )
        return notes

    def completed(self, found: Evaluation) -> Evaluation:
        """Fill in an evaluation: no number for what was not measured, and a gap where the verdict rests on that."""
        spec = self._whole.spec
        gaps = [Gap(f"the {what} `{name}` was not measured") for what, name in self._unjudged]
        for name, metric in self.resolved.spec.objective.metrics.items():
            if self.is_longer and metric.has_target and metric.over == "sum":
                reason = (
                    f"the target of `{name}` is for a sum over `max_steps` of {spec.environment.max_steps:,}, and the "
                    f"log has episodes of {self._longest:,} steps; measure it with `over: mean`"
                )
                gaps.append(Gap(reason, voids_a_miss=True))
        unjudged = [name for what, name in self._unjudged if what == "metric"]
        found = dataclasses.replace(
            found,
            terms=found.terms | dict.fromkeys(self._lacking["term"], _UNKNOWN),
            shares=found.shares | dict.fromkeys(self._lacking["term"], 0.0),
            metrics=found.metrics | dict.fromkeys(unjudged, _UNKNOWN),
            by_episode=found.by_episode | {name: [] for name in unjudged},
            violations=found.violations | dict.fromkeys(self._lacking["constraint"], _UNKNOWN),
            gaps=(*gaps, *found.gaps),
        )
        if self._lacking["term"]:
            return dataclasses.replace(found, paid=_UNKNOWN, returns=dict.fromkeys(found.returns, _UNKNOWN))
        return found


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
