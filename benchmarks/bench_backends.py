"""Four rewards in float32, per-term outputs included: compiled against written by hand.

The compiled reward runs as users get it, with the guard on and its inputs checked. The hand-written one does
neither. Each is timed in turn, many times over, and the medians are compared.

Usage: bench_backends.py [numpy] [torch] [numba] [jax]
"""

import copy
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import torch
from by_hand import arm, biped, go1, legged_gym
from targets import figure, finish

import rewardkg

ROUNDS = 41
SCANNED = 20  # steps in one call under JAX, as in a rollout


def random_batches(reward, count):
    random = np.random.default_rng(0)
    batches = [{}, {}]
    for name, signal in rewardkg.load(reward.SPEC).environment.signals.items():
        for batch in batches:
            values = random.normal(0, reward.SCALES.get(name, 0.3), (count, *signal.shape))
            batch[name] = np.float32(values > 0 if name == "contact" else values)
    return batches


def microseconds(steppers, calls):
    """`steppers` maps a name to a function of the number of the call."""
    samples = {name: [] for name in steppers}
    for _ in range(ROUNDS):
        for name, step in steppers.items():
            started = time.perf_counter()
            for call in range(calls):
                step(call)
            samples[name].append((time.perf_counter() - started) / calls * 1e6)
    return {name: statistics.median(times) for name, times in samples.items()}


def paid(reward, out):
    """As the hand-written rewards give it, without the terms that are switched off."""
    return out.total, {name: out.terms[name] for name in reward.TERMS}


def assert_same(got, expected):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def eager_steppers(reward, backend, batches):
    xp = torch if backend == "torch" else np
    batches = [{name: xp.asarray(values) for name, values in batch.items()} for batch in batches]
    fixed = rewardkg.compile(reward.SPEC, backend)
    live = rewardkg.compile(reward.SPEC, backend, live=reward.TERMS)
    rivals = {"by hand": reward.Arrays(xp, batches[0])}
    if backend == "numba":
        rivals["loop by hand"] = reward.Loop(xp, batches[0])

    fixed.reset(batches[0])
    live.reset(batches[0])
    for batch in batches * 2:
        out = fixed.step(batch)
        assert_same(live.step(batch).total, out.total)
        for rival in rivals.values():
            assert_same(paid(reward, out), rival.step(xp, batch))

    def changing(call):
        live.set({"action_rate": -0.01 * call})
        live.step(batches[call % 2])

    steppers = {
        "compiled": lambda call: fixed.step(batches[call % 2]),
        "live": lambda call: live.step(batches[call % 2]),
        "live, set every step": changing,
    }
    for name, rival in rivals.items():
        steppers[name] = lambda call, rival=rival: rival.step(xp, batches[call % 2])
    return steppers


def jax_steppers(reward, batches):
    """Each call is a jitted `lax.scan`."""
    rollout = jax.tree.map(lambda *steps: jnp.stack(steps), *batches * (SCANNED // 2))
    first = jax.tree.map(jnp.asarray, batches[0])

    def compiled_rollout(compiled):
        def scan(state, rollout, values):
            def step(state, signals):
                state, out = compiled.apply(state, signals, values=values)
                return state, paid(reward, out)

            return jax.lax.scan(step, state, rollout)

        return jax.jit(scan), compiled.initial_state(first)

    template = reward.Arrays(jnp, first)
    carried = {name: value for name, value in vars(template).items() if name not in ("constants", "rest")}

    def step_by_hand(state, signals):
        arrays = copy.copy(template)
        vars(arrays).update(state)
        out = arrays.step(jnp, signals)
        return {name: getattr(arrays, name) for name in state}, out

    by_hand = jax.jit(lambda state, rollout: jax.lax.scan(step_by_hand, state, rollout))
    fixed, state = compiled_rollout(rewardkg.compile(reward.SPEC, "jax"))
    live, live_state = compiled_rollout(rewardkg.compile(reward.SPEC, "jax", live=["action_rate"]))
    weight = {"action_rate": jnp.float32(-0.01)}
    assert_same(fixed(state, rollout, None)[1], by_hand(carried, rollout)[1])
    assert_same(live(live_state, rollout, weight)[1], by_hand(carried, rollout)[1])
    return {
        "compiled": lambda call: jax.block_until_ready(fixed(state, rollout, None)),
        "live": lambda call: jax.block_until_ready(live(live_state, rollout, weight)),
        "by hand": lambda call: jax.block_until_ready(by_hand(carried, rollout)),
    }


def measure(reward, backend, count):
    batches = random_batches(reward, count)
    calls = 200 if count < 1000 else 20
    if backend == "jax":
        took = microseconds(jax_steppers(reward, batches), max(calls // SCANNED, 2))
        took = {name: time / SCANNED for name, time in took.items()}
    else:
        took = microseconds(eager_steppers(reward, backend, batches), calls)

    case = f"{backend}, {reward.__name__.removeprefix('by_hand.')}, {count}"
    print(f"{case}, microseconds a step: " + ", ".join(f"{name} {time:.1f}" for name, time in took.items()))
    target = {"numpy": 1, "torch": 1, "numba": 5, "jax": 0.91}[backend]
    figure(f"{case}: speed / by hand", took["by hand"] / took["compiled"], at_least=target)
    figure(f"{case}: time with live weights / without", took["live"] / took["compiled"], at_most=1.05)


def main():
    for backend in sys.argv[1:] or ("numpy", "torch", "numba", "jax"):
        for reward in (legged_gym, biped, arm, go1):
            for count in (64, 4096):
                measure(reward, backend, count)
    finish()


if __name__ == "__main__":
    main()
