"""A small shop whose tools record their calls, and short ways to write plans and read runs."""

import asyncio

from planfold import Agent, ToolError, tool
from planfold.testing import ScriptedModel

ORDERS = {
    "1": {"id": "1", "courier": "kestrel", "total": 120},
    "2": {"id": "2", "courier": "heron", "total": 40},
}
GOAL = "Where is order 1?"
PASS = {"reason": "It is as expected.", "verdict": "continue"}


class Shop:
    def __init__(self):
        self.calls = []
        # By tool: exceptions that its next calls raise.
        self.faults = {}
        self.model = None
        self.events = []
        self._agent = None

    def open(self, *more_tools, settings=None, **script):
        """Start over with a model that follows `script`; its answer has a default."""
        self.close()
        self.model = ScriptedModel(**{"answer": "Done.", **script}) if script else None
        self._agent = Agent(self.model, [*self._tools(), *more_tools], **(settings or {}))
        return self

    def close(self):
        if self._agent:
            self._agent.close()

    @property
    def agent(self):
        return self._agent or self.open().agent

    def run(self, *steps, goal=None, **request):
        return self.agent.run(goal, **({"plan": list(steps)} if steps else {}), **request)

    def stream(self, *steps, goal=None, **request):
        """Keeps the run's events, and gives the last."""
        request |= {"plan": list(steps)} if steps else {}
        self.events = list(self.agent.stream(goal, **request))
        return self.events[-1]

    def decide(self, run, decision, value=None, step_id=None):
        [asked] = [r for r in run.waiting_for if step_id in (None, r.step_id)]
        return self.agent.resume(run.id, asked.request_id, decision, value)

    def seen(self, kind):
        return [event for event in self.events if event.type == kind]

    def called(self, name):
        return [args[0] if len(args) == 1 else tuple(args) for n, *args in self.calls if n == name]

    def purposes(self):
        return [call.purpose for call in self.model.calls]

    def prompt(self, purpose):
        return [call.prompt for call in self.model.calls if call.purpose == purpose][-1]

    def _note(self, name, *args):
        self.calls.append((name, *args))
        if faults := self.faults.get(name):
            raise faults.pop(0)

    def _tools(self):
        @tool
        async def get_order(order_id: str) -> dict:
            """Look up an order."""
            self._note("get_order", order_id)
            if order_id not in ORDERS:
                raise ToolError(f"There is no order {order_id}.")
            return ORDERS[order_id]

        @tool
        async def track(courier: str) -> str:
            """Say where a courier is."""
            self._note("track", courier)
            return f"{courier} is in Lyon"

        @tool
        async def echo(value):
            """Give a value back."""
            self._note("echo", value)
            return value

        @tool
        async def hang() -> None:
            """Never return."""
            self._note("hang")
            await asyncio.Event().wait()

        @tool(writes=True)
        async def refund(order_id: str, amount: float) -> str:
            """Refund an order."""
            self._note("refund", order_id, amount)
            return f"refunded {amount:g}"

        return [get_order, track, echo, hang, refund]


def call(id_, tool_name, args=None, **fields):
    return {"id": id_, "tool": tool_name, "args": args or {}, **fields}


def order(id_, order_id="1", **fields):
    return call(id_, "get_order", {"order_id": order_id}, **fields)


def broken(id_, **fields):
    return order(id_, "404", **fields)


def track(id_, courier, **fields):
    return call(id_, "track", {"courier": courier}, **fields)


def echo(id_, value, **fields):
    return call(id_, "echo", {"value": value}, **fields)


def refund(id_, amount=10, order_id="1", **fields):
    return call(id_, "refund", {"order_id": order_id, "amount": amount}, **fields)


def llm(id_, prompt, **fields):
    return {"id": id_, "kind": "llm", "prompt": prompt, **fields}


def agent(id_, goal, tools, **fields):
    return {"id": id_, "kind": "agent", "goal": goal, "tools": tools, **fields}


def subtask(id_, goal, **fields):
    return {"id": id_, "kind": "subtask", "goal": goal, **fields}


def ask(id_, question, **fields):
    return {"id": id_, "kind": "ask", "question": question, **fields}


def group(id_, kind, *steps, **fields):
    return {"id": id_, "kind": kind, "steps": list(steps), **fields}


def each(id_, over, *steps, **fields):
    return group(id_, "loop", *steps, over=over, **fields)


def condition(id_, test, then, otherwise=(), **fields):
    branches = {"then": list(then), "else": list(otherwise)}
    return {"id": id_, "kind": "condition", "if": test, **branches, **fields}


def plan(*steps):
    return {"steps": list(steps)}


def replan_because(reason):
    return {"reason": reason, "verdict": "replan"}


def statuses(run):
    return {path: step.status for path, step in run.steps.items()}


def ending(run):
    return run.status, run.stop_reason
