"""One page for each rule. A rule exists by having a page here, which also states its severity."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from rewardkg.common.findings import RewardKGError, did_you_mean


@dataclass(frozen=True)
class Rule:
    name: str
    severity: str
    what: str
    why: str
    page: str


@functools.cache
def all_rules() -> dict[str, Rule]:
    rules = {}
    for path in sorted(Path(__file__).parent.glob("*.md")):
        page = path.read_text(encoding="utf-8")
        title, what, _, why = (" ".join(block.split()) for block in page.split("\n\n")[:4])
        rules[path.stem] = Rule(path.stem, title.split()[-1].strip("()"), what, why, page)
    return rules


def rule_named(name: str) -> Rule:
    if name not in all_rules():
        raise RewardKGError(
            f"there is no rule `{name}`; {did_you_mean(name, all_rules()) or '`rewardkg explain` lists them'}"
        )
    return all_rules()[name]
