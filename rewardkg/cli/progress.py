"""Show that training or evaluation is going on: a bar on a terminal, and lines in a log."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import typer

from rewardkg.cli.diagnostics import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from rewardkg.spec.models import RewardSpec

_FIRST_SILENCE = 2.0  # seconds without a line, before one says where a slow simulator is
_LONGEST_SILENCE = 60.0
_SECONDS_A_REDRAW = 0.1


class Meter:
    def __init__(self, bar: Progress, spec: RewardSpec, total: int | None) -> None:
        self._bar = bar
        self._total = total
        self._title = f"{spec.name} {spec.version}"
        self._task = bar.add_task("", total=total)
        meant = [name for name, metric in spec.objective.metrics.items() if metric.has_target][:1]
        self._shown = {"reward": "episode/paid"} | {printable(name): f"episode/metrics/{name}" for name in meant}
        self._figures = ""
        self._tenths: set[int] = set()
        self._silence = _FIRST_SILENCE
        self._last_shown = time.monotonic()

    def on_figures(self, figures: Mapping[str, float]) -> None:
        """After each rollout. A log gets a line for each tenth."""
        self._total, done = int(figures["until"]), int(figures["steps"])
        self._figures = "".join(f", {name} {figures[key]:.4g}" for name, key in self._shown.items() if key in figures)
        text = f"{done:,} steps{self._figures}"
        self._bar.update(self._task, total=self._total, completed=done, description=text)
        if self._bar.disable and (tenth := 10 * done // self._total) not in self._tenths:
            self._tenths.add(tenth)
            self._say(f"{done / self._total:.0%}, {text}")

    def on_step(self, player: str, steps: int) -> None:
        """After each step of "training", or of a player on the held-out episodes."""
        if time.monotonic() - self._last_shown < (self._silence if self._bar.disable else _SECONDS_A_REDRAW):
            return
        is_training = player == "training"
        text = (
            f"at step {steps:,} of {self._total:,}" if is_training else f"held-out episodes, {player}, step {steps:,}"
        )
        if self._bar.disable:
            self._silence = min(2 * self._silence, _LONGEST_SILENCE)
            self._say(text)
            return
        self._last_shown = time.monotonic()
        if is_training:
            self._bar.update(self._task, completed=steps, description=f"{steps:,} steps{self._figures}")
        else:
            self._bar.update(self._task, description=text)

    def _say(self, text: str) -> None:
        self._last_shown = time.monotonic()
        typer.echo(f"{self._title}: {text}", err=True)


@contextlib.contextmanager
def meter(spec: RewardSpec, total: int | None = None) -> Iterator[Meter]:
    """Show the progress of a training or an evaluation. `total` is the steps of training, if there is any."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn(f"{spec.name} {spec.version}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=console, disable=not console.is_terminal, transient=not total) as bar:
        yield Meter(bar, spec, total)
