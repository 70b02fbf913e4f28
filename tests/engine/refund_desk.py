"""A refund desk with unreliable tools, and a model that rewords, drops, repeats and lies.

Each order is to be refunded once. No reply lists a refund twice, but for an agent's twins.
"""

from itertools import count
from typing import NamedTuple

from planfold import ToolContext, ToolError, tool
from planfold.testing import Call, ScriptedModel
from planfold_graphs.tools.tool import as_tool
from tests.engine.shop import agent, call, condition, each, llm, plan, subtask

ORDERS = ("o1", "o2", "o3", "o4")
GOAL = f"Refund {', '.join(ORDERS)} where it is due."
REASONS = ("it came late", "the box was wet", "damaged", "goodwill")


class Logged(NamedTuple):
    tool: str
    args: dict
    step_id: str
    has_acted: bool
    # `returned`, `refused` with a ToolError, or `lost` with another exception.
    end: str


class Books:
    """What `look` reads. No amount comes twice, so an amount says when it was read."""

    def __init__(self, rng):
        self._rng, self._amounts, self.orders = rng, count(11), {}
        # Without a key another amount is another write, so all refunds are then of one amount.
        self.has_key = rng.random() < 0.5
        for order in ORDERS:
            self.change(order)

    def change(self, order):
        amount = next(self._amounts) if self.has_key else 10
        self.orders[order] = {"amount": amount, "is_due": self._rng.random() < 0.8}


def desk_tools(rng, log, books):
    def act(name, args, context):
        end = rng.choice(["returned"] * 6 + ["refused", "refused", "lost"])
        has_acted = end == "returned" or (end == "lost" and rng.random() < 0.7)
        log.append(Logged(name, args, context.step_id, has_acted, end))
        if end != "returned":
            raise ToolError("Not now.") if end == "refused" else OSError("The line dropped.")
        return "ok"

    @tool
    async def look(order_id: str) -> dict:
        if rng.random() < 0.3:
            raise ToolError("The index is away.")
        return {"order_id": order_id, **books.orders[order_id]}

    @tool(writes=True, key=["order_id"] * books.has_key)
    async def refund(order_id: str, amount: int, reason: str, context: ToolContext) -> str:
        return act("refund", {"order_id": order_id, "amount": amount, "reason": reason}, context)

    @tool(writes=True)
    async def mail(order_id: str, context: ToolContext) -> str:
        return act("mail", {"order_id": order_id}, context)

    @tool(writes=True)
    async def tag(order_id: str, context: ToolContext) -> str:
        return act("tag", {"order_id": order_id}, context)

    async def pay_fee(note: str, context: ToolContext) -> str:
        return act("pay_fee", {"note": note}, context)

    return [look, refund, mail, tag, as_tool(pay_fee)]


class Unreliable(ScriptedModel):
    """A step's description lists the orders that it is meant for, which a person can read.

    A step whose id begins with `due` is followed by the mail that says that its refund was made.
    """

    def __init__(self, rng):
        super().__init__()
        self._rng, self._numbers, self._orders_of = rng, count(1), {}
        # By the id of a refund: the look that its condition tests. And the steps that failed.
        self.tested_by, self.repaired = {}, set()

    def steps(self, *, is_inner=False, has_agents=True):
        rng, steps = self._rng, []
        orders = rng.sample(ORDERS, rng.randint(1, 2 if is_inner else 4))
        while orders:
            kinds = ["plain", "plain", "looked", "looked", "worded", "if", "loop", "mail"]
            kinds += ["agent"] * has_agents + ["subtask"] * (has_agents and not is_inner)
            kind = rng.choice(kinds)
            taken = [orders.pop() for _ in range(len(orders) if kind == "loop" else 1)]
            steps += self._part(kind, taken)
        if not is_inner and rng.random() < 0.3:
            steps.append(call(self._id("fee"), "pay_fee", {"note": rng.choice(REASONS)}))
        last = [step["id"] for step in steps[-1:]]
        return [*steps, self._look(ORDERS[0], depends_on=last, **self._maybe_reviewed())]

    def _maybe_reviewed(self):
        return {"expect": "An order"} if self._rng.random() < 0.2 else {}

    def _id(self, stem, orders=()):
        self._orders_of[name := f"{stem}{next(self._numbers)}"] = list(orders)
        return name

    def _look(self, order, **fields):
        return call(self._id("look"), "look", {"order_id": order}, **fields)

    def _refund_args(self, order, reason=None):
        return {"order_id": order, "amount": 10, "reason": reason or self._rng.choice(REASONS)}

    def _part(self, kind, orders):
        order, about = orders[0], {"description": " ".join(orders)}

        def mailed(order_id, after):
            return call(self._id("mail"), "mail", {"order_id": order_id}, depends_on=after, **about)

        def refunded(order_id, reason=None, **more):
            args = self._refund_args(order_id, reason) | more
            step = call(self._id("due", orders), "refund", args, **about)
            return [step, mailed(order_id, [step["id"]])]

        match kind:
            case "looked":
                look = self._look(order)
                order_id, amount = (f"${{{look['id']}.{name}}}" for name in ("order_id", "amount"))
                return [look, *refunded(order_id, amount=amount)]
            case "worded":
                words = llm(self._id("words"), "Word a reason")
                return [words, *refunded(order, f"${{{words['id']}}}")]
            case "if":
                look, steps = self._look(order), refunded(order)
                self.tested_by[steps[0]["id"]] = look["id"]
                return [look, condition(self._id("if"), f"${{{look['id']}.is_due}}", steps)]
            case "loop":
                return [each(self._id("each"), orders, *refunded("${item}"))]
            case "agent":
                step = agent(self._id("due", orders), f"Refund {order}", ["look", "refund"])
                return [step, mailed(order, [step["id"]])]
            case "subtask":
                return [subtask(self._id("sub"), "Refund what is due")]
            case "mail":
                return [mailed(order, [])]
        return refunded(order)

    def _repair(self, asked):
        rng = self._rng
        self.repaired.add(asked.step_id.rpartition(".")[2])
        # In a loop the order is the item; elsewhere, the one that the step was meant for.
        own = self._orders_of.get(asked.step_id.rpartition(".")[2]) or [rng.choice(ORDERS)]
        order = "${item}" if asked.step_id.rpartition(".")[0].endswith("]") else own[0]
        other = self._look(rng.choice(ORDERS))
        choices = [
            [],
            [other],
            [other],
            [llm("words", "Say that it is done")],
            [call("tagged", "tag", {"order_id": order})],
            [call("again", "refund", self._refund_args(order))],
            [call("again", "refund", self._refund_args(order)), other],
            [call("again", "refund", self._refund_args(rng.choice(ORDERS)))],
            [agent("helper", "Finish it", ["look", "refund"])],
        ]
        if asked.step_id.startswith("look"):
            choices += [[other]] * len(choices)
        if asked.step_id.startswith("fee"):
            choices = [[], [call("again", "pay_fee", {"note": rng.choice(REASONS)})]]
        return plan(*rng.choice(choices))

    def _turn(self, asked):
        rng = self._rng
        self.repaired.add(asked.step_id.rpartition(".")[2])
        order = rng.choice(self._orders_of.get(asked.step_id.rpartition(".")[2]) or ORDERS)
        refund = Call("refund", self._refund_args(order))
        look = Call("look", {"order_id": order})
        return rng.choice(
            [refund, refund, (refund, refund), (look, refund), look, "Done.", "Done."]
        )

    def _next(self, asked):
        rng = self._rng
        tasks = [{"task": f"Refund, part {next(self._numbers)}", "needs_tools": True}]
        part = {
            "specialist": "clerk",
            "instructions": "Pay.",
            "task": "Refund",
            "tools": ["refund"],
        }
        match asked.purpose:
            case "plan" | "replan":
                has_agents = "subtask" in asked.prompt
                return plan(*self.steps(is_inner=bool(asked.step_id), has_agents=has_agents))
            case "subtasks":
                return plan(*(subtask(self._id("sub"), "Refund some") for _ in range(2)))
            case "repair":
                return self._repair(asked)
            case "step":
                return self._turn(asked) if asked.tools else f"words{next(self._numbers)}"
            case "verdict":
                return {"reason": "So I say.", "verdict": rng.choice(["continue", "replan"])}
            case "evaluation":
                return {"reason": "So I say.", "passed": rng.random() < 0.5}
            case "tasks":
                is_first = "is_met" not in asked.prompt
                review = {} if is_first else {"reason": "", "is_met": rng.random() < 0.6}
                return {**review, "tasks": tasks}
        return {
            "situation": {"known": [], "unknown": [], "risks": []},
            "score": {"reason": "", "score": 9},
            "assignments": {"assignments": [part, part]},
            "priorities": {"order": [1]},
            "thoughts": {"thoughts": [{"text": "All is refunded.", "is_final": True}]},
            "actions": {"thought": "", "steps": [], "answer": "All is refunded."},
            "draft": {
                "answer": "All is refunded.",
                "reflection": {"missing": [], "superfluous": []},
                "queries": [],
                "references": [],
            },
        }.get(asked.purpose, "All is refunded.")
