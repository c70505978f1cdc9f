"""A plain evaluator of specs, for one environment: Python's own `eval` over NumPy, sharing no code with rewardkg."""

import ast

import numpy as np
from scipy import special
from scipy.spatial.transform import Rotation


def _extreme(reduce, pairwise):
    return lambda x, y=None, axis=None: reduce(x, axis=axis) if y is None else pairwise(x, y)


def _rotation(q):
    return Rotation.from_quat(q, scalar_first=True)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ["abs", "sign", "sqrt", "exp", "log", "tanh", "sin", "cos"]},
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan2": np.arctan2,
    **{name: getattr(np, name) for name in ["clip", "isfinite", "dot", "sum", "mean", "prod", "var", "any", "all"]},
    "where": np.where,
    "norm": lambda x, axis=None, ord=2: np.sum(np.abs(x) ** ord, axis=axis) ** (1 / ord),
    "erf": special.erf,
    "floor": np.floor,
    "std": np.std,
    "cross": np.cross,
    "min": _extreme(np.min, np.minimum),
    "max": _extreme(np.max, np.maximum),
    "wrap_angle": lambda x: (x + np.pi) % (2 * np.pi) - np.pi,
    "quat_angle": lambda p, q: (_rotation(p).inv() * _rotation(q)).magnitude(),
    "quat_rotate_inverse": lambda q, v: _rotation(q).inv().apply(v),
}


def evaluate(text, lookup):
    """`lookup(name, lag)` gives a name's value."""

    def value(node, lag):
        return np.asarray(compute(node, lag), float)

    def run(template, **operands):
        return eval(compile(ast.fix_missing_locations(ast.Expression(template)), "", "eval"), operands)

    a, b = ast.Name("a", ast.Load()), ast.Name("b", ast.Load())

    def compute(node, lag):
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return lookup(name, lag)
            case ast.Call(ast.Name("prev"), [inner]):
                return value(inner, lag + 1)
            case ast.Call(ast.Name(name), args, keywords):
                options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                return FUNCTIONS[name](*(value(arg, lag) for arg in args), **options)
            case ast.UnaryOp(op, operand):
                return value(operand, lag) == 0 if isinstance(op, ast.Not) else -value(operand, lag)
            case ast.BinOp(left, op, right):
                return run(ast.BinOp(a, op, b), a=value(left, lag), b=value(right, lag))
            case ast.BoolOp(op, operands):
                join = np.logical_and if isinstance(op, ast.And) else np.logical_or
                return join.reduce(np.broadcast_arrays(*(value(operand, lag) for operand in operands)))
            case ast.Compare(left, ops, rights):
                sides = [value(side, lag) for side in (left, *rights)]
                links = [run(ast.Compare(a, [op], [b]), a=sides[i], b=sides[i + 1]) for i, op in enumerate(ops)]
                return np.logical_and.reduce(np.broadcast_arrays(*links))
            case ast.IfExp(test, body, orelse):
                return np.where(value(test, lag), value(body, lag), value(orelse, lag))
            case ast.List(items):
                return [value(item, lag) for item in items]
            case ast.Subscript(array, key):
                return run(ast.Subscript(a, key, ast.Load()), a=value(array, lag))
        raise NotImplementedError(ast.dump(node))

    with np.errstate(all="ignore"):
        return value(ast.parse(text, mode="eval").body, 0)


class ReferenceReward:
    def __init__(self, spec):
        self.spec = spec

    def reset(self, signals):
        declared = self.spec.environment.signals
        initial = {name: 0 if name == "action" else signal.initial for name, signal in declared.items()}
        self.rows = [
            {n: signals[n] if initial[n] is None else np.full(declared[n].shape, initial[n]) for n in declared}
        ]
        self.memory = {name: np.full(memory.shape or (), memory.initial) for name, memory in self.spec.memory.items()}

    def step(self, signals, terminated):
        spec, env = self.spec, self.spec.environment
        self.rows.append(signals)

        def read(text, memory=self.memory, back=0):
            def lookup(name, lag):
                if name in signals:
                    return self.rows[max(len(self.rows) - 1 - lag - back, 0)][name]
                if name in spec.define:
                    return read(spec.define[name], memory, back + lag)
                return memory[name] if name in memory else {"dt": env.dt, "terminated": terminated}[name]

            return evaluate(text, lookup)

        terminated = bool(terminated or any(read(ending.when) for ending in env.endings.values()))
        terminated |= env.time_limit == "terminate" and len(self.rows) > env.max_steps
        updated = {name: read(memory.update) + np.zeros(memory.shape or ()) for name, memory in spec.memory.items()}
        terms, inside, outside = {}, 0.0, 0.0
        for name, term in (spec.base | spec.shaping).items():
            if term.potential:
                after = 0 if terminated else read(term.potential, updated)
                raw = spec.return_.gamma * after - read(term.potential, back=1)
            else:
                raw = read(term.expr)
            terms[name] = float(raw * term.weight * (env.dt if term.per == "second" else 1))
            if term.potential or term.after_clip:
                outside += terms[name]
            else:
                inside += terms[name]
        self.memory = updated
        return (np.clip(inside, *spec.clip) if spec.clip else inside) + outside, terms, terminated
