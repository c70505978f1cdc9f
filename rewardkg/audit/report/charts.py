"""The report's charts, as SVG."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rewardkg.audit.records import Run
from rewardkg.spec.models import RewardSpec

Curve = Sequence[Mapping[str, float]]
# Okabe and Ito's colours, which readers who are colour-blind can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333333", "#b8a900")
_GREY = "#777777"
_MOST_METRICS = 6
_MOST_DOTS = 200
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "rewardkg",
}


@dataclass(frozen=True)
class Chart:
    """A spec's text goes in the title and the key, which the page escapes, and never in the picture."""

    title: str
    source: str  # a data URI
    key: list[tuple[str, int]]  # a label and the index of its colour


def charts(spec: RewardSpec, featured: Run, curves: Sequence[tuple[Run, Curve]]) -> list[Chart]:
    """The featured run is drawn in full colour, and the others behind it. A dot is the held-out figure."""
    own = next((curve for run, curve in curves if run is featured), None)
    if not own:
        return _over_episodes(spec, featured)
    idle = featured.baselines["idle"].paid.mean if "idle" in featured.baselines else None
    found = [_over_training("Paid", "paid", {"idle": idle}, featured, curves)]
    for name, levels in _drawn_metrics(spec).items():
        found.append(_over_training(f"Meant: {name}", f"metrics/{name}", levels, featured, curves))

    shares = featured.trained.shares
    largest = sorted(shares, key=lambda name: -shares[name])[: len(COLOURS)]

    def draw_terms(axes: Axes) -> None:
        for i, name in enumerate(largest):  # dashed by turns, so that a line which lies on another leaves it visible
            _line(axes, own, f"terms/{name}", COLOURS[i], linestyle="--" if i and i % 2 == 0 else "-")

    title = "Terms, a step" if len(largest) == len(shares) else f"The {len(largest)} largest terms, a step"
    return [*found, Chart(title, _picture(draw_terms), [(name, i) for i, name in enumerate(largest)])]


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

        key = [(label, i) for i, (label, _) in enumerate(players)]
        return Chart(f"Meant: {name}, in each episode", _picture(draw, "episode"), key)

    return [chart(name, levels) for name, levels in _drawn_metrics(spec).items() if name in run.trained.metrics]


def _levels(axes: Axes, levels: Mapping[str, float | None]) -> None:
    for label, level in levels.items():
        if level is not None:
            colour, style = (_GREY, ":") if label == "idle" else (COLOURS[2], "--")
            axes.axhline(level, color=colour, linestyle=style, linewidth=1.2)
            axes.text(1.01, level, label, color=colour, va="center", transform=axes.get_yaxis_transform())


def _over_training(
    title: str, figure: str, levels: Mapping[str, float | None], featured: Run, curves: Sequence[tuple[Run, Curve]]
) -> Chart:
    """By episode; or by step, if the featured run was too short for that to make a line."""
    by_episode = sum("episode/paid" in row for run, curve in curves if run is featured for row in curve) > 1

    def draw(axes: Axes) -> None:
        for run, curve in curves:
            opacity = 1.0 if run is featured else 0.3
            _line(axes, curve, f"{'episode' if by_episode else 'step'}/{figure}", COLOURS[0], opacity)
            if by_episode and run.steps is not None:
                held_out = run.trained.paid if figure == "paid" else run.trained.metrics[figure.partition("/")[2]]
                axes.plot(run.steps, held_out.mean, "o", color=COLOURS[0], alpha=opacity, markersize=5)
        if by_episode:
            _levels(axes, levels)

    return Chart(f"{title}, {'an episode' if by_episode else 'a step'}", _picture(draw), [])


def _line(axes: Axes, curve: Curve, column: str, colour: str, opacity: float = 1.0, linestyle: str = "-") -> None:
    points = [(row["steps"], row[column]) for row in curve if column in row]
    if points:
        marker = "." if len(points) == 1 else ""
        axes.plot(
            *zip(*points, strict=True), color=colour, alpha=opacity, linewidth=1.6, linestyle=linestyle, marker=marker
        )


def _picture(draw: Callable[[Axes], None], across: str = "steps of training") -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.5, 2.5), layout="constrained")
        draw(axes := figure.subplots())
        axes.set_xlim(left=0)
        axes.set_xlabel(across)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.locator_params(nbins=5)
        axes.locator_params("x", integer=True)
        figure.savefig(svg := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
