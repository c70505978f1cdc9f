"""The state of one run of the traced function."""

from __future__ import annotations

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple

from rewardkg.importing.formulas import Formula
from rewardkg.importing.tracing.batch_axis import Batch

Order = Literal["wxyz", "xyzw"]
_LIBRARIES = ("torch", "numpy")
_OWN = ("rewardkg.importing.", "rewardkg.simulators.managers.")


class Distortion(NamedTuple):
    escape: str
    change: Callable[[Any], Any]  # to the value that is given there


@dataclass
class Recording:
    batch: Batch
    variables: dict[Formula, str]  # what the traced code calls each formula
    forced: Sequence[bool] = ()  # the answers to its first questions about the data
    distortion: Distortion | None = None
    quaternions: Order | None = "wxyz"  # how to take helpers that are known by name; with None their source is followed
    has_met_a_helper: bool = False
    decisions: list[tuple[bool, str]] = field(default_factory=list)  # each answer, and where it was asked for
    escapes: dict[str, None] = field(default_factory=dict)  # each place where a real value was asked for
    cause: str | None = None  # why nothing in this run can be trusted
    is_paused: bool = False

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """While the real libraries and the real simulator are called."""
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def decide(self, actual: bool) -> bool:
        asked = len(self.decisions)
        answer = self.forced[asked] if asked < len(self.forced) else actual
        self.decisions.append((answer, place()))
        return answer

    def spoil(self, cause: str) -> None:
        self.cause = self.cause or cause + place()


ACTIVE: contextvars.ContextVar[Recording | None] = contextvars.ContextVar("recording", default=None)


def traced_frame() -> FrameType | None:
    """The innermost frame of the code that is being traced."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(_OWN) and module.partition(".")[0] not in (*_LIBRARIES, "contextlib"):
            return frame
        frame = frame.f_back
    return None


def place() -> str:
    frame = traced_frame()
    return "" if frame is None else f" ({Path(frame.f_code.co_filename).name}, line {frame.f_lineno})"
