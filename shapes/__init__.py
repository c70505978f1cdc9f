"""The SHACL shapes, one Turtle file for each concern."""

from pathlib import Path


def turtle() -> str:
    """Every shape as one Turtle document."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.ttl")))
