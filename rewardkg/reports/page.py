"""Fill in the report's template. Jinja escapes all text, and the page's policy lets only its own script run."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from rewardkg.common.findings import Finding
from rewardkg.common.privacy import shareable
from rewardkg.reports.charts import Chart, TermCurve
from rewardkg.returns.estimate import percent
from rewardkg.semantics.difference import Difference
from rewardkg.spec.models import RewardSpec
from rewardkg.verdicts.comparison import CVAR_SHARE, outcome
from rewardkg.verdicts.confidence import Confidence
from rewardkg.verdicts.records import Comparison, Probe, Run


@dataclass(frozen=True)
class Section:
    """One version or draft."""

    spec: RewardSpec
    label: str
    parent: str | None  # the version that `difference` is from
    difference: Difference | None
    findings: list[Finding]
    confidence: Confidence
    runs: list[Run]
    featured: Run | None
    charts: list[Chart]
    hues: Mapping[str, int]  # by term, the same in every version of a reward
    poses: dict[str, Any] | None
    probe: Probe | None = None  # the newest exploit, or else the newest
    probe_poses: dict[str, Any] = field(default_factory=dict)  # by side
    marks: Sequence[Any] = ()  # the store's, oldest first
    why_missed: Sequence[str] = ()
    term_curves: Sequence[TermCurve] = ()
    formulas: Mapping[str, str] = field(default_factory=dict)  # by term, with its weight
    formula: str = ""  # of the whole reward, in its terms' names
    parameters: Mapping[str, str] = field(default_factory=dict)  # the values of those that a formula names
    next_step: str = ""


def _shown(value: Any) -> Any:
    """Older records never passed the gate. Markup is our own, and its parts have come through here already."""
    return shareable(value) if type(value) is str and not value.startswith("data:image/") else value


def render(rewards: dict[str, list[Section]], comparisons: Sequence[Comparison]) -> str:
    folder = Path(__file__).parent
    script, style = ((folder / name).read_text(encoding="utf-8") for name in ("robot.js", "report.css"))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters["figure"] = "{:.4g}".format
    templates.filters["tally"] = lambda runs: Counter(run.verdict.word for run in runs).most_common()
    templates.filters["percent"] = percent
    templates.globals.update(outcome=outcome, cvar_share=CVAR_SHARE)
    anchors = {
        run.id: f"{name}-{number}"
        for name, sections in rewards.items()
        for number, section in enumerate(sections, 1)
        for run in section.runs
    }
    return templates.get_template("report.html").render(
        rewards=rewards,
        comparisons=comparisons,
        anchors=anchors,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
