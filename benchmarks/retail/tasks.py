"""A retail task as one request, with the reads that lead to its gold writes."""

import json
from dataclasses import replace
from itertools import chain

from benchmarks.race.game import Answer, Link, Step, Task
from benchmarks.race.track import evenly
from benchmarks.retail.shop import Order, User, in_cents
from benchmarks.retail.tools import data, rows, writing_tools


def tasks(count):
    db, writing = json.loads(data("db.json")), writing_tools()
    return [_task(row, db, writing) for row in evenly(rows("tasks.jsonl"), count)]


def conversations(count):
    return [*map(_in_four_turns, tasks(count), evenly(rows("tasks.jsonl"), count))]


def _in_four_turns(task, row):
    """The request, who the customer is, a yes to the details, and thanks."""
    reads = [step for step in task.steps if not step.decided_by]
    details = "; ".join(f"{s.tool} {list(s.calls[0].values())}" for s in task.steps[len(reads) :])
    seen = tuple(step.id for step in reads)
    offer = Answer(
        f"Please confirm: {details or 'nothing needs changing'}", seen[-1:], decided_by=seen
    )
    who = " ".join(filter(None, (row["known_info"], row["unknown_info"])))

    def is_right(outcome):
        *_, done, _ = outcome["answer"].split("\n")
        lookups = [json.dumps(call) for call in outcome["calls"]]
        is_each_once = len(lookups) == len(set(lookups))
        return is_each_once and task.is_right({**outcome, "answer": done})

    later = (
        replace(task, question=who, steps=reads, answer=offer),
        replace(task, question="Yes, that is right."),
        replace(task, question="Thank you, goodbye.", answer=Answer("You are welcome")),
    )
    asking = Answer("Please give me your email address, or your name and zip code")
    return Task(row["reason_for_call"], [], asking, is_right, later=later)


def _task(row, db, writing):
    parts = (row[name] for name in ("reason_for_call", "known_info", "unknown_info"))
    question = " ".join(filter(None, parts))
    # An always-right model makes no call that fails.
    actions = [action for action in row["actions"] if "error" not in action]
    gold = [action for action in actions if action["tool"] in writing]
    reads = _reads(question, actions, gold, db)
    seen = tuple(step.id for step in reads)
    writes = []
    for number, action in enumerate(gold, 1):
        order = action["args"].get("order_id")
        follows = tuple(step.id for step in writes if step.calls[0].get("order_id") == order)
        rules = {"decided_by": seen, "follows": follows, "own": ("summary",)}
        writes.append(Step(f"w{number}", action["tool"], [action["args"]], **rules))
    done = ", ".join(step.tool.replace("_", " ") for step in writes)
    text = f"These are done: {done}" if writes else "I have changed nothing"
    answer = Answer(text, tuple(step.id for step in writes), decided_by=seen)

    def is_right(outcome):
        is_stored = in_cents(outcome["changes"]) == in_cents(row["changes"])
        return is_stored and outcome["answer"].startswith(text)

    return Task(question, [*reads, *writes], answer, is_right)


def _reads(question, actions, writes, db):
    user = _user(question, actions, db)
    if user["email"] in question:
        find = Step("s1", "find_user_id_by_email", [{"email": user["email"]}])
    else:
        identity = {**user["name"], "zip": user["address"]["zip"]}
        find = Step("s1", "find_user_id_by_name_zip", [identity])
    found = {"user_id": ("s1", Link("s1", "s1"))}
    profile = Step("s2", "get_user_details", [{"user_id": user["user_id"]}], sources=found)

    # Unless the request names the orders to change, only reading them all can find them.
    orders = list(dict.fromkeys(_given(writes, "order_id")))
    sources = {}
    if not orders or not all(order in question for order in orders):
        link = Link("s2.orders", "s2['orders']", tuple(User.__annotations__), ("orders",))
        orders, sources = user["orders"], {"order_id": ("s2", link)}
    calls = [{"order_id": order} for order in orders]
    steps = [find, profile, Step("s3", "get_order_details", calls, True, sources)]
    items = [item for order in orders for item in db["orders"][order]["items"]]
    return steps + _product_reads(question, actions, items, db)


def _product_reads(question, actions, items, db):
    new = set().union(*_given(actions, "new_item_ids"))
    wanted = {key for key, product in db["products"].items() if new & product["variants"].keys()}
    wanted = sorted(wanted.union(_given(actions, "product_id")))
    if not wanted:
        return []
    names = [db["products"][key]["name"] for key in wanted]
    steps, source = [], ("s3", None)
    if not {item["product_id"] for item in items}.issuperset(wanted):
        steps, source = [Step("s4", "list_all_product_types", [{}])], ("s4", None)
    elif all(name.lower() in question.lower() for name in names):
        test = " || ".join(f"name == '{name}'" for name in names)
        path = f"unique(s3[].items[] | [?{test}].product_id)"
        code = f"{{i['product_id'] for o in s3 for i in o['items'] if i['name'] in {names}}}"
        words = ("items", "name", "product_id", *names)
        source = "s3", Link(path, code, tuple(Order.__annotations__), words)
    calls = [{"product_id": key} for key in wanted]
    return [*steps, Step("s5", "get_product_details", calls, True, {"product_id": source})]


def _user(question, actions, db):
    owners = [db["orders"][order]["user_id"] for order in _given(actions, "order_id")]
    named = (
        key
        for key, user in db["users"].items()
        if user["email"] in question
        or all(part in question for part in (*user["name"].values(), user["address"]["zip"]))
    )
    return db["users"][next(chain(_given(actions, "user_id"), owners, named))]


def _given(actions, argument):
    return [action["args"][argument] for action in actions if argument in action["args"]]
