"""The spec as frozen Pydantic models. They check types only: the principles are held by the shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, PrivateAttr, Tag

from rewardkg.spec.fields import (
    Expression,
    Flag,
    FrozenDict,
    ImportPath,
    Label,
    Model,
    Named,
    Number,
    Options,
    Range,
    Shape,
    Text,
    Values,
    ValuesOrMask,
    Version,
    Whole,
    empty,
    shape_of,
)
from rewardkg.spec.sources import Sources

FORMAT_VERSION = 1
Quantity = Literal["measurement", "reward", "cost", "utility", "probability", "value", "return"]


def _format_version(value: Any) -> Any:
    if isinstance(value, bool) or value != FORMAT_VERSION:
        newer = isinstance(value, int) and value > FORMAT_VERSION
        raise ValueError(
            f"expected the number {FORMAT_VERSION}, the format that this release reads"
            + ("; upgrade rewardkg" if newer else "")
        )
    return FORMAT_VERSION


FormatVersion = Annotated[Literal[1], BeforeValidator(_format_version)]


def _alike(points: Mapping[float, Any]) -> Mapping[float, Any]:
    if len(set(map(shape_of, points.values()))) > 1:
        raise ValueError("the points of a schedule must all have one shape")
    return FrozenDict(points)


class Schedule(Model):
    """A value that changes over training."""

    schedule: Annotated[
        Mapping[Annotated[float, Field(ge=0, le=1)], Values], Field(min_length=1), AfterValidator(_alike)
    ]
    """Training progress in [0, 1]: the value from that point on."""
    interpolate: Literal["step", "linear"] = "step"


# Tags in angle brackets are left out of the paths in findings.
_Scheduled = Annotated[Schedule, Tag("<schedule>")]
_BY_FORM = Discriminator(lambda value: "<schedule>" if isinstance(value, Mapping | Schedule) else "<fixed>")


class Parameter(Model):
    value: Annotated[Annotated[ValuesOrMask, Tag("<fixed>")] | _Scheduled, _BY_FORM]
    unit: Text | None = None


def _long_form(value: Any) -> Any:
    if isinstance(value, Mapping) and "schedule" in value:
        return {
            "value": {key: item for key, item in value.items() if key != "unit"},
            "unit": value.get("unit"),
        }
    return value if isinstance(value, Mapping | Parameter) else {"value": value}


_AnyParameter = Annotated[
    Parameter, BeforeValidator(_long_form, json_schema_input_type=Parameter | Schedule | float | list[Any])
]


class Signal(Model):
    """A quantity that the reward may read."""

    from_: Text | None = Field(None, alias="from")
    """obs, obs[16], obs[0:8], obs.key, info.key, action, reward or env.attribute. Else the caller gives it."""
    shape: Shape = ()
    unit: Text | None = None
    range: Range | None = None
    """An assumption for the analyses; nothing is clipped to it."""
    kind: Quantity = "measurement"
    rate_of: Text | None = None
    """The signal whose time derivative this is."""
    initial: Values | None = None
    """The value before the first step. It wins over what a reset passes."""
    description: Text | None = None


class Ending(Model):
    when: Expression
    outcome: Literal["success", "failure"] | None = None


def _with_probability(row: Any) -> Any:
    if not isinstance(row, list | tuple) or len(row) not in (3, 4):
        raise ValueError("a transition is [state, action, next state] or [state, action, next state, probability]")
    return (*row, 1.0)[:4]


_Transition = Annotated[
    tuple[Whole, Whole, Whole, Annotated[Number, Field(ge=0, le=1)]],
    BeforeValidator(_with_probability, json_schema_input_type=list[float]),
]


class Dynamics(Model):
    """The transition table of a finite MDP."""

    start: Whole
    transitions: Annotated[tuple[_Transition, ...], Field(min_length=1)]


_AnyDynamics = Annotated[
    Annotated[Literal["gymnasium"], Tag("<named>")] | Annotated[Dynamics, Tag("<table>")],
    Discriminator(lambda value: "<named>" if isinstance(value, str) else "<table>"),
]


class Wrapper(Model):
    """A Gymnasium wrapper between the simulator, whose raw observation the signals read, and the policy."""

    class_: ImportPath = Field(alias="class")
    """module:Class."""
    options: Options = empty()
    """Its keyword arguments."""


_AnyWrapper = Annotated[
    Wrapper,
    BeforeValidator(
        lambda value: {"class": value} if isinstance(value, str) else value, json_schema_input_type=Wrapper | str
    ),
]


class Environment(Model):
    """The world that a reward is written for."""

    rewardkg: FormatVersion = 1
    name: Text | None = None
    description: Text | None = None
    gymnasium: Text | None = None
    """The id for gymnasium.make."""
    options: Options = empty()
    """Keyword arguments for gymnasium.make."""
    wrappers: tuple[_AnyWrapper, ...] = ()
    """What the policy sees the simulator through, innermost first."""
    idle: Values | None = None
    """The action that does nothing, for the idle baseline. By default, the action nearest to zero."""
    dt: Annotated[Number, Field(gt=0)] | None = None
    """Seconds a step."""
    max_steps: Annotated[Whole, Field(ge=1)] | None = None
    time_limit: Literal["truncate", "terminate"] | None = None
    """truncate: the task goes on, and the learner bootstraps. terminate: a true finite horizon."""
    observability: Literal["full", "partial"] | None = None
    parameters: Named[_AnyParameter] = empty()
    signals: Named[Annotated[Signal, BeforeValidator(lambda value: {} if value is None else value)]] = empty()
    endings: Named[Ending] = empty()
    dynamics: _AnyDynamics | None = None

    def is_action(self, name: str) -> bool:
        """Whether a signal is read from the action or, where none is, is named `action`."""

        def reads_action(signal: Signal) -> bool:
            return (signal.from_ or "").startswith("action")

        return reads_action(self.signals[name]) or (
            name == "action" and not any(map(reads_action, self.signals.values()))
        )

    def initial(self, name: str) -> Any:
        """A signal's value before the first step, or None if a reset must give it."""
        declared = self.signals[name].initial
        return 0.0 if declared is None and self.is_action(name) else declared

    @property
    def horizon(self) -> int | None:
        """The number of steps of a true finite horizon."""
        return self.max_steps if self.time_limit == "terminate" else None


class Provenance(Model):
    author: Text | None = None
    source: Text | None = None
    revises: Version | None = None
    reason: Text | None = None
    """Why this version replaces the one it revises."""
    evidence: tuple[Text, ...] = ()
    """Ids of the runs that justify the revision."""
    drops: Named[Text] = empty()
    """A constraint of the parent version: why it is gone or altered."""


class Metric(Model):
    """Something measured over each episode, and never paid."""

    expr: Expression
    over: Literal["sum", "mean", "min", "max", "last"] = "sum"
    at_least: Number | None = None
    at_most: Number | None = None

    @property
    def has_target(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def target(self) -> str:
        """In words."""
        limits = ("at least", self.at_least), ("at most", self.at_most)
        return ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)


class Objective(Model):
    """What was meant."""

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


class Uncertainty(Model):
    std: Annotated[Number, Field(ge=0)]


def _one_number(weight: Any) -> Any:
    if isinstance(weight, Schedule) and any(map(shape_of, weight.schedule.values())):
        raise ValueError("each point of a weight's schedule is one number")
    return weight


class Term(Model):
    """One part of the reward: `expr`, or under `shaping` a `potential`."""

    expr: Expression | None = None
    potential: Expression | None = None
    """Pays weight * (gamma * potential(s') - potential(s)), which cannot change the optimal policy."""
    weight: Annotated[Annotated[Number, Tag("<fixed>")] | _Scheduled, _BY_FORM, AfterValidator(_one_number)] = 1.0
    per: Literal["step", "second"] = "step"
    """second: multiplied by dt."""
    after_clip: Flag = False
    group: Label | None = None
    """The terms of one group are also summed apart, for a trainer with several critics."""
    sign: Literal["bonus", "penalty"] | None = None
    """A claim about the weighted value, which the checker proves or refutes."""
    range: Range | None = None
    """A claim about the weighted value, which the checker proves or refutes."""
    origin: Literal["extrinsic", "intrinsic"] = "extrinsic"
    maps: Named[Text] = empty()
    """A cost, utility or probability that the term reads: why it may be paid as reward."""
    uncertainty: Uncertainty | None = None
    description: Text | None = None


class Constraint(Model):
    """A hard limit. It is never summed into the reward."""

    require: Expression
    on_violation: Literal["terminate", "report"] = "report"


class Expectation(Model):
    rewards: tuple[Number, ...] | None = None
    terms: Named[tuple[Number, ...]] = empty()
    return_: Number | None = Field(None, alias="return")
    tolerance: Annotated[Number, Field(ge=0)] = 1e-6


class Example(Model):
    """A short episode, and what it should be paid."""

    start: Named[Values] = empty()
    steps: Annotated[tuple[Named[Values], ...], Field(min_length=1)]
    """A signal left out keeps its last value. A step may also set terminated, truncated and repeat."""
    progress: Annotated[Number, Field(ge=0, le=1)] = 1.0
    expect: Expectation | None = None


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
    return_: Return = Field(alias="return")
    parameters: Named[_AnyParameter] = empty()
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

    def terms(self) -> list[tuple[Literal["base", "shaping"], str, Term]]:
        """Every term with its role and name, base terms first."""
        return [("base", *item) for item in self.base.items()] + [("shaping", *item) for item in self.shaping.items()]

    def parameter(self, name: str) -> Parameter:
        """The environment's or the reward's."""
        return self.environment.parameters.get(name) or self.parameters[name]


def sources_of(spec: RewardSpec) -> Sources:
    return spec._sources


def with_sources(spec: RewardSpec, sources: Sources) -> RewardSpec:
    spec._sources = sources
    return spec
