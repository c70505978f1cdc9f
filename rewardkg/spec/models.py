"""The spec as frozen Pydantic models. They check types only: the principles are held by the shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, Tag, TypeAdapter

from rewardkg.spec.environment import (
    BY_FORM,
    AnyParameter,
    ByLabel,
    Environment,
    FormatVersion,
    Parameter,
    Schedule,
    Scheduled,
)
from rewardkg.spec.fields import (
    Bounds,
    Expression,
    Flag,
    Label,
    Model,
    Named,
    Number,
    Range,
    Shape,
    Text,
    Values,
    Version,
    empty,
    shape_of,
)
from rewardkg.spec.labels import spread_over
from rewardkg.spec.sources import Sources

_VERSION = TypeAdapter[str](Version)


def _to_parents(value: Any) -> str | tuple[str, ...] | None:
    """One form for each set of parents, since a graph keeps no order."""
    given = value if isinstance(value, list | tuple) else [] if value is None else [value]
    parents = sorted(set(map(_VERSION.validate_python, given)), key=lambda version: list(map(int, version.split("."))))
    return tuple(parents) if len(parents) > 1 else next(iter(parents), None)


class Provenance(Model):
    """Who wrote a version, what it revises, and why."""

    author: Text | None = None
    source: Text | None = None
    revises: Annotated[
        Version | tuple[Version, ...] | None, BeforeValidator(_to_parents, Version | list[Version] | None)
    ] = None
    """The version that this one replaces; or several, in a merge."""
    reason: Text | None = None
    """Why this version replaces the one it revises."""
    evidence: tuple[Text, ...] = ()
    """Ids of the runs that justify the revision."""
    drops: Named[Text] = empty()
    """A constraint of the parent version: why it is gone or altered."""

    @property
    def parents(self) -> tuple[str, ...]:
        """What it revises, as a tuple, oldest first."""
        return (self.revises,) if isinstance(self.revises, str) else self.revises or ()

    if TYPE_CHECKING:  # the fields hold tuples, and take any sequence

        def __init__(
            self,
            *,
            author: str | None = ...,
            source: str | None = ...,
            revises: str | Sequence[str] | None = ...,
            reason: str | None = ...,
            evidence: Sequence[str] = ...,
            drops: Mapping[str, str] = ...,
        ) -> None: ...


class Metric(Model):
    """Something measured over each episode, and never paid."""

    expr: Expression
    over: Literal["sum", "mean", "min", "max", "last"] = "sum"
    at_least: Number | None = None
    at_most: Number | None = None
    when: Expression | None = None
    """A condition: it is measured on those steps alone."""

    @property
    def has_target(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def target(self) -> str:
        """The target, in words."""
        limits = ("at least", self.at_least), ("at most", self.at_most)
        target = ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)
        return f"{target} when {self.when}" if target and self.when else target


class Objective(Model):
    """What the policy is meant to do, as metrics with targets."""

    description: Text
    metrics: Named[Metric] = empty()


class Return(Model):
    """How rewards add up. The only home of gamma."""

    kind: Literal["discounted", "undiscounted", "average"]
    gamma: Number | None = None
    lookahead: Annotated[Number, Field(gt=0)] | None = None
    """The seconds over which a consequence must stay visible."""

    @property
    def discount(self) -> float:
        return 1.0 if self.gamma is None else self.gamma


class Memory(Model):
    """A value carried from step to step."""

    initial: Values = 0.0
    shape: Shape | None = None
    """By default, the shape of `initial`."""
    update: Expression

    if TYPE_CHECKING:

        def __init__(
            self, *, initial: Any = ..., shape: Sequence[int] | int | None = ..., update: str | float
        ) -> None: ...


class Uncertainty(Model):
    """How noisy or unsure a term's value is."""

    std: Annotated[Number, Field(ge=0)]


def _one_number(weight: Any) -> Any:
    if isinstance(weight, Schedule) and any(map(shape_of, weight.schedule.values())):
        raise ValueError("each point of a weight's schedule is one number")
    return weight


def _by_name(claim: Any) -> Any:
    """A name, or a list of names, holds under no condition."""
    names = [claim] if isinstance(claim, str) else claim
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    if claim is not None and not isinstance(claim, Mapping):
        raise ValueError("expected a name, a list of names, or a mapping from a name to a condition")
    return claim


_Directions = Annotated[
    Named[Expression | None],
    BeforeValidator(_by_name, json_schema_input_type=str | list[str] | Mapping[str, str | bool | None] | None),
]


class Term(Model):
    """One part of the reward: `expr`, or under `shaping` a `potential`."""

    expr: Expression | None = None
    potential: Expression | None = None
    """Pays weight * (gamma * potential(s') - potential(s)), which cannot change the optimal policy."""
    weight: Annotated[Annotated[Number, Tag("<fixed>")] | Scheduled, BY_FORM, AfterValidator(_one_number)] = 1.0
    per: Literal["step", "second"] = "step"
    """second: multiplied by dt."""
    after_clip: Flag = False
    fixed: Flag = False
    """Its weight is never tuned or steered."""
    group: Label | None = None
    """The terms of one group are also summed apart, for a trainer with several critics."""
    sign: Literal["bonus", "penalty"] | None = None
    """A claim about the weighted value, which the checker proves or refutes."""
    range: Range | None = None
    """A claim about the weighted value, which the checker proves or refutes."""
    rises_with: _Directions = empty()
    """A claim that the weighted value never falls as a signal, define or metric rises; by name, under a condition."""
    falls_with: _Directions = empty()
    """As `rises_with`, the other way."""
    origin: Literal["extrinsic", "intrinsic"] = "extrinsic"
    maps: Named[Text] = empty()
    """A cost, utility or probability that the term reads: why it may be paid as reward."""
    uncertainty: Uncertainty | None = None
    description: Text | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            expr: str | float | None = ...,
            potential: str | float | None = ...,
            weight: float | Schedule = ...,
            per: Literal["step", "second"] = ...,
            after_clip: bool = ...,
            fixed: bool = ...,
            group: str | None = ...,
            sign: Literal["bonus", "penalty"] | None = ...,
            range: Bounds | None = ...,
            rises_with: str | Sequence[str] | Mapping[str, str | None] = ...,
            falls_with: str | Sequence[str] | Mapping[str, str | None] = ...,
            origin: Literal["extrinsic", "intrinsic"] = ...,
            maps: Mapping[str, str] = ...,
            uncertainty: Uncertainty | None = ...,
            description: str | None = ...,
        ) -> None: ...

    def directions(self) -> list[tuple[str, str, str | None]]:
        """List each claim of direction: its key, the name that it is about, and its condition."""
        claims = {"rises_with": self.rises_with, "falls_with": self.falls_with}
        return [(key, name, when) for key, names in claims.items() for name, when in names.items()]


class Constraint(Model):
    """A hard limit. It is never summed into the reward."""

    require: Expression
    on_violation: Literal["terminate", "report"] = "report"


class Expectation(Model):
    """What an example should be paid."""

    rewards: tuple[Number, ...] | None = None
    terms: Named[tuple[Number, ...]] = empty()
    return_: Number | None = None
    tolerance: Annotated[Number, Field(ge=0)] = 1e-6

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            rewards: Sequence[float] | None = ...,
            terms: Mapping[str, Sequence[float]] = ...,
            return_: float | None = ...,
            tolerance: float = ...,
        ) -> None: ...


class Example(Model):
    """A short episode, and what it should be paid."""

    start: Named[Values] = empty()
    steps: Annotated[tuple[Named[Values], ...], Field(min_length=1)]
    """A signal left out keeps its last value. A step may also set terminated, truncated and repeat."""
    progress: Annotated[Number, Field(ge=0, le=1)] = 1.0
    expect: Expectation | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            start: Mapping[str, Any] = ...,
            steps: Sequence[Mapping[str, Any]],
            progress: float = ...,
            expect: Expectation | None = ...,
        ) -> None: ...


def _inline(environment: Any) -> Any:
    if isinstance(environment, str):
        from rewardkg.spec.loader import load_environment

        return load_environment(environment)
    return environment


class RewardSpec(Model):
    """One version of a reward, with its environment."""

    rewardkg: FormatVersion = 1
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=100)]
    version: Version
    description: Text | None = None
    environment: Annotated[Environment, BeforeValidator(_inline, json_schema_input_type=Environment | str)]
    """A bundled name, a path relative to this file, or the mapping itself."""
    provenance: Annotated[Provenance, BeforeValidator(lambda value: {} if value is None else value)] = Field(
        default_factory=Provenance
    )
    objective: Objective
    return_: Return
    parameters: Named[AnyParameter] = empty()
    define: Named[Expression] = empty()
    """Named sub-expressions."""
    memory: Named[Memory] = empty()
    base: Named[Term] = empty()
    """The terms that state the task."""
    shaping: Named[Term] = empty()
    """The terms that only help to learn it."""
    clip: Range | None = None
    """Bounds on the sum of the ordinary terms."""
    constraints: Named[Constraint] = empty()
    examples: Named[Example] = empty()
    preferences: tuple[Annotated[tuple[Text, ...], Field(min_length=2)], ...] = ()
    """Lists of example names, best first."""
    allow: Named[Text] = empty()
    """A warning's rule: why it may be silenced."""

    _sources: Sources = PrivateAttr(default_factory=Sources)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            rewardkg: Literal[1] = ...,
            name: str,
            version: str,
            description: str | None = ...,
            environment: Environment | str,
            provenance: Provenance = ...,
            objective: Objective,
            return_: Return,
            parameters: Mapping[str, Any] = ...,
            define: Mapping[str, str | float] = ...,
            memory: Mapping[str, Memory] = ...,
            base: Mapping[str, Term] = ...,
            shaping: Mapping[str, Term] = ...,
            clip: Bounds | None = ...,
            constraints: Mapping[str, Constraint] = ...,
            examples: Mapping[str, Example] = ...,
            preferences: Sequence[Sequence[str]] = ...,
            allow: Mapping[str, str] = ...,
        ) -> None: ...

    def terms(self) -> list[tuple[Literal["base", "shaping"], str, Term]]:
        """Every term with its role and name, base terms first."""
        return [("base", *item) for item in self.base.items()] + [("shaping", *item) for item in self.shaping.items()]

    def parameter(self, name: str) -> Parameter:
        """The environment's or the reward's."""
        return self.environment.parameters.get(name) or self.parameters[name]


def value_of(spec: RewardSpec, name: str) -> Any:
    """A parameter's number, array or schedule. Values that are given by label come as their array."""
    value = spec.parameter(name).value
    return spread_over(value, spec.environment) if isinstance(value, ByLabel) else value


def sources_of(spec: RewardSpec) -> Sources:
    return spec._sources


def with_sources(spec: RewardSpec, sources: Sources) -> RewardSpec:
    spec._sources = sources
    return spec
