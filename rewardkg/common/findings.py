"""What the checker says about a spec, and the errors that rewardkg raises."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import os
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

Severity = Literal["error", "warning"]
KeyPath = tuple[str | int, ...]
Span = tuple[int, int]


@dataclass(frozen=True)
class Place:
    """A spot in a spec, whatever it was read from: the keys that lead there, and a part of the value."""

    path: KeyPath = ()
    span: Span | None = None
    on_key: bool = False

    def __str__(self) -> str:
        return ".".join(map(str, self.path))


@dataclass(frozen=True)
class CodeLine:
    """A place in the user's Python."""

    file: str
    line: int
    column: int
    width: int
    source_line: str


@dataclass(frozen=True)
class Finding:
    """One fault. `line` and `column` count from 1, and are None for a spec that has no file."""

    rule: str
    severity: Severity
    message: str
    place: Place = Place()
    help: str | None = None
    witness: Mapping[str, Any] | None = field(default=None, hash=False)
    file: str | None = None
    line: int | None = None
    column: int | None = None
    width: int = 1
    source_line: str | None = None
    other_witness: Mapping[str, Any] | None = field(default=None, hash=False)  # where two steps are compared
    python: CodeLine | None = None  # of an imported spec, the code that the finding is about

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line, self.column) if part) or str(self.place)
        text = f"{self.severity}[{self.rule}]: {self.message}" + (f" ({self.help})" if self.help else "")
        text += f" [{self.python.file}:{self.python.line}]" if self.python else ""
        return f"{where}: {text}" if where else text


Example = Mapping[str, Any]


def error(
    rule: str,
    message: str,
    place: Place,
    help: str | None = None,
    witness: Example | None = None,
    other_witness: Example | None = None,
) -> Finding:
    return Finding(rule, "error", message, place, help, witness, other_witness=other_witness)


def warning(
    rule: str,
    message: str,
    place: Place,
    help: str | None = None,
    witness: Example | None = None,
    other_witness: Example | None = None,
) -> Finding:
    return Finding(rule, "warning", message, place, help, witness, other_witness=other_witness)


def invalid(message: str, place: Place, help: str | None = None) -> Finding:
    return error("invalid-spec", message, place, help)


@dataclass(frozen=True)
class Coverage:
    """How many terms there are, how many are opaque, the rules that lacked what they need, and what to do about it."""

    terms: int = 0
    opaque: int = 0
    skipped: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Empty if all was checked."""
        gaps = [f"{self.opaque} of {self.terms} terms"] * bool(self.opaque) + self.skipped
        more = f" To check more: {'; '.join(self.advice)}." if self.advice else ""
        return f"Not checked: {', '.join(gaps)}.{more}" if gaps else ""


@dataclass(frozen=True)
class Report:
    """The result of `check`. `notes` name the analyses that could not finish, and `coverage` what could not start."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage, compare=False)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        """True when there is no error. Warnings do not count."""
        return not self.errors

    def __str__(self) -> str:
        lines = [*map(str, self.findings), *(f"note: {note}" for note in self.notes)]
        return "\n".join(filter(None, [*lines, str(self.coverage), "" if self.findings else "no findings"]))


class RewardKGError(Exception):
    """The base of every error that names a mistake in the input or the call."""


class InvalidReward(RewardKGError, ValueError):
    """A spec has errors; `findings` lists them."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class TooLarge(InvalidReward):
    """A spec passes a size limit, so nothing more should be run on it."""


class RewardError(RewardKGError, ValueError):
    """A valid reward met data that it cannot score: a missing signal, a wrong shape, a NaN."""


class SpecNotFound(RewardKGError, FileNotFoundError):
    """A name is neither a readable file nor a bundled spec."""


class StoreError(RewardKGError):
    """A store is damaged, too new, or cannot be written."""


class Interrupted(RewardKGError):
    """Training was stopped by a signal, and has saved what it could."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


class TrainingStopped(RewardKGError):
    """An alarm ended the training, as `stop_on_alarm` asks."""


class MissingExtra(RewardKGError, ImportError):
    """An optional dependency is not installed."""


def cause_of(fault: BaseException) -> str:
    """What the user's code raised. A bare assertion says nothing, so its line speaks for it."""
    if str(fault).strip():
        return str(fault)
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    return f"{type(fault).__name__} in {Path(frame.filename).name}, line {frame.lineno}: {frame.line}"


def keep_libraries_quiet() -> None:
    """Turn off the telemetry of two libraries, which report home unless they are told not to before they load."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    keep_libraries_quiet()
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as missing:
        name = (missing.name or module).partition(".")[0]
        advice = f"this needs {name}; run: pip install {name.replace('_', '-')}"
        # Where there is a MuJoCo, these two extras could replace the one that the user's simulator needs.
        if extra in ("logs", "report") or (extra in ("sim", "train") and not importlib.util.find_spec("mujoco")):
            advice += f', or for all that it needs, in a clone of rewardkg: pip install ".[{extra}]"'
        raise MissingExtra(f"{advice} (the extra is rewardkg[{extra}])") from missing


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one may be a misspelling of."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower()[:100], by_lower, n=1)
    return by_lower[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    meant = nearest(name, known)
    return f"did you mean `{meant}`?" if meant else None
