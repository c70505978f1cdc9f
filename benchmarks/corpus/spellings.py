"""Sound rewards in their usual spellings. They and their objectives are model-written, and none was trained.

Each family is a world, an objective and some rewards. A term is an expression, or one with its weight, or its keys.
"""

import rewardkg


def _ending(when, outcome):
    return {"when": when, "outcome": outcome}


def _metric(expr, over, **target):
    return {"expr": expr, "over": over, **target}


GAP = "norm(pos - goal)"
PROGRESS = {
    "difference": f"prev({GAP}) - {GAP}",
    "by-define": "prev(gap) - gap",
    "negated": "-(gap - prev(gap))",
    "rate": "(prev(gap) - gap) / dt",
    "squared": "prev(gap) ** 2 - gap ** 2",
    "ratio": "(prev(gap) - gap) / (prev(gap) + 0.01)",
    "log-ratio": "log((prev(gap) + 0.01) / (gap + 0.01))",
    "clipped": "clip(prev(gap) - gap, -0.1, 0.1)",
    "tanh": "tanh(5 * (prev(gap) - gap))",
    "kernel": "exp(-gap) - prev(exp(-gap))",
    "discounted": "prev(gap) - 0.99 * gap",
    "regress-costs-more": "where(gap < prev(gap), 1, 2) * (prev(gap) - gap)",
}
REACH = {"signals": {"pos": {"shape": [3]}, "goal": {"shape": [3]}, "action": {"shape": [3], "range": [-1, 1]}}}
EFFORT = ("sum(action ** 2)", -0.01)
BEST = {"memory": {"best": {"initial": 10, "update": "min(best, gap)"}}}

TUNED_ON = {
    "progress": (
        REACH,
        {"gap": _metric(GAP, "last", at_most=0.05)},
        {"gap": GAP},
        {name: {"progress": expr, "effort": EFFORT} for name, expr in PROGRESS.items()}
        | {
            "new-best": {"progress": "max(best - gap, 0)", "+": BEST},
            "with-distance": {"progress": ("prev(gap) - gap", 10), "distance": ("gap", -0.1)},
            "potential": {"there": "gap < 0.05", "progress": {"potential": "-gap"}},
            "distance": {"distance": ("gap", -1), "effort": EFFORT},
            "tanh-kernel": {"near": "1 - tanh(gap / 0.1)", "far": "1 - tanh(gap)"},
            "inverse": {"near": "1 / (1 + gap ** 2)", "there": ("gap < 0.05", 2)},
        },
    ),
    "highway": (
        {
            "signals": {"v": {"range": [0, 40]}, "gap": {"range": [0, 100]}, "crashed": {"range": [0, 1]}},
            "endings": {"crash": _ending("crashed", "failure")},
        },
        {
            "speed": _metric("v", "mean", at_least=25),
            "top_speed": _metric("v", "max", at_most=32),
            "headway": _metric("gap", "min", at_least=1),
        },
        {},
        {
            "capped": {"fast": "min(v, 30)", "keep_distance": ("exp(-gap)", -10), "crash": ("crash", -100)},
            "target": {"track": "exp(-(v - 28) ** 2 / 50)", "target_gap": ("exp(-gap)", -1)},
            "mapped": {"fast": "clip((v - 20) / 10, 0, 1)", "tailgate": ("gap < 2", -0.5), "crash": ("crash", -1)},
            "speeding": {"fast": ("v", 0.03), "speeding": ("max(v - 30, 0)", -0.2), "close": ("max(3 - gap, 0)", -0.2)},
        },
    ),
    "limit-only": (
        {"signals": {"v": {}, "gap": {"range": [0, None]}}},
        {"top_speed": _metric("v", "max", at_most=32), "clearance": _metric("gap", "min", at_least=1)},
        {},
        {"capped": {"fast": "min(v, 30)", "goal_clearance": ("exp(-gap)", -1)}},
    ),
    "hover": (
        {
            "signals": {
                "z": {"unit": "m", "range": [0, 5]},
                "vz": {"unit": "m/s", "rate_of": "z"},
                "tilt": {"unit": "rad", "range": [0, 3.2]},
                "action": {"shape": [4], "range": [0, 1]},
            },
            "endings": {"flipped": _ending("tilt > 1", "failure")},
        },
        {"error": _metric("abs(z - 2)", "mean", at_most=0.2)},
        {},
        {
            "gaussian": {"height": "exp(-(z - 2) ** 2 / 0.25)", "level": ("tilt ** 2", -0.1)},
            "alive": {"alive": ("not flipped", 3), "height": ("abs(z - 2)", -1), "calm": ("vz ** 2", -0.01)},
            "tolerance": {
                "height": "tolerance(z, [1.9, 2.1], 1)",
                "smooth": ("sum((action - prev(action)) ** 2)", -0.05),
            },
            "product": {"hover": "exp(-abs(z - 2)) * cos(tilt) * (1 - 0.1 * mean(action))"},
            "towards": {"height": "exp(-2 * abs(z - 2))", "approach": ("vz * sign(2 - z)", 0.1)},
        },
    ),
    "maze": (
        {
            "signals": {"steps_left": {"range": [0, 50]}, "at_goal": {"range": [0, 1]}, "bumped": {"range": [0, 1]}},
            "endings": {"won": _ending("at_goal", "success")},
        },
        {"success": _metric("won", "last", at_least=0.9)},
        {},
        {
            "sparse": {"win": "won"},
            "time-cost": {"time": (1, -1)},
            "both": {"win": ("won", 10), "time": (1, -0.1), "wall": ("bumped", -0.5)},
            "shaped": {"win": ("won", 10), "closer": ("prev(steps_left) - steps_left", 0.1), "time": (1, -0.01)},
            "by-sign": {"win": ("won", 10), "closer": ("sign(prev(steps_left) - steps_left)", 0.1), "time": (1, -0.02)},
        },
    ),
}

ARM = {
    "signals": {
        "hand": {"shape": [3]},
        "cube": {"shape": [3]},
        "goal": {"shape": [3]},
        "grasped": {"range": [0, 1]},
        "joint_vel": {"shape": [7]},
        "action": {"shape": [7], "range": [-1, 1]},
    }
}
HELD_OUT = {
    "pick": (
        ARM,
        {"placed": _metric("norm(cube - goal)", "last", at_most=0.03)},
        {"reach": "norm(hand - cube)", "carry": "norm(cube - goal)"},
        {
            "staged": {"reach": "1 - tanh(5 * reach)", "grasp": "grasped", "place": "grasped * (1 - tanh(5 * carry))"},
            "lifted": {
                "reach": "1 - tanh(reach / 0.1)",
                "lift": ("cube[2] > 0.04", 15),
                "track_goal": ("(cube[2] > 0.04) * (1 - tanh(carry / 0.3))", 16),
                "joint_speed": ("sum(joint_vel ** 2)", -1e-4),
            },
            "distances": {"reach": ("reach", -0.5), "carry": ("carry", -1), "effort": EFFORT},
            "deltas": {
                "reach": "prev(reach) - reach",
                "carry": ("prev(carry) - carry", 5),
                "placed": ("carry < 0.03", 1),
            },
            "closest": {
                "carry": "max(closest - carry, 0)",
                "+": {"memory": {"closest": {"initial": 1, "update": "min(closest, carry)"}}},
            },
            "sparse": {"missed": ("carry > 0.03", -1)},
            "logarithm": {"carry": ("carry ** 2 + 0.1 * log(carry ** 2 + 0.0001)", -1), "reach": ("reach", -0.1)},
        },
    ),
    "building": (
        {
            "dt": 900,
            "signals": {
                "temperature": {"unit": "°C", "range": [5, 40]},
                "power": {"unit": "kW", "range": [0, 20]},
                "price": {"unit": "USD/kWh", "range": [0.05, 0.5]},
                "occupied": {"range": [0, 1]},
            },
        },
        {
            "discomfort": _metric("occupied * max(abs(temperature - 22) - 1, 0)", "mean", at_most=0.1),
            "power": _metric("power", "mean", at_most=6),
        },
        {"outside": "max(abs(temperature - 22) - 1, 0)"},
        {
            "linear": {"comfort": ("occupied * outside", -1), "energy": ("power", -0.05)},
            "bill": {
                "comfort": ("occupied * outside ** 2", -1),
                "bill": {"expr": "price * power / 3600", "weight": -1, "per": "second"},
            },
            "hours": {"comfort": ("occupied * outside", -2), "bill": ("price * power * 0.25", -1)},
            "exponential": {"comfort": ("occupied * (exp(outside) - 1)", -0.5), "energy": ("power / 20", -0.5)},
            "in-band": {
                "comfortable": "outside == 0 or not occupied",
                "energy": ("power", -0.02),
                "switching": ("abs(power - prev(power))", -0.01),
            },
        },
    ),
    "race": (
        {
            "signals": {
                "along": {"unit": "m"},
                "speed": {"unit": "m/s", "range": [0, 50]},
                "offset": {"unit": "m", "range": [-6, 6]},
                "heading": {"unit": "rad", "range": [-3.2, 3.2]},
                "steer": {"from": "action", "range": [-1, 1]},
                "lap_time": {},
            },
            "endings": {"off_track": _ending("abs(offset) > 5", "failure")},
        },
        {"distance": _metric("along", "last", at_least=900)},
        {},
        {
            "progress": {"progress": "along - prev(along)", "crash": ("off_track", -50)},
            "projected": {
                "forward": "speed * cos(heading)",
                "sideways": ("abs(speed * sin(heading))", -1),
                "centre": ("speed * abs(offset) / 5", -1),
            },
            "smooth": {
                "progress": "clip(along - prev(along), -3, 3)",
                "steering": ("(steer - prev(steer)) ** 2", -0.1),
            },
            "milestones": {
                "tile": "floor(along / 10) - prev(floor(along / 10))",
                "time": (1, -0.01),
                "crash": ("off_track", -100),
            },
        },
    ),
    "trading": (
        {
            "signals": {
                "wealth": {"range": [1, None]},
                "position": {"from": "action", "range": [-1, 1]},
                "price": {"range": [1, None]},
            }
        },
        {"wealth": _metric("wealth", "last", at_least=1100)},
        {},
        {
            "change": {"profit": "wealth - prev(wealth)"},
            "log-return": {
                "growth": "log(wealth / prev(wealth))",
                "turnover": ("abs(position - prev(position))", -0.001),
            },
            "by-position": {
                "profit": "position * (price / prev(price) - 1)",
                "fees": ("abs(position - prev(position))", -0.0005),
            },
            "risk-averse": {"profit": "wealth - prev(wealth)", "variance": ("(wealth - prev(wealth)) ** 2", -0.01)},
            "drawdown": {
                "profit": "wealth - prev(wealth)",
                "drawdown": ("max(peak - wealth, 0)", -0.01),
                "+": {"memory": {"peak": {"update": "max(peak, wealth)"}}},
            },
        },
    ),
    "warehouse": (
        {
            "signals": {
                "stock": {"range": [0, 100]},
                "sold": {"range": [0, 30]},
                "unmet": {"range": [0, 30]},
                "order": {"from": "action", "range": [0, 50]},
            }
        },
        {"service": _metric("unmet", "mean", at_most=0.5), "stock": _metric("stock", "mean", at_most=30)},
        {},
        {
            "profit": {
                "sales": ("sold", 5),
                "purchase": ("order", -2),
                "holding": ("stock", -0.1),
                "lost_sales": ("unmet", -1),
            },
            "costs": {"holding": ("stock", -1), "shortage": ("unmet", -9), "setup": ("order > 0", -20)},
        },
    ),
    "docking": (
        {
            "signals": {
                "offset": {"shape": [2], "unit": "m"},
                "velocity": {"shape": [2], "unit": "m/s", "rate_of": "offset"},
                "action": {"shape": [2], "range": [-1, 1]},
            },
            "endings": {
                "docked": _ending("norm(offset) < 0.5 and norm(velocity) < 0.2", "success"),
                "hit": _ending("norm(offset) < 0.5 and norm(velocity) >= 0.2", "failure"),
                "lost": _ending("norm(offset) > 200", "failure"),
            },
        },
        {"docked": _metric("docked", "last", at_least=0.9), "fuel": _metric("sum(abs(action))", "sum", at_most=100)},
        {"range": "norm(offset)"},
        {
            "exponential": {
                "closer": ("exp(-range / 100) - prev(exp(-range / 100))", 2),
                "fuel": ("sum(abs(action))", -0.001),
                "dock": "docked",
                "fail": ("hit or lost", -1),
            },
            "closing-speed": {
                "closing": ("-dot(offset, velocity) / (range + 0.01)", 0.01),
                "dock": ("docked", 10),
                "fail": ("hit or lost", -10),
                "fuel": ("sum(action ** 2)", -0.001),
            },
            "potential": {
                "dock": "docked",
                "fail": ("hit or lost", -1),
                "fuel": ("sum(abs(action))", -0.001),
                "closer": {"potential": "-range / 100"},
            },
        },
    ),
}


def spelt(families):
    for family, (world, metrics, defines, rewards) in families.items():
        for name, terms in rewards.items():
            keys = {label: _keys(term) for label, term in terms.items() if label != "+"}
            yield rewardkg.RewardSpec.model_validate(
                {
                    "name": f"{family}-{name}",
                    "version": "1.0.0",
                    "environment": {"dt": 0.05, "max_steps": 500, "time_limit": "truncate", **world},
                    "provenance": {"author": "rewardkg"},
                    "objective": {"description": family, "metrics": metrics},
                    "return": {"kind": "discounted", "gamma": 0.99},
                    "define": {label: expr for label, expr in defines.items() if _is_read(label, keys)},
                    "base": {label: term for label, term in keys.items() if "expr" in term},
                    "shaping": {label: term for label, term in keys.items() if "potential" in term},
                    **terms.get("+", {}),
                }
            )


def _is_read(define, keys):
    return any(define in str(term.get("expr", term.get("potential"))) for term in keys.values())


def _keys(term):
    if isinstance(term, tuple):
        return {"expr": term[0], "weight": term[1]}
    return term if isinstance(term, dict) else {"expr": term}
