"""Which order a write is about, for tools of several shapes that have no `key`."""

from dataclasses import replace

import pytest
from pydantic import BaseModel

from planfold import ToolError, tool
from planfold.testing import Call
from tests.engine.shop import agent, broken, call, order, plan

GOAL = "Refund orders 71 and 72 of customer c1"


class Request(BaseModel):
    order_id: str
    reason: str


def two_ids(customer_id: str, order_id: str, why: str): ...
def numbered(amount: int, order: int, cause: str): ...
def camel(note: str, orderId: str): ...
def nested(request: Request): ...


SHAPES = {
    two_ids: lambda id_, words: {"customer_id": "c1", "order_id": id_, "why": words},
    numbered: lambda id_, words: {"amount": 5, "order": int(id_), "cause": words},
    camel: lambda id_, words: {"note": words, "orderId": id_},
    nested: lambda id_, words: {"request": {"order_id": id_, "reason": words}},
}


@pytest.fixture(params=SHAPES, ids=lambda shape: shape.__name__)
def desk(request, shop):
    """Opens the shop with a `pay` of this shape, whose first call may be refused."""

    def open_(refuses, **script):
        async def run(args, _):
            shop.calls.append(("pay", args))
            if refuses and len(shop.called("pay")) == 1:
                raise ToolError("The card is declined.")

        shaped = tool(request.param, name="pay", writes=True)
        return shop.open(replace(shaped, run=run), repair=plan(), **script)

    open_.args = SHAPES[request.param]
    return open_


@pytest.mark.parametrize(("second", "status"), [("71", "completed"), ("72", "failed")])
def test_only_the_same_orders_write_makes_an_agents_failed_one_good(desk, second, status):
    turns = [Call("pay", desk.args("71", "late")), Call("pay", desk.args(second, "wet")), "Done."]

    run = desk(True, steps={"act": turns}).run(goal=GOAL, strategy="reactive", approve="none")

    assert run.status == status


@pytest.mark.parametrize(("second", "status"), [("71", "waiting"), ("72", "completed")])
def test_only_the_same_orders_write_in_other_words_asks(desk, second, status):
    shop = desk(False, replan=plan(call("q", "pay", desk.args(second, "delayed"))))

    run = shop.run(
        call("p", "pay", desk.args("71", "late")), broken("b"), goal=GOAL, approve="none"
    )

    assert run.status == status


def test_an_agent_adds_one_text_after_another_unasked(shop):
    @tool(writes=True)
    async def add_task(project_id: str, title: str) -> None: ...

    turns = [Call("add_task", {"project_id": "p", "title": t}) for t in ("Buy milk", "Call Ada")]
    shop.open(add_task, steps={"a": [*turns, "Done."]})

    assert shop.run(agent("a", "Add both", None), approve="none").status == "completed"


@pytest.mark.parametrize(("second", "status"), [("kestrel", "completed"), ("2", "partial")])
def test_a_write_with_a_bad_reference_is_made_good_only_from_what_it_pointed_into(
    shop, second, status
):
    def refund(id_, order_id):
        return call(id_, "refund", {"order_id": order_id, "amount": 5})

    shop.open(repair=plan(), replan=plan(refund("q", second)))

    run = shop.run(order("o"), refund("p", "${o.nope}"), goal=GOAL, approve="none")

    assert run.status == status
