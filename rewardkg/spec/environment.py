"""The models of the world that a reward is written for, and of parameters, which it shares with the reward."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from rewardkg.spec.fields import (
    Bounds,
    Expression,
    FrozenDict,
    ImportPath,
    Label,
    Model,
    Named,
    Number,
    Options,
    Shape,
    SignalRange,
    Text,
    Values,
    ValuesOrMask,
    Whole,
    empty,
    shape_of,
)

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
    steps: Annotated[Whole, Field(ge=1)] | None = None
    """For a weight under `attach`: progress is 1 after this many steps of each environment, as in a curriculum."""

    def at(self, progress: float) -> float:
        """The value of a schedule of single numbers."""
        points = sorted(self.schedule.items())
        begun = [point for point in points if point[0] <= progress] or points[:1]
        (start, value), coming = begun[-1], points[len(begun) :]
        if self.interpolate == "step" or not coming or progress < start:
            return float(value)
        return float(value + (coming[0][1] - value) * (progress - start) / (coming[0][0] - start))


# Tags in angle brackets are left out of the paths in findings.
Scheduled = Annotated[Schedule, Tag("<schedule>")]
BY_FORM = Discriminator(lambda value: "<schedule>" if isinstance(value, Mapping | Schedule) else "<fixed>")


class ByLabel(Model):
    """An array in the shape of a signal, given by that signal's labels."""

    like: Text
    values: Annotated[Named[Number], Field(min_length=1)]
    """A pattern such as *_hip: the value there. The first match wins."""


def _form_of_value(value: Any) -> str:
    if isinstance(value, ByLabel) or (isinstance(value, Mapping) and value.keys() & {"like", "values"}):
        return "<labelled>"
    return "<schedule>" if isinstance(value, Mapping | Schedule) else "<fixed>"


def _by_progress(value: Any) -> Any:
    if isinstance(value, Schedule) and value.steps:
        raise ValueError("only the schedule of a weight can have `steps`")
    return value


class Parameter(Model):
    """A named number, array or schedule that expressions can read."""

    value: Annotated[
        Annotated[ValuesOrMask, Tag("<fixed>")] | Scheduled | Annotated[ByLabel, Tag("<labelled>")],
        Discriminator(_form_of_value),
        AfterValidator(_by_progress),
    ]
    unit: Text | None = None


def _long_form(value: Any) -> Any:
    if isinstance(value, Mapping) and value.keys() & {"schedule", "like", "values"}:
        return {
            "value": {key: item for key, item in value.items() if key != "unit"},
            "unit": value.get("unit"),
        }
    return value if isinstance(value, Mapping | Parameter) else {"value": value}


AnyParameter = Annotated[
    Parameter, BeforeValidator(_long_form, json_schema_input_type=Parameter | Schedule | ByLabel | float | list[Any])
]


class Signal(Model):
    """A quantity that the reward may read."""

    from_: Text | None = None
    """obs, obs[16], obs[0:8], obs.key, info.key, action, reward or env.attribute. Else the caller gives it."""
    shape: Shape = ()
    labels: tuple[Label, ...] = ()
    """A name for each entry of the first axis, by which `x["*_hip"]` selects."""
    unit: Text | None = None
    frame: Label | None = None
    """The frame of reference of a vector, such as world or body. Of a quaternion, the frame that it rotates into."""
    range: SignalRange | None = None
    """[low, high], or one such pair for each element. An assumption for the analyses; nothing is clipped to it."""
    kind: Quantity = "measurement"
    rate_of: Text | None = None
    """The signal whose time derivative this is."""
    initial: Values | None = None
    """The value before the first step. It wins over what a reset passes."""
    default: Values | None = None
    """The value on a step, or at a reset, whose `info` lacks the key."""
    code: Text | None = None
    """Of a reward that other code works out: a hash of that code, which `import` writes."""
    description: Text | None = None

    if TYPE_CHECKING:  # the fields hold tuples, and take any sequence

        def __init__(
            self,
            *,
            from_: str | None = ...,
            shape: Sequence[int] | int = ...,
            labels: Sequence[str] = ...,
            unit: str | None = ...,
            frame: str | None = ...,
            range: Bounds | Sequence[Any] | None = ...,
            kind: Quantity = ...,
            rate_of: str | None = ...,
            initial: Any = ...,
            default: Any = ...,
            code: str | None = ...,
            description: str | None = ...,
        ) -> None: ...


class Ending(Model):
    """A condition that ends an episode, in success or failure."""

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

    if TYPE_CHECKING:

        def __init__(self, *, start: int, transitions: Sequence[Sequence[float]]) -> None: ...


_AnyDynamics = Annotated[
    Annotated[Literal["gymnasium"], Tag("<named>")] | Annotated[Dynamics, Tag("<table>")],
    Discriminator(lambda value: "<named>" if isinstance(value, str) else "<table>"),
]


class Wrapper(Model):
    """A Gymnasium wrapper between the simulator, whose raw observation the signals read, and the policy."""

    class_: ImportPath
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
    """The id for gymnasium.make, or module:Class."""
    options: Options = empty()
    """Keyword arguments for gymnasium.make."""
    mjlab: Text | None = None
    """The id of an mjlab task, in place of `gymnasium`."""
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
    parameters: Named[AnyParameter] = empty()
    signals: Named[Annotated[Signal, BeforeValidator(lambda value: {} if value is None else value)]] = empty()
    endings: Named[Ending] = empty()
    dynamics: _AnyDynamics | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            rewardkg: Literal[1] = ...,
            name: str | None = ...,
            description: str | None = ...,
            gymnasium: str | None = ...,
            options: Mapping[str, Any] = ...,
            mjlab: str | None = ...,
            wrappers: Sequence[Wrapper | str] = ...,
            idle: Any = ...,
            dt: float | None = ...,
            max_steps: int | None = ...,
            time_limit: Literal["truncate", "terminate"] | None = ...,
            observability: Literal["full", "partial"] | None = ...,
            parameters: Mapping[str, Any] = ...,
            signals: Mapping[str, Signal] = ...,
            endings: Mapping[str, Ending] = ...,
            dynamics: Literal["gymnasium"] | Dynamics | None = ...,
        ) -> None: ...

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
