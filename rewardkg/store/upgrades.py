"""Two faults in what release 0.1.0 wrote are corrected as its files are read. The files stay as they are."""

from __future__ import annotations

import re

# Text of several lines that ends in a backslash and a quote: that quote was not escaped.
_BARE_QUOTE = re.compile(rb'(?<!\\)((?:\\\\)+)""""')
# In PROV-O only an entity can be used, and a run is an activity.
_USED_RUNS = re.compile(rb"(?m)^( +)prov:used ")


def upgraded(name: str, turtle: bytes) -> bytes:
    if b'\\""""' in turtle:
        turtle = _BARE_QUOTE.sub(rb'\1\\""""', turtle)
    if name.startswith("comparisons/"):
        turtle = _USED_RUNS.sub(rb"\1rkg:includesRun ", turtle)
    return turtle
