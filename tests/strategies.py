"""Random expressions over the signals x, y (single numbers), v, action (3) and m (2 by 3)."""

from hypothesis import strategies as st
from support import spec

SHAPES = {"x": (), "y": (), "v": (3,), "action": (3,), "m": (2, 3)}
_CONSTANTS = ["0", "1", "2", "0.5", "-1.5", "3"]
_UNARY = [
    "abs({})",
    "sign({})",
    "tanh({})",
    "sin({})",
    "cos({})",
    "-({})",
    "(not {})",
    "({}) ** 2",
    "({}) ** 3",
    "exp({})",
]
_UNARY += ["wrap_angle({})", "clip({}, -1, 0.5)", "isfinite({})", "(-1 < {} <= 1)", "({}) % 0.75"]
_UNARY += ["erf({})", "floor({})"]
_PARTIAL_UNARY = ["sqrt({})", "log({})", "asin({})", "acos({})", "({}) ** -1", "({}) ** 1.5", "({}) ** -2"]
_BINARY = [f"({{}} {symbol} {{}})" for symbol in ["+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "and", "or"]]
_BINARY += ["min({}, {})", "max({}, {})", "(({} > 0) * {})"]
_PARTIAL_BINARY = ["({} / {})", "({} % {})", "({}) ** ({})", "atan2({}, {})", "clip({} / ({} - 1), -5, 5)"]
_REDUCTIONS = ["sum", "mean", "prod", "var", "std", "norm", "any", "all", "min", "max"]
_RESHAPING = {
    (): [
        *((f"{name}({{}})", shape) for name in _REDUCTIONS for shape in [(3,), (2, 3)]),
        *[("({})[0]", (3,)), ("({})[-1]", (3,)), ("({})[1, 2]", (2, 3)), ("sum(({})[1:])", (3,)), ("dot({}, v)", (3,))],
        ("sum(({})[..., ::2])", (2, 3)),
        *[("norm({}, ord=1)", (3,)), ("var({}, ddof=1)", (2, 3)), ("({} @ v)", (3,))],
    ],
    (3,): [
        *((f"{name}({{}}, axis=0)", (2, 3)) for name in _REDUCTIONS),
        *[("({})[::-1]", (3,)), ("({})[[2, 0, 2]]", (3,)), ("({})[1]", (2, 3)), ("[{}, 1, y]", ())],
        ("({})[[0, 1, 1], [2, 0, 1]]", (2, 3)),
        *[("cross({}, v)", (3,)), ("([x, y] @ {})", (2, 3))],
    ],
    (2, 3): [("[{}, v]", (3,)), ("(norm({}, axis=-1)[:, None] + v)", (2, 3)), ("({})[:, [1, 2, 0]]", (2, 3))],
}


@st.composite
def expressions(draw, shape=(), depth=4, partial=False, state_only=False, extra=()):
    """`partial` allows what may be undefined; `extra` are more names of single numbers, never under `prev`."""

    def inner(inner_shape=shape, extra=extra):
        return draw(expressions(inner_shape, depth - 1, partial, state_only, extra))

    def other():
        return inner(draw(st.sampled_from([one for one in [(), (3,), (2, 3)] if len(one) <= len(shape)])))

    form = draw(st.sampled_from(["unary", "binary", "binary", "reshape", "where", "prev", "leaf"])) if depth else "leaf"
    if form == "unary":
        return draw(st.sampled_from(_UNARY + _PARTIAL_UNARY * partial)).format(inner())
    if form == "binary":
        operands = draw(st.permutations([inner(), other()]))
        return draw(st.sampled_from(_BINARY + _PARTIAL_BINARY * partial)).format(*operands)
    if form == "reshape":
        template, operand = draw(st.sampled_from(_RESHAPING[shape]))
        return template.format(inner(operand))
    if form == "where":
        templates = ["where({0}, {1}, {2})", "({1} if {0} > 0.5 else {2})", "where(abs({1}) < 1, {1} + {0}, {2} * {1})"]
        return draw(st.sampled_from(templates)).format(other(), inner(), other())
    if form == "prev" and not state_only:
        return f"prev({inner(extra=())})"
    names = [name for name, one in SHAPES.items() if one == shape and not (state_only and name == "action")]
    return draw(st.sampled_from(names if shape else [*names * 5, *extra * 4, *_CONSTANTS]))


ranges = st.sampled_from([None, (0, None), (None, -0.5), (-1, 1), (0, 1), (0.25, 4), (-3, 0), (-2, 5), (2, 2)])
signals = st.fixed_dictionaries(
    {name: st.fixed_dictionaries({"shape": st.just(shape), "range": ranges}) for name, shape in SHAPES.items()}
)


@st.composite
def rewards(draw):
    names = ("count", "gap", "terminated")
    term = st.fixed_dictionaries(
        {
            "expr": expressions(extra=names, partial=draw(st.booleans())),
            "weight": st.sampled_from([1, -0.5, 2]),
            "per": st.sampled_from(["step", "second"]),
            "after_clip": st.booleans(),
        }
    )
    return spec(
        signals={name: {"shape": shape} for name, shape in SHAPES.items()}
        | {"y": {"initial": draw(st.sampled_from([None, 0.25]))}},
        gamma=0.9,
        environment={"dt": 0.5, "max_steps": 4, "time_limit": draw(st.sampled_from(["truncate", "terminate"]))},
        endings={"out": {"when": "x > 1.6"}},
        define={"gap": draw(expressions(depth=2))},
        memory={
            "count": {"initial": 1, "update": draw(expressions(depth=2, extra=names))},
            "trace": {"initial": 0.5, "shape": [3], "update": f"trace * count + {draw(expressions((3,), depth=1))}"},
        },
        base={"a": draw(term), "b": draw(term), "traced": {"expr": "tanh(sum(trace))"}},
        shaping={"c": draw(term), "p": {"potential": draw(expressions(depth=2, state_only=True, extra=("count",)))}},
        clip=draw(st.sampled_from([None, (0, None), (-1, 1)])),
    )
