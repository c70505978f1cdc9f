"""The OWL vocabulary, and the questions that it answers."""

import functools
import re
from pathlib import Path


def turtle() -> str:
    return Path(__file__).with_name("rewardkg.ttl").read_text(encoding="utf-8")


@functools.cache
def terms() -> frozenset[str]:
    """The local names that it declares. Each starts a line, which saves parsing it."""
    return frozenset(re.findall(r"(?m)^rkg:(\w+) a ", turtle()))


def questions() -> dict[str, str]:
    """The named SPARQL queries. Each starts with a comment that asks its question."""
    return {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("queries").glob("*.rq"))
    }
