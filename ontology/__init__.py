"""The OWL vocabulary, and the questions that it answers."""

from pathlib import Path


def turtle() -> str:
    return Path(__file__).with_name("rewardkg.ttl").read_text(encoding="utf-8")


def questions() -> dict[str, str]:
    """The named SPARQL queries. Each starts with a comment that asks its question."""
    return {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("queries").glob("*.rq"))
    }
