"""Small finite MDPs, and their exact solutions."""

import itertools

import numpy as np
from hypothesis import strategies as st
from support import spec

import rewardkg
from rewardkg.returns import solve
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import resolve

CORRIDOR = rewardkg.load("corridor").environment.model_dump()


def corridor(term, gamma=0.9, **keys):
    return spec(
        term, gamma=gamma, endings=CORRIDOR["endings"], environment=CORRIDOR | keys.pop("environment", {}), **keys
    )


def solved(reward):
    resolved = resolve(reward)
    steps = Prover(resolved).finite
    return steps, solve(steps.mdp(resolved.total(resolved.payments)), reward.return_.discount)


@st.composite
def random_tables(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows = [
        [state, action, int(following), float(probability)]
        for state, action in itertools.product(range(4), range(2))
        for following, probability in zip(random.choice(5, 2, replace=False), random.dirichlet([1, 1]), strict=True)
    ]
    return rows, random.normal(size=(5, 2, 5)), random.normal(0, 10, 5)
