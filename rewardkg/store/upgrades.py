"""What older releases wrote is brought up to date as it is read. The files stay as they are."""

from __future__ import annotations

import re

# Text of several lines that ends in a backslash and a quote: that quote was not escaped.
_BARE_QUOTE = re.compile(rb'(?<!\\)((?:\\\\)+)""""')
# In PROV-O only an entity can be used, and a run is an activity.
_USED_RUNS = re.compile(rb"(?m)^( +)prov:used ")
# Releases 0.1.0 and 0.2.0 had one link for the reward that trained a policy and the one that judged it.
_TRAINED_ON = re.compile(rb"(?m)^( +)rkg:trainedOn (<[^>]+>)")


def upgraded(name: str, turtle: bytes) -> bytes:
    if b'\\""""' in turtle:
        turtle = _BARE_QUOTE.sub(rb'\1\\""""', turtle)
    if name.startswith("comparisons/"):
        turtle = _USED_RUNS.sub(rb"\1rkg:includesRun ", turtle)
    if name.startswith("runs/") and b"\n    rkg:judgedUnder <" not in turtle:
        turtle = _TRAINED_ON.sub(rb"\1rkg:judgedUnder \2 ;\n\g<0>", turtle)
    return turtle
