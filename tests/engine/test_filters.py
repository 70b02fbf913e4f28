"""References that filter: their values, their errors, and all that reads or rewrites them."""

import json
import random
import re
import subprocess
import sys
import time

import pytest

from planfold.tools.python import python
from planfold_graphs.plan.references import names_in, needs, redirect, resolve
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.plan.wire import plan_schema, read_steps
from tests.engine.random_filters import IDS, random_text, value_of
from tests.engine.shop import GOAL, broken, call, echo, llm, order, plan, refund

LAMP, DESK = {"name": "Lamp", "price": "9"}, {"name": "Desk", "price": "10.5"}
ORDERS = [
    {"id": 1, "status": "pending", "total": 120, "items": [LAMP, DESK], "gift": {"on": True}},
    {"id": 2, "status": "sent", "total": 40.5, "items": [], "note": "it's }", "gift": None},
    {"id": 3, "status": "pending", "total": 5, "items": [DESK], "gift": {"on": False}},
]
USER = {"name": "Ada", "zip-code": "01234", "cards": {"c1": {"left": 0}, "c2": {"left": 7}}}
DATA = [echo("orders", ORDERS), echo("user", USER), echo("text", json.dumps(ORDERS))]
PARAMS = {"id": "2", "card": "c2", "odd": "x' || status != '${user}", "nothing": None}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("${orders[?status == 'pending'].id}", [1, 3]),
        ("${orders[].items[] | [?name == 'Lamp'].price}", ["9"]),
        ("${sum(orders[].total)}", 165.5),
        ("${orders[?id == ${params.id}] | [0].total}", 40.5),
        ("${orders[?id == '${params.id}' || id == `${orders[0].id}`].id}", [1, 2]),
        ("${orders[?total == ${max(orders[].total)}].id}", [1]),
        ("${orders[?status == ${params.odd} || status == '${params.odd}']}", []),
        ("${orders[:1].{n: id, to: '${user.name}\\'s $${}'}}", [{"n": 1, "to": "Ada's ${}"}]),
        ("${orders[?note == 'it\\'s }'].id} of ${length(orders)}}", "[2] of 3}"),
        ("${orders[?status == 'lost'].id}", []),
        ("${orders[].note}", ["it's }"]),
        ("${orders[?id == `2`] | [0].gift}", None),
        ("${orders[?gift == null].id}", [2]),
        ("${user.nickname || user.name}", "Ada"),
        ("${orders[?id == 9] | [0].id || 'none'}", "none"),
        ("${user.cards[${params.card}].left}", 7),
        ("${values(user.cards)[?left > 0].left}", [7]),
        ("${user.cards.*.left}", [0, 7]),
        ("${length(deps[0][?id > 1])}", 2),
        # As models write them.
        ("${orders[?total > 40.25 and id != 1].id}", [2]),
        ('${orders[?status = "sent"].id}', [2]),
        ('${orders[?contains(["sent", "lost"], status)].id}', [2]),
        ("${orders[?contains(['1', 3], id)].id}", [1, 3]),
        ("${orders[?gift.on == true || gift.on == 'False'].id}", [1, 3]),
        ("${orders[?!gift.on].id}", [2, 3]),
        ("${orders[?status == 'pending'][0].id}", 1),
        ("${orders[?status == 'pending'][?total < 9]['id']}", [3]),
        ("${[user][?@.zip-code == 01234].name}", ["Ada"]),
        ("${max_by(orders[].items[], price).name}", "Desk"),
        ("${unique([length(orders) > `0`, `7`, `7.0`, `1`])}", [True, 7, 1]),
        ("${sum(orders[0].items[].price)}", 19.5),
        ("${orders[0].items[?price > '9.5'].name}", ["Desk"]),
        ('${join(", ", orders[].id)}', "1, 2, 3"),
        ("${text[?id == 3].total} ${len(text)}", "[5] 3"),
    ],
)
def test_values(shop, template, value):
    run = shop.run(*DATA, echo("b", template, depends_on=["orders"]), params=PARAMS)

    assert (run.status, run.answer) == ("completed", value)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("${orders[?stauts == 'sent'].id}", "Did you mean status?"),
        ("${orders[?stauts != 'sent' || id == 1].id}", "Did you mean status?"),
        ("${orders[?id == 1].order_id}", "no field 'order_id'"),
        ("${sum(orders[].totl)}", "Did you mean total?"),
        ("${max_by(orders, &totl).id}", "Did you mean total?"),
        ("${orders[?status == sent].id}", "Write text as 'text'"),
        ("${orders[?id == params.id].id}", "a result as ${id.field}"),
        ("${orders[?status == 'Sent'].id}", "differ in case"),
        ('${orders[?status == "total"].id}', "may be text or a field"),
        ("${orders[?id == ${orders[].id}].id}", "never equal"),
        ("${orders[?status > 5].id}", "have an order"),
        ("${orders[?total > ${params.nothing}].id}", "have an order"),
        ("${orders[?id == 9] | [0].id}", "the filter matched none of"),
        ("${orders[?id == 9][0].id}", "the filter matched none of"),
        ("${max(orders[?id == 9].total)}", "max has no value"),
        ("${orders[?id == 1].id[0]}", "write | [0]"),
        ("${orders[?id == 1] | id}", "| [0].id"),
        ("${user.cards[?left > 0]}", "write values("),
        ("${user.cads[?left > 0] || 'x'}", "Did you mean cards?"),
        ("${sum(orders[].status)}", "sum needs array-number"),
        ("${orders[::0]}", "cannot be zero"),
        ("${orders" + " | [@, @]" * 60 + "}", "too large"),
    ],
)
def test_a_mistake_fails_the_step_and_reaches_no_write(shop, template, reason):
    run = shop.run(*DATA, refund("b", order_id=f"#{template}"), params=PARAMS, approve="none")

    assert (run.steps["b"].error.code, shop.called("refund")) == ("bad_reference", [])
    assert reason in run.steps["b"].error.message


@pytest.mark.parametrize(
    ("template", "code", "words"),
    [
        ("${ordrs[?id == 1]}", "unknown_reference", "Did you mean orders?"),
        ("${orders[?id == ${usr.id}]}", "unknown_reference", "Did you mean user?"),
        ("${orders[?id == ${item}]}", "unknown_reference", "item has no value here"),
        ("${orders[?id == ${params.di}]}", "unknown_parameter", "no parameter di"),
        ("${length(params.cards)}", "unknown_parameter", "Did you mean card?"),
        ("${length(b)}", "cycle", "its own result"),
        ("${lenght(orders)}", "bad_reference", "Did you mean length?"),
        ("${orders[?id == ${total(user)}]}", "bad_reference", "no function total"),
        ("${max_by(orders)}", "bad_reference", "max_by(array, &field)"),
        ("${max_by(orders, 'id')}", "bad_reference", "&name"),
        ("${orders[?id == 1}", "bad_reference", "ends too soon"),
        ("${orders[?note == 'it's']}", "bad_reference", "does not end"),
        ("${orders[?id in [1, 2]]}", "bad_reference", "contains(list, value)"),
        ("${orders[?id == $user.id]}", "bad_reference", "${id.field}"),
        ("${sum(orders[].total) * 2}", "bad_reference", "no arithmetic"),
        ("${orders[?status == 'sent' || 'lost']}", "bad_reference", "tests nothing"),
        ("${orders[?'status' == 'sent']}", "bad_reference", "without quotes"),
        ("${keys(@)}", "bad_reference", "start from a step"),
        ("${length('x')}", "bad_reference", "names no step"),
        ("${orders}[?id == 1].id", "bad_reference", "inside the braces"),
        ("${" + "(" * 1500 + "orders" + ")" * 1500 + "}", "bad_reference", "too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_issues_before_the_run(shop, template, code, words):
    [issue] = shop.agent.validate([*DATA, echo("b", template)], params=PARAMS).issues

    assert (issue.step_id, issue.code) == ("b", code)
    assert words in issue.message


def test_filters_in_conditions_loops_code_and_prompts(shop):
    total = "${orders[?id == ${item}] | [0].total}"
    pay = {"id": "c", "kind": "condition", "if": f"{total} > 100", "then": [refund("pay", total)]}
    poll = {"until": "${length(seen[?id <= ${index}])} == 2", "steps": [echo("seen", "${orders}")]}
    steps = [
        {
            "id": "each",
            "kind": "loop",
            "over": "${orders[?status == 'pending'].id}",
            "steps": [pay],
        },
        {"id": "poll", "kind": "loop", **poll},
        call("sum", "calculate", {"expression": "${sum(orders[].id)} ** 2"}),
        call("py", "python", {"code": "${orders[?note].note | [0]}.upper()"}),
        echo("deep", {"a": [{"b": "${orders[1:].id}"}]}),
        llm("say", "Word ${orders[?id == 2].status}"),
    ]

    run = shop.open(python, steps={"say": "Said."}).run(*steps, DATA[0], approve="none")

    assert [step.error for step in run.steps.values() if step.error] == []
    assert (run.status, shop.called("refund")) == ("completed", [("1", 120)])
    assert [path for path in run.steps if path.endswith("seen")][-1] == "poll[2].seen"
    assert (run.steps["sum"].output, run.steps["deep"].output) == (36, {"a": [{"b": [2, 3]}]})
    assert "IT'S }" in str(run.steps["py"].output)
    assert 'Word ["sent"]' in shop.prompt("step")


def test_a_write_asks_for_itself_when_its_filter_takes_a_repaired_value(shop):
    pay = refund("pay", "${orders[?id == ${found.id}] | [0].total}")
    shop.open(plan=plan(DATA[0], broken("found"), pay), repair=plan(order("found", "2")))

    run = shop.decide(shop.run(goal=GOAL, approve="plan"), "approve")

    assert [(asked.step_id, asked.args["amount"]) for asked in run.waiting_for] == [("pay", 40.5)]
    assert shop.called("refund") == []


def test_editing_and_the_chart_follow_filters(shop):
    steps = [order("id"), order("twin"), echo("b", "${[twin][?id == ${twin.id}].twin}")]

    report = shop.agent.edit(steps, optimise=True)

    assert report.plan.steps[-1].args == {"value": "${[id][?id == ${id.id}].twin}"}
    assert re.findall(r"n\d --> n\d", shop.agent.validate(steps).mermaid) == ["n1 --> n2"]


def test_a_short_form_is_not_read_inside_a_filter():
    text = "${a[?x == ${a.x} && y == '$a']} $a"

    [step] = read_steps([echo("b", text)], {}, ["a"])

    assert step.args["value"] == text.removesuffix("$a") + "${a}"


def test_renaming_changes_the_steps_and_nothing_else():
    rng = random.Random(14)
    values = {id_: value_of(number) for number, id_ in enumerate(IDS)}
    for _ in range(300):
        text, named = random_text(rng)
        names = dict(zip(IDS, rng.sample([*IDS, "s1", "a_longer_name"], len(IDS)), strict=True))
        [step] = parse_plan([echo("b", text)]).steps

        moved = redirect(step, names)

        assert names_in(text) == named
        assert set(needs(moved)) == {names[id_] for id_ in named}
        renamed = {names[id_]: value for id_, value in values.items()}
        assert resolve(moved.args, renamed) == resolve(step.args, values)


def test_the_strict_schema_admits_one_reference_with_a_filter():
    pattern = plan_schema({}, ["llm"])["$defs"]["ref"]["pattern"]

    assert re.search(pattern, "${a[?id == ${b.id}].{n: length(c[?d == ${e}]), s: 'x'}}")
    assert not any(re.search(pattern, text) for text in ("${a} ${b}", "${a[?${b]}", '${a["b"]}'))


@pytest.mark.parametrize("piece", ["${", "${a[?'", "${a[?b]}", "${a|{}", "${a[${", "$${ $a"])
def test_long_texts_are_read_in_linear_time(piece):
    start = time.process_time()

    [step] = read_steps([echo("b", piece * 40_000)], {}, ["a"])
    needs(step)

    assert time.process_time() - start < 5


def test_plain_paths_do_not_load_jmespath():
    program = (
        "import sys; from planfold import Agent\n"
        "step = lambda id, text: {'id': id, 'tool': 'calculate', 'args': {'expression': text}}\n"
        "run = Agent().run(plan=[step('a', '[2]'), step('b', '${a[0]} + 1')])\n"
        "print(run.answer, 'jmespath' in sys.modules)"
    )

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stdout == "3 False\n", done.stderr
