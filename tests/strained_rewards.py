"""Rewards that strain a tracer. Each case gives a function, an example and perhaps an input that shows a rare bonus."""

import collections
import dataclasses
import random

import numpy as np
import torch

N = 5
rng = np.random.default_rng(1)
CASES = {}


def case(f):
    CASES[f.__name__] = f
    return f


def ex(t=False, n=N, **sh):
    d = {k: rng.normal(size=(n, *s)) for k, s in sh.items()}
    return {k: torch.tensor(v, dtype=torch.float32) for k, v in d.items()} if t else d


@case
def len_nonzero_5cm_constgoal():

    def f(pos):
        d = torch.norm(pos - torch.tensor([0.5, 0.2, 0.3]), dim=1)
        r = -d
        ids = (d < 0.05).nonzero().flatten()
        if len(ids) > 0:
            r[ids] += 100.0
        return r

    return (f, ex(True, pos=(3,)), lambda: {"pos": torch.tensor([[0.5, 0.2, 0.3]] * N)})


@case
def for_where_np():

    def f(pos):
        d = np.linalg.norm(pos - np.array([0.5, 0.2, 0.3]), axis=1)
        r = -d
        for i in np.where(d < 0.05)[0]:
            r[i] += 100
        return r

    return (f, ex(pos=(3,)), lambda: {"pos": np.array([[0.5, 0.2, 0.3]] * N)})


@case
def size_mask_np():

    def f(force):
        r = -0.001 * np.abs(force)
        hard = force[force > 500]
        if hard.size:
            r[force > 500] -= 10
        return r

    return (f, ex(force=()))


@case
def int_zeros_like():

    def f(stage, force):
        r = np.zeros_like(stage)
        r[force > 500] = -0.5
        return r + 0.01 * force

    e = ex(force=())
    e["stage"] = np.arange(N)
    return (f, e)


@case
def uint8_sub():

    def f(lives, prev):
        return (lives - prev) * 1.0

    return (f, {"lives": np.full(N, 3, np.uint8), "prev": np.full(N, 3, np.uint8)})


@case
def floordiv():

    def f(x):
        return x // 0.1

    return (f, ex(x=()), lambda: {"x": np.array([1.0, 0.5, 2.0, 3.0, 0.3])})


@case
def deque_stuck():

    class R:
        def __init__(s):
            s.h = collections.deque(maxlen=500)

        def __call__(s, v):
            s.h.append(1)
            return v - (5.0 if len(s.h) == s.h.maxlen else 0)

    return (R(), ex(v=()))


@case
def defaultdict_log():

    class R:
        def __init__(s):
            s.sums = collections.defaultdict(float)

        def __call__(s, v):
            r = -(v**2)
            s.sums["r"] += r
            return r

    return (R(), ex(v=()))


@case
def sub_callable():

    class Rate:
        def __init__(s):
            s.last = torch.zeros(N, 3)

        def __call__(s, a):
            r = ((a - s.last) ** 2).sum(1)
            s.last = a.clone()
            return r

    class R:
        def __init__(s):
            s.rate = Rate()

        def __call__(s, a):
            return {"rate": -s.rate(a), "size": -(a**2).sum(1)}

    return (R(), ex(True, a=(3,)))


@case
def slots():

    @dataclasses.dataclass(slots=True)
    class R:
        last: np.ndarray

        def __call__(s, a):
            r = -((a - s.last) ** 2)
            s.last = a.copy()
            return r

    return (R(np.zeros(N)), ex(a=()))


@case
def bound_methods_list():

    class R:
        def __init__(s):
            s.last = torch.zeros(N, 3)
            s.fs = [s._rate, s._size]

        def _rate(s, a):
            r = ((a - s.last) ** 2).sum(1)
            s.last = a.clone()
            return r

        def _size(s, a):
            return (a**2).sum(1)

        def __call__(s, a):
            return {f.__name__[1:]: -f(a) for f in s.fs}

    return (R(), ex(True, a=(3,)))


@case
def aliased_state():

    class R:
        def __init__(s):
            s.buf = np.zeros((N, 2))
            s.last = s.buf[:, 0]

        def __call__(s, x):
            r = x - s.last
            s.buf[:, 0] = x
            return r

    return (R(), ex(x=()))


@case
def backref_env():

    class Term:
        def __init__(s, env):
            s.env = env

        def pay(s, a):
            return -((a - s.env.last_action) ** 2).sum(1)

    class Env:
        def __init__(s):
            s.last_action = torch.zeros(N, 3)
            s.rate = Term(s)

        def __call__(s, a):
            r = s.rate.pay(a)
            s.last_action = a.clone()
            return r

    return (Env(), ex(True, a=(3,)))


@case
def py_random():

    def f(x):
        return x + (10.0 if random.random() < 0.002 else 0.0)

    return (f, ex(x=()))


@case
def rng_state():

    class R:
        def __init__(s):
            s.rng = np.random.default_rng(0)

        def __call__(s, x):
            return x + 10 * (s.rng.random(len(x)) < 0.001)

    return (R(), ex(x=()))


@case
def try_except():

    def f(force):
        r = -np.abs(force) * 0.01
        try:  # noqa: SIM105
            r = r - force[force > 500].max()
        except ValueError:
            pass
        return r

    return (f, ex(force=()))


@case
def isinstance_branch():

    def f(force):
        r = -force.abs() * 0.01
        crash = force > 500
        if isinstance(crash, torch.Tensor):
            r = r - 10 * crash
        return r

    return (f, ex(True, force=()))


@case
def np_putmask():

    def f(force):
        r = -np.abs(force) * 0.01
        np.putmask(r, force > 500, -10.0)
        return r

    return (f, ex(force=()))


@case
def np_out_positional():

    def f(force):
        r = -np.abs(force)
        np.clip(r, -500, 0, r)
        return r

    return (f, ex(force=()))


@case
def data_assign():

    def f(force):
        r = -force.abs()
        r.data = r.clamp(min=-500)
        return r

    return (f, ex(True, force=()))


@case
def class_counter():

    class R:
        calls = 0

        def __call__(s, x):
            R.calls += 1
            return x * (2 if R.calls > 300 else 1)

    return (R(), ex(x=()))
