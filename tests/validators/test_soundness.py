"""What the checker proves is true, and what it shows as a witness the compiled reward confirms."""

import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from strategies import SHAPES, expressions, signals
from support import play, spec

import rewardkg
from rewardkg.compiler.reward import CompiledReward
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import resolve


def sampled_values(reward_spec, steps=4, count=300):
    """The term on random steps within the declared ranges, with their ends and zero among them."""
    random = np.random.default_rng(0)

    def draw():
        drawn = {}
        for name, signal in reward_spec.environment.signals.items():
            size = (count, *SHAPES[name])
            rough = random.choice([-30, -1, 0, 0.5, 1, 30], size)
            drawn[name] = np.clip(
                np.where(random.random(size) < 0.4, rough, random.normal(0, 2, size)), *ends(signal.range)
            )
        return drawn

    reward = CompiledReward(reward_spec, "numpy", guard=False, metrics=False)
    reward.reset(draw())
    return np.concatenate([reward.step(draw()).terms["r"] for _ in range(steps)])


memories = st.builds(lambda update: {"count": {"initial": 1, "update": update}}, expressions(depth=2, extra=("count",)))


@settings(max_examples=400)
@given(st.booleans().flatmap(lambda partial: expressions(partial=partial, extra=("count",))), signals, memories)
@pytest.mark.slow
def test_bounds_hold_on_every_step(text, declared, memory):
    reward_spec = spec(text, declared, memory=memory)
    resolved = resolve(reward_spec)
    prover, paid = Prover(resolved), resolved.payments[0].paid
    values = sampled_values(reward_spec)
    values = values[np.isfinite(values)]
    slack = 1e-9 * np.maximum(1, np.abs(values))
    assert (values - slack <= prover.highest(paid)).all()
    assert (-values - slack <= prover.highest(-paid)).all()


@settings(max_examples=120)
@given(expressions(depth=3, extra=("count",)), signals, memories, st.sampled_from(["bonus", "penalty"]))
@pytest.mark.slow
def test_a_sign_is_proved_truly_or_refuted_by_the_compiled_reward(text, declared, memory, sign):
    findings = rewardkg.check(spec({"expr": text, "sign": sign}, declared, memory=memory)).findings
    unclaimed, direction = spec(text, declared, memory=memory), 1 if sign == "bonus" else -1
    verdicts = {finding.rule: finding for finding in findings}
    if "wrong-sign" in verdicts:
        witness = verdicts["wrong-sign"].witness
        last = play(unclaimed, witness["start"], witness["steps"], guard=False)[-1].total.item()
        assert last * direction < 0
        assert float(verdicts["wrong-sign"].message.split("pays ")[1].split()[0]) == pytest.approx(last, rel=1e-4)
        for row in (witness["start"], *witness["steps"]):
            for name, signal in unclaimed.environment.signals.items():
                assert np.array_equal(row[name], np.clip(row[name], *ends(signal.range)))
    elif "unproven-claim" not in verdicts:
        assert not (sampled_values(unclaimed) * direction < -1e-9).any()


@settings(max_examples=120)
@given(expressions(depth=3, partial=True).filter(lambda text: "exp" not in text and ") ** (" not in text), signals)
@pytest.mark.slow
def test_without_a_warning_no_step_is_undefined(text, declared):
    """Powers that can overflow are left out: that is no matter of domain."""
    reward_spec = spec(text, declared)
    if "undefined-math" not in [finding.rule for finding in rewardkg.check(reward_spec).findings]:
        assert np.isfinite(sampled_values(reward_spec)).all()


@st.composite
def episodic_specs(draw):
    small = expressions(depth=2, extra=("won", "fell"))
    return spec(
        f"{draw(small)} + {draw(st.sampled_from(['-2', '0', '1']))}",
        draw(signals),
        gamma=draw(st.sampled_from([0.9, 0.9, "undiscounted"])),
        environment=draw(st.sampled_from([{}, {}, {"max_steps": 30, "time_limit": "terminate"}])),
        endings={
            "won": {"when": f"{draw(expressions(depth=1))} > 0.9", "outcome": "success"},
            "fell": {"when": f"{draw(expressions(depth=1))} < 0.3", "outcome": "failure"},
        },
        shaping={"fall": {"expr": "fell", "weight": -1}},
        clip=draw(st.sampled_from([None, (-1.5, 3)])),
    )


@settings(max_examples=150)
@given(episodic_specs())
@pytest.mark.slow
def test_the_witness_of_an_incentive_does_what_its_finding_says(reward_spec):
    for finding in rewardkg.check(reward_spec).findings:
        if finding.rule not in ("clip-hides-term", "dying-pays", "stalling-pays", "unbounded-return"):
            continue
        start, steps = finding.witness["start"], finding.witness["steps"]
        *earlier, last = play(reward_spec, start, steps, guard=False)
        said = float(re.search(r"(?:returns|pays|erase) ([-\d.e+]+)", finding.message)[1])
        assert not any(out.terminated for out in earlier)
        if finding.rule == "clip-hides-term":
            unclipped = (last.total - last.clip_adjustment).item()
            penalty = last.terms[finding.place.path[1]].item()
            felt = last.total.item() - np.clip(unclipped - penalty, -1.5, 3)
            assert last.terminated and felt - penalty == pytest.approx(said, rel=1e-4)
        elif finding.rule == "dying-pays":
            assert last.terminated and last.total.item() == pytest.approx(said, rel=1e-4)
        else:
            held = play(reward_spec, start, steps + steps[-1:] * 3, guard=False)[len(earlier) :]
            assert [(out.total.item(), out.terminated.item()) for out in held] == [
                (pytest.approx(said, rel=1e-4), False)
            ] * 4
