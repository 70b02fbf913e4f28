"""Plan files: JSON, YAML, ReWOO lines and numbered lists, as people save them."""

from pathlib import Path

import pytest

from planfold import PlanError, PlanfoldError
from planfold.testing import Call

JSON = """{"steps": [
  {"id": "a", "tool": "get_order", "args": {"order_id": "1"}},
  {"id": "b", "tool": "echo", "args": {"value": "Café ${a.courier}"}}
]}
"""
YAML = """steps:
  - id: a
    tool: get_order
    args: {order_id: 1}
  - id: b
    tool: echo
    args:
      value: Café ${a.courier}
"""
REWOO = """Plan: Find the order. #E1 = get_order[1]
E2 = Echo["Café $E1.courier"]
"""
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "fenced": lambda text: f"```text\n{text}```\n".encode(),
    "commented": lambda text: f"# The order's courier\n\n{text}".encode(),
}


def saved(text):
    Path("plan.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "plan.txt"


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("text", [JSON, YAML, REWOO], ids=["json", "yaml", "rewoo"])
def test_a_plan_file_runs(shop, text, how):
    assert shop.run(plan=saved(SAVED[how](text))).answer == "Café kestrel"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "Line 1: the plan is empty"),
        (JSON.replace('"1"}},', '"1"}}'), "Line 3: not valid JSON"),
        (f"```json\n{JSON[:-3]}\n```", "Line 6: not valid JSON"),
        (JSON.replace('"}}\n', '"}, "args": {}}\n'), "Line 3: 'args' is given twice"),
        (JSON.replace('"1"', "NaN"), "Line 2: NaN is not a JSON value"),
        (YAML.replace("    tool: echo", "\ttool: echo"), "Line 6: .* not tabs"),
        (YAML.replace("order_id: 1", "order_id: ${x}"), "Line 4: .* Put quotes"),
        (YAML.replace("tool: echo", "id: c"), "Line 6: each key"),
        (REWOO + 'E3 = echo["open\n', "Line 3: expected a line such as"),
        (REWOO + "E3 = refund[1, 2, 3]\n", "Line 3: refund takes 2 arguments"),
        ("\nDo something nice.", "Line 2: this is not JSON, YAML"),
    ],
)
def test_a_malformed_file_gets_its_line(shop, text, message):
    with pytest.raises(PlanError, match=message):
        shop.run(plan=saved(text))


def test_a_missing_file_is_named(shop):
    with pytest.raises(PlanfoldError, match=r"nowhere\.json does not exist"):
        shop.run(plan="nowhere.json")


def test_yaml_leaves_text_that_only_looks_like_something_else(shop):
    text = "- {id: a, tool: echo, args: {value: [no, 007, 12:30, 2024-01-02, 1.5, true]}}"

    assert shop.run(plan=saved(text)).answer == ["no", "007", "12:30", "2024-01-02", 1.5, True]


def test_rewoo_arguments_go_by_position_or_name_and_llm_is_a_step(shop):
    text = "1. E1 = Calculate[6 * 7]\n2. E2 = echo[“1”]\n3. E3 = LLM[Spell #E1, not #1 or $E9]"
    text += "\n4. E4 = refund[#E2, amount=#E1]"

    run = shop.open(steps={"E3": "forty-two"}).run(plan=saved(text), approve="none")

    assert shop.called("refund") == [("1", 42)]
    assert "Spell 42, not #1 or $E9" in shop.prompt("step")
    assert run.status == "completed"


def test_a_numbered_list_runs_in_order_as_agent_and_llm_steps(shop):
    text = (
        "[Draft] My plan\n\n1. Look up order 1 with `get_order`, where id = orders[0]\n"
        "2)Find its courier,\n   wherever it is.\n# Last\n**3.** Summarise\xa0it for ${customer}.\n"
    )
    replies = {
        "s1": [Call("get_order", {"order_id": "1"}), "Kestrel has it."],
        "s2": [Call("track", {"courier": "kestrel"}), "In Lyon."],
        "s3": "Your order is in Lyon.",
    }

    run = shop.open(steps=replies).run(plan=saved(text))

    assert [step.kind for step in run.plan.steps] == ["agent", "agent", "llm"]
    assert run.plan.steps[0].tools == ["get_order"]
    assert run.plan.steps[1].goal == "Find its courier, wherever it is."
    assert all(said in shop.prompt("step") for said in ("In Lyon.", "it for ${customer}."))
    assert run.answer == "Your order is in Lyon."
