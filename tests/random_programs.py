"""Write random reward classes, with branches, loops, masks, writes in place, aliases and state."""

THRESHOLDS = (0, 0.5, -1, 3, 700)


class Program:
    """`Reward()(x, v)` is for one environment, with `v` of three elements, or for a batch of `rows`."""

    def __init__(self, random, rows):
        self.random, self.rows = random, rows
        self.names = ["x"]

    def pick(self, *options):
        found = self.random.choice(options)
        return found() if callable(found) else found

    def element(self, vector):
        return f"{vector}[{':, ' * bool(self.rows)}{self.random.randrange(3)}]"

    def value(self, depth=2):
        if depth == 0:
            return self.pick(
                *self.names, "self.last", self.element("v"), self.element("w"), self.element("self.buffer")
            )
        a, b, axis = self.value(depth - 1), self.value(self.random.randrange(depth)), "1" * bool(self.rows)
        common = [f"({a} + {b})", f"({a} - self.gain * {b})", f"abs({a})", f"np.tanh({a}) * {b}", f"({a} * 0.5)"]
        common += [
            f"np.clip({a}, -1, 2)",
            f"(w * v).sum({axis})",
            f"self.helper({a})",
            lambda: f"({self.test()}) * 1.5",
        ]
        if self.rows:
            return self.pick(*common, f"np.maximum({a}, {b})", lambda: f"np.where({self.test()}, {a}, {b})")
        return self.pick(*common, f"min({a}, {b})", f"float({a})", lambda: f"({a} if {self.test()} else {b})")

    def test(self):
        one, other = (f"{self.value(0)} {self.pick('<', '>')} {self.pick(*THRESHOLDS)}" for _ in range(2))
        joined = (
            [f"({one}) & ({other})", f"~({one})"] if self.rows else [f"{one} and {other}", f"not ({one} or {other})"]
        )
        return self.pick(one, one, *joined)

    def statement(self, depth, in_loop):
        def fresh():
            line = f"n{len(self.names)} = {self.value()} * 1.0"
            self.names += [f"n{len(self.names)}"] * (depth == 2)
            return [line]

        def nested(head, is_loop=False):
            return [head, *self.block(depth - 1, in_loop or is_loop)]

        lines = [
            f"r += {self.value()}",
            f"r -= {self.value()}",
            f"r = r * 0.5 + {self.value(1)}",
            "w = w.copy()",
            "w *= 0.5",
        ]
        lines += [f"{self.element('w')} = {self.value(1)}", f"{self.element('self.buffer')} = np.tanh({self.value(1)})"]
        lines += [
            f"self.last = np.tanh({self.value(1)})",
            "w = self.buffer",
            "alias = r; alias += 1",
            "w[..., :2] += 1",
        ]
        lines += [f"parts.append({self.value(1)} * 1.0)", f"log['a'] = {self.value(1)} * 1.0"]
        if self.rows:
            lines += [f"r[{self.test()}] = 2.0", f"r[{self.test()}] -= 7", f"np.putmask(r, {self.test()}, 3.0)"]
            condition = self.pick(f"({self.test()}).any()", "self.gain > 0", "self.gain < 0", "len(parts) > 1")
        else:
            lines += ["self.count += 1", "r += 4 * (self.count % 3 == 0)", f"r = {self.value(1)}"]
            lines += [f"w[int({self.test()}) - 1] = {self.value(1)}", f"r += w[2 * int({self.test()})]"]
            lines += ["break", "continue"] * in_loop + ["return r + 9"] * (depth < 2)
            condition = self.test()
        options = [[line] for line in lines] + [fresh] * 2
        if depth:
            options += [lambda: nested(f"if {condition}:"), lambda: [*nested(f"if {condition}:"), *nested("else:")]] * 3
            options += [lambda: nested("for _ in range(2):", True)] * 2
        return self.pick(*options)

    def block(self, depth, in_loop=False):
        count = self.random.randint(3, 7) if depth == 2 else self.random.randint(1, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def text(self):
        zeros = f"np.zeros({self.rows})" if self.rows else "0.0"
        buffer = f"np.zeros(({self.rows}, 3))" if self.rows else "np.zeros(3)"
        helper = (
            "return np.where(a > 1, a * 0.5, -a)"
            if self.rows
            else "if a > 1:\n            return a * 0.5\n        return -a"
        )
        body = "\n".join(f"    {line}" for line in self.block(2))
        return f"""import numpy as np


class Reward:
    def __init__(self):
        self.gain, self.count, self.last, self.buffer = 0.3, 0, {zeros}, {buffer}

    def helper(self, a):
        {helper}

    def __call__(self, x, v):
        r, w, parts, log = {zeros}, v * 2, [], {{}}
{body}
        return r + sum(parts) + log.get("a", 0)
"""
