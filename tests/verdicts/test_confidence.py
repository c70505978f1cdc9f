import pytest
from stores import made_up, walk

from rewardkg.versions.lineage import confidence_in

EXAMPLES = {"going": {"start": {"x": 0, "height": 0}, "steps": [{"speed": 2}], "expect": {"return": 2}}}


def runs(*verdicts, **more):
    return [made_up(walk(), seed=seed, verdict=word, **more) for seed, word in enumerate(verdicts)]


MET = runs("met", "met", "met")


@pytest.mark.parametrize(
    ("keys", "trained", "level", "against"),
    [
        ({}, MET, "high", []),
        ({}, MET + runs("missed", steps=10), "high", []),
        ({}, [], "low", ["validated outcomes"]),
        ({}, runs("met") * 3, "medium", ["validated outcomes"]),
        ({}, runs("missed", "missed", "missed", base=1e9), "low", ["validated outcomes"]),
        ({}, runs("met", "met", "met", "gamed"), "low", ["validated outcomes"]),
        ({}, runs("met", "met", "met", "unsafe"), "low", ["validated outcomes"]),
        ({}, MET + runs("gamed", steps=10), "medium", ["validated outcomes"]),
        ({}, runs("met", "met", "met", "missed"), "medium", ["noisy signal"]),
        ({}, runs("met", "met", "met", out_of_range=("x",)), "medium", ["distribution shift"]),
        ({}, runs("met", "met", "met", remarks=("idle does as well",)), "medium", ["ambiguous semantics"]),
        ({"examples": {}}, MET, "medium", ["explicit definition"]),
        ({"objective": {"description": "Walk."}}, MET, "low", ["explicit definition"]),
        ({"define": {"spare": "x"}}, MET, "medium", ["ambiguous semantics"]),
        ({"allow": {"dying-pays": "Known."}}, MET, "medium", ["ambiguous semantics"]),
        ({"base": {"f": {"expr": "speed", "uncertainty": {"std": 1}}}}, MET, "medium", ["noisy signal"]),
        ({"base": {"f": {"expr": "speed", "weight": {"schedule": {0: 0, 0.5: 1}}}}}, MET, "medium", ["stable mapping"]),
    ],
)
def test_the_level_is_that_of_the_weakest_reason(keys, trained, level, against):
    found = confidence_in(walk(**{"examples": EXAMPLES} | keys), trained)
    assert (found.level, [reason.factor for reason in found.reasons if not reason.raises]) == (level, against)
