"""Text in the CSV that rewardkg writes stays text in a spreadsheet."""

from typing import Any


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
