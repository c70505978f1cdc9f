"""The OWL vocabulary."""

from pathlib import Path


def turtle() -> str:
    return Path(__file__).with_name("rewardkg.ttl").read_text(encoding="utf-8")
