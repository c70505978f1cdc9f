"""Where each key of a spec lives in the graph. The writer and the reader both follow this one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rdflib import DCTERMS, PROV, Literal, URIRef
from rdflib.term import Node as Term

from rewardkg.common.findings import KeyPath
from rewardkg.graph.codecs import NAME, Choice, Codec, Entries, Fields, Part, Reader, Value, Writer
from rewardkg.graph.expressions import Expression
from rewardkg.graph.vocabulary import RKG, version_iri
from rewardkg.spec.fields import is_by_element

_ENDS = Fields({"low": Value(RKG.low), "high": Value(RKG.high)})
_POINT = Fields({"progress": Value(RKG.progress), "value": Value(RKG.value)})
_SCHEDULE = Part(
    RKG.schedule,
    RKG.Schedule,
    Fields(
        {
            "points": Entries(RKG.point, (RKG.SchedulePoint,), _POINT, named=False),
            "interpolate": Value(RKG.interpolation),
            "steps": Value(RKG.scheduleSteps),
        }
    ),
)


class _Ends:
    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        _ENDS.write(out, subject, {"low": value[0], "high": value[1]}, path)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        ends = _ENDS.read(source, subject, path)
        return ends.get("low"), ends.get("high")


@dataclass
class _FixedOrScheduled:
    fixed: Value

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        if not isinstance(value, Mapping):
            self.fixed.write(out, subject, value, path)
            return
        points = [{"progress": at, "value": then} for at, then in value["schedule"].items()]
        _SCHEDULE.write(out, subject, {"points": points, **value}, path)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        fixed, scheduled = self.fixed.read(source, subject, path), _SCHEDULE.read(source, subject, path)
        if scheduled is None:
            return fixed
        points = scheduled.pop("points")
        by_progress = {str(point.get("progress")): point.get("value") for point in points}
        if fixed is not None or len(by_progress) < len(points):
            raise source.refusal("this has two values at once", path)
        return {"schedule": by_progress, **scheduled}


class _Parent:
    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        for version in [value] if isinstance(value, str) else value:
            out.add(subject, PROV.wasRevisionOf, parent := version_iri(out.name, version))
            out.add(parent, RKG.version, Literal(version))

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        parents = source.graph.objects(subject, PROV.wasRevisionOf)
        versions = [source.value(parent, RKG.version, path) for parent in parents]
        if None in versions:
            raise source.refusal("the version that is revised has no rkg:version", path)
        return versions or None


@dataclass
class _OtherSignal:
    predicate: URIRef

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        other = out.iri(("environment", "signals", value))
        out.add(subject, self.predicate, other)
        out.add(other, NAME, Literal(value))

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        other = source.one(subject, self.predicate, path)
        return None if other is None else source.value(other, NAME, path) or str(other)


@dataclass
class _Either:
    first: Codec
    second: Codec
    is_second: Callable[[Any], bool]

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        codec = self.second if self.is_second(value) else self.first
        codec.write(out, subject, value, path)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        first, second = self.first.read(source, subject, path), self.second.read(source, subject, path)
        if first is not None and second is not None:
            raise source.refusal("this has two values at once", path)
        return second if first is None else first


@dataclass
class _UnlessEmpty:
    codec: Codec

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        if value:
            self.codec.write(out, subject, value, path)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        return self.codec.read(source, subject, path)


_DESCRIPTION, _REASON, _UNIT = Value(DCTERMS.description), Value(RKG.reason), Value(RKG.unit)
_RANGE = Part(RKG.range, RKG.Range, _Ends())
_BY_LABEL = Fields(
    {"like": _OtherSignal(RKG.like), "values": Entries(RKG.labelValue, (RKG.LabelValue,), Value(RKG.value))}
)
_VALUE = _Either(
    _FixedOrScheduled(Value(RKG.value)),
    Part(RKG.byLabel, RKG.ValuesByLabel, _BY_LABEL),
    is_second=lambda value: isinstance(value, Mapping) and "like" in value,
)
_PARAMETERS = Entries(RKG.parameter, (RKG.Parameter,), Fields({"value": _VALUE, "unit": _UNIT}))
_SIGNAL = Fields(
    {
        "from": Value(RKG.readFrom),
        "shape": Value(RKG.shape),
        "labels": _UnlessEmpty(Value(RKG.labels)),
        "unit": _UNIT,
        "frame": Value(RKG.frame),
        "range": _Either(_RANGE, Value(RKG.elementRanges), is_second=is_by_element),
        "kind": Choice(
            {
                "measurement": RKG.Measurement,
                "reward": RKG.RewardSignal,
                "cost": RKG.Cost,
                "utility": RKG.Utility,
                "probability": RKG.Probability,
                "value": RKG.ValueFunction,
                "return": RKG.Return,
            }
        ),
        "rate_of": _OtherSignal(RKG.rateOf),
        "initial": Value(RKG.initial),
        "default": Value(RKG.defaultValue),
        "code": Value(RKG.codeHash),
        "description": _DESCRIPTION,
    }
)
_ENDING = Fields(
    {"when": Expression(RKG.condition), "outcome": Choice({"success": RKG.Success, "failure": RKG.Failure})}
)
_WRAPPER = Fields({"class": Value(RKG.wrapperClass), "options": Value(RKG.wrapperOptions)})
_ENVIRONMENT = Fields(
    {
        "name": Value(NAME),
        "description": _DESCRIPTION,
        "gymnasium": Value(RKG.gymnasiumId),
        "options": Value(RKG.options),
        "mjlab": Value(RKG.mjlabTask),
        "wrappers": Entries(RKG.wrapper, (RKG.Wrapper,), _WRAPPER, named=False),
        "idle": Value(RKG.idleAction, always_json=True),
        "dt": Value(RKG.stepSeconds),
        "max_steps": Value(RKG.maxSteps),
        "time_limit": Value(RKG.timeLimit),
        "observability": Value(RKG.observability),
        "parameters": _PARAMETERS,
        "signals": Entries(RKG.signal, (RKG.Signal,), _SIGNAL),
        "endings": Entries(RKG.ending, (RKG.Ending,), _ENDING),
        "dynamics": Value(RKG.dynamics, always_json=True),
    }
)
_PROVENANCE = Fields(
    {
        "author": Value(DCTERMS.creator),
        "source": Value(DCTERMS.source),
        "revises": _Parent(),
        "reason": _REASON,
        "evidence": Entries(RKG.evidence, (RKG.Evidence,), Value(DCTERMS.identifier), named=False),
        "drops": Entries(RKG.drops, (RKG.DroppedConstraint,), _REASON),
    }
)
_METRIC = Fields(
    {
        "expr": Expression(RKG.expression),
        "over": Value(RKG.aggregate),
        "at_least": Value(RKG.atLeast),
        "at_most": Value(RKG.atMost),
        "when": Expression(RKG.condition),
    }
)
_OBJECTIVE = Fields({"description": _DESCRIPTION, "metrics": Entries(RKG.metric, (RKG.Metric,), _METRIC)})
_RETURN = Fields(
    {
        "kind": Choice(
            {
                "discounted": RKG.DiscountedReturn,
                "undiscounted": RKG.UndiscountedReturn,
                "average": RKG.AverageReturn,
            }
        ),
        "gamma": Part(RKG.discount, RKG.DiscountFactor, Value(RKG.gamma)),
        "lookahead": Value(RKG.lookahead),
    }
)
_MEMORY = Fields({"initial": Value(RKG.initial), "shape": Value(RKG.shape), "update": Expression(RKG.update)})
_TERM = Fields(
    {
        "expr": Expression(RKG.expression),
        "potential": Expression(RKG.potential),
        "weight": _FixedOrScheduled(Value(RKG.weight)),
        "per": Value(RKG.per),
        "after_clip": Value(RKG.afterClip),
        "fixed": Value(RKG.fixed),
        "group": Value(RKG.group),
        "sign": Value(RKG.claimedSign),
        "range": _RANGE,
        "rises_with": Entries(RKG.risesWith, (RKG.DirectionClaim,), _UnlessEmpty(Expression(RKG.condition))),
        "falls_with": Entries(RKG.fallsWith, (RKG.DirectionClaim,), _UnlessEmpty(Expression(RKG.condition))),
        "origin": Choice({"extrinsic": RKG.ExtrinsicTerm, "intrinsic": RKG.IntrinsicTerm}),
        "maps": Entries(RKG.maps, (RKG.Mapping,), _REASON),
        "uncertainty": Part(RKG.uncertainty, RKG.Uncertainty, Fields({"std": Value(RKG.standardDeviation)})),
        "description": _DESCRIPTION,
    }
)
_CONSTRAINT = Fields({"require": Expression(RKG.condition), "on_violation": Value(RKG.onViolation)})

REWARD = Fields(
    {
        "rewardkg": Value(RKG.formatVersion),
        "name": Value(NAME),
        "version": Value(RKG.version),
        "description": _DESCRIPTION,
        "environment": Part(RKG.environment, RKG.Environment, _ENVIRONMENT),
        "provenance": _PROVENANCE,
        "objective": Part(RKG.objective, RKG.Objective, _OBJECTIVE),
        "return": Part(RKG.returnDefinition, RKG.ReturnDefinition, _RETURN),
        "parameters": _PARAMETERS,
        "define": Entries(RKG.definition, (RKG.Definition,), Expression(RKG.expression)),
        "memory": Entries(RKG.memory, (RKG.Memory,), _MEMORY),
        "base": Entries(RKG.baseTerm, (RKG.Term, RKG.BaseTerm), _TERM),
        "shaping": Entries(RKG.shapingTerm, (RKG.Term, RKG.ShapingTerm), _TERM),
        "clip": Part(RKG.clip, RKG.Range, _Ends()),
        "constraints": Entries(RKG.constraint, (RKG.HardConstraint,), _CONSTRAINT),
        "examples": Entries(RKG.example, (RKG.Example,), Value(RKG.content)),
        "preferences": Entries(RKG.ranking, (RKG.Ranking,), Value(RKG.content), named=False),
        "allow": Entries(RKG.allows, (RKG.Allowance,), _REASON),
    }
)


def keys_of(predicate: Term | None, part: KeyPath) -> KeyPath:
    """The keys under which a part of a spec holds a predicate. There are none if it is only derived."""
    codec: Any = REWARD
    for key in part:
        codec = codec.codecs.get(str(key)) if isinstance(codec, Fields) else getattr(codec, "codec", None)
        codec = codec.codec if isinstance(codec, Part) else codec
    return _keys_within(codec, predicate) if isinstance(codec, Fields) else ()


def _keys_within(fields: Fields, predicate: Term | None) -> KeyPath:
    for key, codec in fields.codecs.items():
        if isinstance(codec, Fields) and (inner := _keys_within(codec, predicate)):
            return (key, *inner)
        ways = codec, getattr(codec, "fixed", None), getattr(codec, "first", None)
        if predicate is not None and predicate in (getattr(way, "predicate", None) for way in ways):
            return (key,)
    return ()
