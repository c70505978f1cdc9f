"""`import` on other people's environments: how many come in as formulas, whether any is wrong, and how long it takes.

    python benchmarks/bench_import.py [developed | held-out | MODULE ...]

The packages are those of import-tasks.txt and three of `rewardkg[dev]`, with Gymnasium itself. In alphabetical order,
every third and the last were set aside before the reader was written. A package that is set aside gives up to four
environments, evenly spaced among those of its ids that can be made and stepped with no arguments.

An imported spec is paid beside the environment's own reward, on other seeds and policies than `import` uses.
"""

import concurrent.futures
import contextlib
import importlib
import io
import json
import statistics
import subprocess
import sys
import time
import warnings

import gymnasium
import numpy as np
from targets import figure, finish

import rewardkg

DEVELOPED = {
    "bbrl_gymnasium": None,
    "cliffcircular": None,
    "flappy_bird_gymnasium": None,
    "glucosim": None,
    "gym_electric_motor": None,
    "gym_pusht": None,
    "gym_simplegrid": None,
    "gymnasium": (
        "Acrobot-v1 Ant-v5 BipedalWalker-v3 Blackjack-v1 CartPole-v1 FrozenLake-v1 HalfCheetah-v5 Hopper-v5 "
        "Humanoid-v5 InvertedDoublePendulum-v5 LunarLander-v3 MountainCarContinuous-v0 Pendulum-v1 Pusher-v5 Reacher-v5"
    ),
    "gymnasium_hardmaze": None,
    "gymnasium_robotics": (
        "AdroitHandDoor-v1 AdroitHandPen-v1 AdroitHandHammer-v1 AntMaze_UMaze-v5 PointMaze_UMazeDense-v3"
    ),
    "lettuce_greenhouse_gym": None,
    "minigrid": None,
    "panda_gym": None,
}
HELD_OUT = [
    "crosswalk_env",
    "gym_anytrading",
    "gym_sailing",
    "gymnasium_cartpole_swingup",
    "highway_env",
    "or_gymnasium",
    "popgym",
]
MOST = 4
STEPS, SECONDS = 3000, 3


def tasks_of(module):
    if listed := DEVELOPED.get(module):
        return listed.split()
    before = set(gymnasium.registry)
    importlib.import_module(module)
    ids = sorted(set(gymnasium.registry) - before)
    chosen = []
    for group in np.array_split(ids, min(MOST, len(ids))):
        chosen += [next(filter(runs, group.tolist()), None)]
    return list(filter(None, chosen))


def runs(task):
    try:
        with contextlib.closing(gymnasium.make(task)) as env:
            for seed in range(2):
                env.reset(seed=seed)
                env.action_space.seed(seed)
                env.step(env.action_space.sample())
    except Exception:
        return False
    return True


def differing_steps(env, spec):
    """Episodes in which an action is held for 1, 7 or 50 steps, and every other one pushed to its bounds."""
    wrapped = rewardkg.wrap(env, spec)
    space, wrong, steps, began = env.action_space, 0, 0, time.perf_counter()
    space.seed(77)
    for episode in range(1000):
        wrapped.reset(seed=1000 + episode)
        for step in range(400):
            if step % (1, 7, 50)[episode % 3] == 0:
                action = space.sample()
                if episode % 2 and isinstance(space, gymnasium.spaces.Box) and space.is_bounded():
                    action = np.where(action > (space.low + space.high) / 2, space.high, space.low)
            _, paid, terminated, truncated, info = wrapped.step(action)
            wrong += not np.isclose(paid, info["original_reward"], rtol=1e-4, atol=1e-4)
            steps += 1
            if steps >= STEPS or time.perf_counter() - began > SECONDS:
                return wrong, steps
            if terminated or truncated:
                break
    return wrong, steps


def measure(module, task):
    name = task if module == "gymnasium" else f"{module}:{task}"
    gymnasium.make(name).close()
    began = time.perf_counter()
    env = gymnasium.make(name)
    making, began = time.perf_counter() - began, time.perf_counter()
    try:
        spec = rewardkg.import_reward(f"gymnasium:{name}")
        seconds = time.perf_counter() - began - making
        wrong, steps = differing_steps(env, spec)
    except Exception as fault:
        return {"failure": f"{type(fault).__name__}: {fault}"[:300]}
    causes = [term.description for term in spec.base.values() if term.description]
    return {"terms": len(spec.base), "causes": causes, "wrong": wrong, "steps": steps, "seconds": seconds}


def apart(*arguments):
    """In a process of its own, since packages register the same ids."""
    try:
        done = subprocess.run(
            [sys.executable, __file__, "--one", *arguments], capture_output=True, text=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return {"failure": "it did not finish in a minute"}
    lines = [line for line in done.stdout.splitlines() if line.startswith("result ")]
    return json.loads(lines[-1][7:]) if lines else {"failure": done.stderr.strip()[-300:]}


def report(title, modules):
    results = []
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        tasks = [
            (module, task) for module, found in zip(modules, pool.map(apart, modules), strict=True) for task in found
        ]
        for (module, task), found in zip(tasks, pool.map(lambda pair: apart(*pair), tasks), strict=True):
            results.append(found)
            said = found.get("failure") or (
                f"{found['terms'] - len(found['causes'])} of {found['terms']} terms, {found['seconds']:.1f} s, "
                f"{found['wrong']} of {found['steps']} steps wrong. {''.join(found['causes'][:1])}"
            )
            print(f"{module[:18]:18} {task[-28:]:28} {said}", flush=True)
    done = [one for one in results if "failure" not in one]
    whole = sum(not one["causes"] for one in done)
    print(f"{title}: {whole} of {len(results)} environments, from {len(dict(tasks))} packages, have no opaque term")
    figure(f"{title}: share with no opaque term", whole / len(results), at_least=0.75)
    figure(f"{title}: wrong or failed", len(results) - sum(not one["wrong"] for one in done), at_most=0)
    figure(f"{title}: median seconds", statistics.median(one["seconds"] for one in done), at_most=10)
    figure(f"{title}: most seconds", max(one["seconds"] for one in done), at_most=10)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--one"]:
        with contextlib.redirect_stdout(io.StringIO()):
            result = (measure if sys.argv[3:] else tasks_of)(*sys.argv[2:])
        print("\nresult", json.dumps(result))
    else:
        groups = {"developed": list(DEVELOPED), "held-out": HELD_OUT}
        for name in sys.argv[1:] or groups:
            report(name, groups.get(name, [name]))
        finish()
