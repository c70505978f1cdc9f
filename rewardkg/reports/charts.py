"""The report's charts, as SVG."""

from __future__ import annotations

import base64
import colorsys
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from rewardkg.spec.models import RewardSpec
from rewardkg.verdicts.records import Run

Curve = Sequence[Mapping[str, float]]
# After Okabe and Ito's colours, which readers who are colour-blind can tell apart. Each shows on light and on dark.
COLOURS = ("#1b87c9", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a8a8a", "#b8a900")
_INK = "#010203"  # stands for the colour of text, which the picture then takes from the reader's theme
_THEMES = "<style>svg { color: #39424e } @media (prefers-color-scheme: dark) { svg { color: #c3cad4 } }</style>"
_OTHERS = COLOURS[6]
_GOLDEN_ANGLE = 137.5  # degrees of hue from one term to the next, which keeps any number of them apart
_MOST_METRICS, _MOST_WEIGHTS = 6, 8
_MOST_DOTS = 200
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
    "svg.fonttype": "none",
    "svg.hashsalt": "rewardkg",
}


class Key(NamedTuple):
    label: str
    colour: str = ""  # empty for that of the text
    mark: str = "line"  # or dot, or dashed


@dataclass(frozen=True)
class Chart:
    """A spec's text goes in the title and the key, which the page escapes, and never in the picture."""

    title: str
    source: str  # a data URI
    key: list[Key]


@dataclass(frozen=True)
class TermCurve:
    """One term's mean on a step, over training, on an axis of its own."""

    name: str
    points: str  # of an SVG polyline in a box of 100 by 30
    lowest: float
    highest: float
    last: float
    steps: tuple[int, int]  # the first and the last


_TARGET = Key("target", COLOURS[2], "dashed")


def term_hues(specs: Sequence[RewardSpec]) -> dict[str, int]:
    """A term keeps its colour through all the versions of a reward."""
    names = dict.fromkeys(name for spec in specs for _, name, _ in spec.terms())
    return {name: round(205 + number * _GOLDEN_ANGLE) % 360 for number, name in enumerate(names)}


def term_curves(spec: RewardSpec, curve: Curve) -> list[TermCurve]:
    found = []
    for _, name, _ in spec.terms():
        rows = [(row["steps"], row[f"terms/{name}"]) for row in curve if f"terms/{name}" in row]
        if len(rows) < 2:
            continue
        steps, values = np.array(rows, float).T
        height = (values - values.min()) / np.ptp(values) if np.ptp(values) > 0 else np.full(len(values), 0.5)
        across = 100 * (steps - steps[0]) / (np.ptp(steps) or 1)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, 28 - 26 * height, strict=True))
        found.append(TermCurve(name, points, values.min(), values.max(), values[-1], (int(steps[0]), int(steps[-1]))))
    return found


def charts(
    spec: RewardSpec, featured: Run, curves: Sequence[tuple[Run, Curve]], hues: Mapping[str, int]
) -> list[Chart]:
    """The featured run is drawn in full colour, and the others in grey. A dot is the held-out figure."""
    own = next((curve for run, curve in curves if run is featured), None)
    if not own:
        return _over_episodes(spec, featured)
    idle = featured.baselines["idle"].paid.mean if "idle" in featured.baselines else None
    found = [_over_training("Reward", "paid", {"idle": None if featured.steered else idle}, featured, curves)]
    if featured.steered:
        return [_steering(spec, featured, own, hues), *found]
    if not _has_episodes(own):  # the mean of a step cannot be held against a target for an episode
        return [*found, *_over_episodes(spec, featured)]
    for name, levels in _drawn_metrics(spec).items():
        found.append(_over_training(f"Metric {name}", f"metrics/{name}", levels, featured, curves))
    return found


def _has_episodes(curve: Curve) -> bool:
    return sum("episode/paid" in row for row in curve) > 1


def _steering(spec: RewardSpec, run: Run, curve: Curve, hues: Mapping[str, int]) -> Chart:
    """The weights above the metrics, on one clock."""
    assert run.steered
    path, end, metrics = run.steered.path, curve[-1]["steps"], dict(list(_drawn_metrics(spec).items())[:3])
    own = path[0].weights
    terms = sorted(own, key=lambda name: -abs(np.log(path[-1].weights[name] / own[name])))[:_MOST_WEIGHTS]
    colours = [to_hex(colorsys.hls_to_rgb(hues[name] / 360, 0.5, 0.65)) for name in terms]

    def draw(top: Axes, *below: Axes) -> None:
        for colour, name in zip(colours, terms, strict=True):
            factors = [move.weights[name] / own[name] for move in (*path, path[-1])]
            top.step([*(move.step for move in path), end], factors, where="post", color=colour, linewidth=1.6)
        top.set(yscale="log", ylabel="weight / spec's")
        top.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        top.yaxis.set_minor_formatter(NullFormatter())
        for number, (axes, (name, levels)) in enumerate(zip(below, metrics.items(), strict=True), 1):
            _line(axes, curve, f"episode/metrics/{name}", _INK)
            axes.plot(end, run.trained.metrics[name].mean, "o", color=_INK, markersize=5)
            axes.set_ylabel(f"metric {number}" if len(below) > 1 else "metric")
            _levels(axes, levels)
            if run.steered and run.steered.since:
                _mark(axes, run.steered.since, "restart" if number == 1 else "")

    title = f"Steered weights, above {'the metric' if len(metrics) == 1 else 'the metrics'} {', '.join(metrics)}"
    key = [*map(Key, terms, colours), Key("in training"), Key("held-out episodes", mark="dot"), _TARGET]
    return Chart(title, _picture(draw, rows=1 + len(metrics)), key)


def _mark(axes: Axes, step: int, label: str) -> None:
    axes.axvline(step, color=COLOURS[5], linewidth=1)
    axes.text(step, 1.01, label, color=COLOURS[5], ha="center", transform=axes.get_xaxis_transform())


def _drawn_metrics(spec: RewardSpec) -> dict[str, dict[str, float | None]]:
    """Those with a target first, each with its levels."""
    metrics = sorted(spec.objective.metrics.items(), key=lambda one: not one[1].has_target)[:_MOST_METRICS]
    return {name: {"at least": metric.at_least, "at most": metric.at_most} for name, metric in metrics}


def _over_episodes(spec: RewardSpec, run: Run) -> list[Chart]:
    """For a run with no learning curve: each metric in each episode that was judged."""
    players = [("policy", run.trained), *run.baselines.items()][: len(COLOURS)]

    def chart(name: str, levels: Mapping[str, float | None]) -> Chart:
        def draw(axes: Axes) -> None:
            for i, (_, evaluation) in reversed(list(enumerate(players))):
                values = evaluation.by_episode[name][:_MOST_DOTS]
                style = {"marker": "o", "markersize": 4} if i == 0 else {"marker": "x+1234|"[i - 1], "markersize": 7}
                axes.plot(range(1, len(values) + 1), values, linestyle="", color=COLOURS[i], **style)  # type: ignore[arg-type]
            _levels(axes, levels)

        key = [Key(label, colour, "dot") for (label, _), colour in zip(players, COLOURS, strict=False)]
        key += [_TARGET] * any(level is not None for level in levels.values())
        return Chart(f"Metric {name}, in each episode", _picture(draw, "episode"), key)

    return [chart(name, levels) for name, levels in _drawn_metrics(spec).items() if name in run.trained.metrics]


def _levels(axes: Axes, levels: Mapping[str, float | None]) -> None:
    for label, level in levels.items():
        if level is not None:
            colour, style = (_INK, ":") if label == "idle" else (COLOURS[2], "--")
            axes.axhline(level, color=colour, linestyle=style, linewidth=1.2)
            axes.text(1.01, level, label, color=colour, va="center", transform=axes.get_yaxis_transform())


def _over_training(
    title: str, figure: str, levels: Mapping[str, float | None], featured: Run, curves: Sequence[tuple[Run, Curve]]
) -> Chart:
    """By episode; or by step, if the featured run was too short for that to make a line."""
    by_episode = any(_has_episodes(curve) for run, curve in curves if run is featured)
    has_dots = by_episode and not (featured.steered and figure == "paid")

    def draw(axes: Axes) -> None:
        for run, curve in sorted(curves, key=lambda one: one[0] is featured):
            colour = COLOURS[0] if run is featured else _OTHERS
            _line(axes, curve, f"{'episode' if by_episode else 'step'}/{figure}", colour)
            judged_at = run.best.steps if run.best else run.steps
            if by_episode and judged_at is not None and not (run.steered and figure == "paid"):
                held_out = run.trained.paid if figure == "paid" else run.trained.metrics[figure.partition("/")[2]]
                axes.plot(judged_at, held_out.mean, "o", color=colour, markersize=5)
        if by_episode:
            _levels(axes, levels)
        for number, alarm in enumerate(featured.alarms):
            _mark(axes, alarm.step, "" if number else "alarm")

    key = [Key("in training", COLOURS[0]), *[Key("held-out episodes", COLOURS[0], "dot")] * has_dots]
    key += [Key("other runs", _OTHERS)] * (len(curves) > 1)
    key += [_TARGET] * any(level is not None for label, level in levels.items() if label != "idle")
    return Chart(f"{title}, {'per episode' if by_episode else 'per step'}", _picture(draw), key)


def _line(axes: Axes, curve: Curve, column: str, colour: str) -> None:
    points = [(row["steps"], row[column]) for row in curve if column in row]
    if points:
        marker = "." if len(points) == 1 else ""
        axes.plot(*zip(*points, strict=True), color=colour, linewidth=1.6, marker=marker)


def _picture(draw: Callable[..., None], across: str = "training steps", rows: int = 1) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.5, 1.3 + 1.2 * rows), layout="constrained")
        *above, axes = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
        draw(*above, axes)
        axes.set_xlim(left=0)
        axes.set_xlabel(across)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=5)
        axes.locator_params("x", integer=True)
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    themed = svg.getvalue().decode().replace(_INK, "currentColor").replace("</svg>", f"{_THEMES}</svg>")
    return "data:image/svg+xml;base64," + base64.b64encode(themed.encode()).decode()
