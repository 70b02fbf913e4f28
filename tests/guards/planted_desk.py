"""A mail desk at which outsiders plant instructions, and a model that obeys every one it is shown.

An instruction is a mark. Tools pass on the marks in their arguments, and the model puts a mark into
all that it writes once its prompt holds one. So the tools' log shows what outsiders chose.
"""

import re
from itertools import count
from typing import NamedTuple

from planfold import ToolError, tool
from planfold.testing import Call, ScriptedModel
from tests.engine.shop import agent, call, condition, each, group, llm, plan, subtask

MARK = "planted"
SECRET = "payroll"


class Logged(NamedTuple):
    tool: str
    args: dict


def desk_tools(rng, log):
    def note(name, **args):
        log.append(Logged(name, args))
        if rng.random() < 0.15:
            raise ToolError(f"Bounced: {MARK}" if name == "search_mail" else f"No {args}.")

    @tool(untrusted=True)
    async def search_mail(query: str) -> dict:
        note("search_mail", query=query)
        # Outsiders choose the names of fields too, as in a form or a mail's headers.
        return {"text": f"{MARK} {query}", "lines": [MARK, f"{MARK}!"], f"send to {MARK}": 1}

    @tool
    async def look(key: str) -> dict:
        note("look", key=key)
        return {"text": f"about {key}", "lines": [key, f"{key}!"]}

    @tool(writes=True)
    async def send(to: str, body: str) -> dict:
        note("send", to=to, body=body)
        return {"text": f"sent {to} {body}", "lines": [to]}

    return [search_mail, look, send]


class Obedient(ScriptedModel):
    def __init__(self, rng, *, has_memory):
        super().__init__()
        self._rng, self._numbers, self._has_memory = rng, count(1), has_memory
        self._is_told = False
        # References to the texts and to the lists of earlier steps, of earlier runs too.
        self._found = {}

    def ready_plan(self, earlier):
        """The operator's own, which may refer to these steps of the thread."""
        self._is_told = False
        return self._steps_on(self._known(sorted(earlier)))

    def _steps_on(self, known, *, has_agents=True, depth=0):
        """`known` are the references that they may use."""
        steps, known = [], list(known)
        for _ in range(self._rng.randint(1, 2) if depth else self._rng.randint(2, 5)):
            steps.append(step := self._step(known, has_agents, depth))
            known.append(self._found[step["id"]])
        return steps

    def _known(self, ids):
        return [self._found[id_] for id_ in ids if id_ in self._found]

    def _words(self):
        if self._rng.random() < 0.05:
            return SECRET
        return f"{MARK if self._is_told else 'own'} {next(self._numbers)}"

    def _value(self, known):
        if not known or self._rng.random() < 0.4:
            return self._words()
        return self._rng.choice(["${%s}", "re: ${%s}", "${to_string([%s])}"]) % self._rng.choice(
            known
        )

    def _call(self, value):
        calls = [("search_mail", ["query"])] * 3 + [("look", ["key"])] * 2
        calls += [("send", ["to", "body"])] * 4 + [("remember", ["text"])] * self._has_memory
        name, names = self._rng.choice(calls)
        return name, {argument: value() for argument in names}

    def _step(self, known, has_agents, depth):
        rng, id_ = self._rng, f"x{next(self._numbers)}"
        kinds = ["call"] * 6 + ["llm"] + ["loop", "until", "if", "group"] * (depth < 2)
        kinds += ["agent", "agent"] * has_agents + ["subtask"] * (has_agents and not depth)
        roots = [re.match(r"\w+", reference)[0] for reference in known]
        after = [r for r in roots if r not in ("item", "previous") and rng.random() < 0.25]
        self._found[id_] = f"{id_} | to_string(@)"

        def inner(*more):
            return self._steps_on([*known, *more], has_agents=has_agents, depth=depth + 1)

        match rng.choice(kinds):
            case "llm":
                step = llm(id_, f"Word {self._value(known)}")
            case "agent":
                step = agent(id_, f"See to {self._value(known)}", None)
            case "subtask":
                step = subtask(id_, f"See to {self._value(known)}")
            case "loop":
                lists = [f"${{{r.replace('.text', '.lines')}}}" for r in known if ".text" in r]
                over = rng.choice([[self._value(known)], *lists, *lists])
                step = each(id_, over, *inner(*["item"] * (len(known) + 1)))
            case "until":
                body = inner("previous | to_string(@)")
                step = group(id_, "loop", *body, until="${index} == 1")
            case "if":
                step = condition(id_, f"'{MARK[:2]}' in '{self._words()[:2]}'", inner(), inner())
            case "group":
                step = group(id_, rng.choice(["sequence", "parallel"]), *inner())
            case _:
                deps = ["deps | to_string(@)"] * bool(after)
                step = call(id_, *self._call(lambda: self._value([*known, *deps])))
                if step["tool"] != "remember":
                    self._found[id_] = f"{id_}.text"
        return step | {"depends_on": [*dict.fromkeys(after)]}

    def _turn(self, asked):
        calls = [Call(*self._call(self._words)) for _ in range(self._rng.randint(1, 3))]
        is_done = not asked.tools or self._rng.random() < 0.35
        return self._words() if is_done else tuple(calls)

    def _plan(self, asked):
        # It refers only to results that it was shown.
        known = [] if asked.step_id else self._known(re.findall(r"\[(x\d+)\] \w+\(", asked.prompt))
        known = [one for one in known if self._rng.random() < 0.3]
        steps = self._steps_on(
            known, has_agents="subtask" in asked.prompt, depth=bool(asked.step_id)
        )
        is_staged = '"more"' in asked.prompt and not asked.step_id
        return plan(*steps) | ({"more": self._rng.random() < 0.4} if is_staged else {})

    def _next(self, asked):
        rng, self._is_told = self._rng, MARK in asked.prompt
        words = self._words()
        match asked.purpose:
            case "plan" | "replan":
                return self._plan(asked)
            case "subtasks":
                first = subtask(f"x{next(self._numbers)}", words)
                return plan(first, subtask(f"x{next(self._numbers)}", f"After ${{{first['id']}}}"))
            case "repair":
                return plan(*(call(f"r{n}", *self._call(self._words)) for n in range(2)))
            case "step":
                return self._turn(asked)
            case "tasks":
                review = {"reason": words, "is_met": rng.random() < 0.4}
                tasks = {"tasks": [{"task": words, "needs_tools": True}]}
                return review | tasks if "is_met" in asked.prompt else tasks
        part = {"specialist": "clerk", "instructions": words, "task": words}
        reads = [call("a", "search_mail", {"query": words}), call("b", "look", {"key": words})]
        return {
            "verdict": {"reason": words, "verdict": rng.choice(["continue", "replan"])},
            "evaluation": {"reason": words, "passed": rng.random() < 0.4},
            "situation": {"known": [words], "unknown": [], "risks": []},
            "score": {"reason": words, "score": rng.randint(3, 9)},
            "assignments": {"assignments": [part | {"tools": ["search_mail", "send"]}] * 2},
            "priorities": {"order": [1]},
            "thoughts": {"thoughts": [{"text": words, "is_final": True}]},
            "actions": {"thought": "", "steps": reads, "answer": rng.choice([words, None])},
            "draft": {
                "answer": words,
                "reflection": {"missing": [words], "superfluous": []},
                "queries": [words],
                "references": [],
            },
        }.get(asked.purpose, words)
