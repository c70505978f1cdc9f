"""What `prev` needs, as values that one step hands to the next.

Where `f(x)` is computed anyway, `prev(f(x))` is that result kept for a step, and `x` itself is not kept.
"""

from __future__ import annotations

from rewardkg.expr.nodes import INPUT, Input, Node, leaf, make, ordered, substituted


def at_lag(signal: Node, lag: int) -> Node:
    return leaf(signal.detail._replace(lag=lag), signal.shape)


class History:
    def __init__(self, roots: list[Node]) -> None:
        nodes = ordered(roots, folded=True)
        computed = set(nodes)
        past = [node for node in nodes if node.inputs and all(source.detail.lag for source in node.inputs)]
        lagged = [node for node in past if node.op is INPUT]
        later = dict(
            zip(past, substituted(past, {node: at_lag(node, node.detail.lag - 1) for node in lagged}), strict=True)
        )

        kept: dict[Node, Node] = {}  # a value of the past: what it will be on the next step
        pending, seen = list(roots), set()
        while pending:
            node = pending.pop()
            if node in seen or not node.inputs:
                continue
            seen.add(node)
            if node.op is INPUT and node.detail.lag:
                kept[node] = at_lag(node, node.detail.lag - 1)
            elif later.get(node) in computed:
                kept[node] = later[node]
            pending.extend([kept[node]] if node in kept else node.args)

        self.slots = [
            make(INPUT, (), node.shape, Input("memory", f"#{i}"), node.boolean) for i, node in enumerate(kept)
        ]
        rewritten = substituted([*roots, *kept.values()], dict(zip(kept, self.slots, strict=True)))
        self.roots, self.updates = rewritten[: len(roots)], rewritten[len(roots) :]
        # At a reset, every step of the past has the reset's values.
        at_reset = {source: at_lag(source, 0) for node in kept for source in node.inputs}
        self.starts = substituted(list(kept), at_reset)
