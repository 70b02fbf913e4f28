"""Random plans, and a plain sequential interpreter that says what they must give."""

from itertools import count

from tests.engine.shop import call, condition, each, group

# How a step ends when it has no output.
FAILED, SKIPPED, NOT_TAKEN = "failed", "skipped", "not taken"
ENDINGS = (FAILED, SKIPPED, NOT_TAKEN)


def weigh(value):
    return sum(map(weigh, value)) + 1 if isinstance(value, list) else value or 0


def mix(salt, inputs):
    return (salt * 31 + sum(n * weigh(value) for n, value in enumerate(inputs, 1))) % 1009


def random_plan(rng, *, faults=("none",) * 8 + ("once", "always"), tools=("work",)):
    """Steps in an order in which they can run. A step refers only to those before it."""
    numbers = count()

    def block(visible, numeric, depth, most):
        steps = []
        for _ in range(rng.randint(1, most)):
            steps.append(step(visible, numeric, depth))
            visible = [*visible, *ids_in(steps[-1])]
            numeric = [*numeric, *(s["id"] for s in steps[-1:] if "tool" in s)]
        return steps

    def step(visible, numeric, depth):
        id_ = f"s{(salt := next(numbers))}"
        kind = rng.choice(["tool"] * 4 + ["sequence", "parallel", "if", "each", "until"] * depth)
        if kind == "tool":
            inputs = [f"${{{name}}}" for name in rng.sample(visible, min(len(visible), 2))]
            args = {
                "salt": salt,
                "inputs": inputs[: rng.randint(0, 2)],
                "fault": rng.choice(faults),
            }
            return call(id_, rng.choice(tools), args, priority=rng.randint(1, 5))

        def body(*names):
            return block([*visible, *names], numeric, depth - 1, 3)

        if kind == "if":
            left = f"${{{rng.choice(numeric)}}}" if numeric else salt
            return condition(id_, f"{left} % 2 == 0", body(), body() if rng.random() < 0.7 else [])
        if kind == "each":
            return each(id_, rng.sample(range(9), rng.randint(0, 3)), *body("item", "index"))
        if kind == "until":
            until = f"${{index}} >= {rng.randint(0, 2)}"
            return group(id_, "loop", *body("index", "previous"), until=until, max_iterations=2)
        return group(id_, kind, *body())

    return block([], [], 2, 6)


def inner_steps(step):
    return [inner for name in ("steps", "then", "else") for inner in step.get(name, [])]


def ids_in(step):
    inner = [] if step.get("kind") == "loop" else inner_steps(step)
    return [step["id"], *(id_ for one in inner for id_ in ids_in(one))]


class Interpreter:
    """`ends` gives each path's output or ending, and `waits` the paths that it comes after."""

    def __init__(self, steps, *, mends=False):
        self.ends, self.waits, self._mends = {}, {}, mends
        self._block(steps, "", {})

    def _block(self, steps, prefix, names, *, in_order=False):
        """`names` maps an id to its path, and a loop's variable to a list that holds its value."""
        earlier = []
        for step in steps:
            names |= {id_: prefix + id_ for id_ in ids_in(step)}
            self._step(step, prefix, names, earlier)
            earlier = [prefix + step["id"]] if in_order else []
        ends = [self.ends[prefix + step["id"]] for step in steps]
        if FAILED in ends or SKIPPED in ends:
            return FAILED
        return [None if end == NOT_TAKEN else end for end in ends]

    def _step(self, step, prefix, names, earlier):
        path = prefix + step["id"]
        texts = step["args"]["inputs"] if "tool" in step else step.get("if", "").split()[:1]
        sources = [names[text[2:-1]] if "$" in text else [int(text)] for text in texts]
        inputs = [s[0] if isinstance(s, list) else self.ends[s] for s in sources]
        self.waits[path] = [*earlier, *(s for s in sources if isinstance(s, str))]
        if any(self.ends[other] in (FAILED, SKIPPED) for other in self.waits[path]):
            self._skip([step], prefix, SKIPPED)
        elif NOT_TAKEN in inputs:
            self._skip([step], prefix, NOT_TAKEN)
        else:
            self.ends[path] = self._perform(step, prefix, names, inputs)

    def _skip(self, steps, prefix, ending):
        self.ends |= {prefix + id_: ending for step in steps for id_ in ids_in(step)}

    def _perform(self, step, prefix, names, inputs):
        kind = step.get("kind")
        if kind is None:
            fails = step["args"]["fault"] == "always" and not self._mends
            return FAILED if fails else mix(step["args"]["salt"], inputs)
        if kind == "loop":
            return self._loop(step, prefix + step["id"], names)
        if kind == "condition":
            taken, other = ("else", "then") if inputs[0] % 2 else ("then", "else")
            self._skip(step[other], prefix, NOT_TAKEN)
            return last(self._block(step[taken], prefix, names))
        outputs = self._block(step["steps"], prefix, names, in_order=kind == "sequence")
        return outputs if kind == "parallel" else last(outputs)

    def _loop(self, step, path, names):
        def iteration(index, **variables):
            given = {name: [value] for name, value in {"index": index, **variables}.items()}
            return last(self._block(step["steps"], f"{path}[{index}].", names | given))

        if "over" in step:
            outputs = [iteration(index, item=item) for index, item in enumerate(step["over"])]
            return FAILED if FAILED in outputs else outputs
        previous = None
        for index in range(step["max_iterations"]):
            previous = iteration(index, previous=previous)
            if previous == FAILED or index >= int(step["until"].split()[-1]):
                return previous
        return FAILED


def last(outputs):
    return outputs if outputs == FAILED else outputs[-1] if outputs else None
