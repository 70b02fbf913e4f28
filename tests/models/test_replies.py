"""Finding the real plan in a reply, and never half of one."""

import json

import pytest

from planfold_graphs.llm.replies import UnusableReply, json_object

PLAN = {
    "steps": [
        {"id": "s1", "tool": "find", "args": {"text": 'a } ] " ``` b', "steps": []}},
        {"id": "s2", "kind": "sequence", "steps": [{"id": "s3", "tool": "now", "args": {}}]},
    ]
}
REAL, DECOY = json.dumps(PLAN), '{"steps": [{"id": "s1", "tool": "decoy", "args": {}}]}'


@pytest.mark.parametrize(
    "form",
    [
        "REAL",
        "\ufeff REAL\n",
        "```json\nREAL\n```",
        "Here is the plan [1], with {braces} and ${s1}:\n\nREAL\n\nAsk me [anything",
        "REAL\nSee [1] and {}.",
        "From [https://shop.example] and {url: https://shop.example}:\nREAL",
        '{"plan": REAL}',
        '{"name": "plan", "arguments": REAL}',
        '{"response": {"plan": REAL}}',
        "[REAL]",
        "<tool_call>REAL</tool_call>",
        "<think>Perhaps DECOY. No.</think>\nREAL",
        "Perhaps DECOY. No.</think>```json\nREAL\n```",
        '<thinking>Perhaps {"steps": [{"id": "</thinking>REAL',
        "[THINK]Perhaps DECOY[/THINK]REAL",
        "A first idea was DECOY, but this is better: REAL",
    ],
)
def test_the_real_plan_is_found(form):
    assert json_object(form.replace("REAL", REAL).replace("DECOY", DECOY), "steps") == PLAN


LOOSE = {
    "trailing commas": "\ufeff" + REAL.replace("}}", "},\n}").removesuffix("]}") + ",],}",
    "comments": REAL.replace("{", "{ // the next\n", 2).replace('"kind"', '/* ] */ "kind"'),
    "Python": repr(PLAN),
    "bare keys": REAL.replace('"steps"', "steps").replace('"id"', "id"),
    "no-break spaces": REAL.replace('": ', '":\xa0'),
}


@pytest.mark.parametrize("spelling", LOOSE)
def test_a_loose_spelling_is_read_but_no_beginning_of_it(spelling):
    text = LOOSE[spelling]
    assert json_object(text, "steps") == json_object(f"So:\n```\n{text}\n```", "steps") == PLAN
    for end in range(2, len(text)):
        with pytest.raises(UnusableReply):
            json_object(text[:end], "steps")


def test_mending_leaves_texts_as_they_are():
    said = """{'steps': ["a,]", 'it\\'s "//x"', "True", None,],}"""
    assert json_object(said, "steps") == {"steps": ["a,]", 'it\'s "//x"', "True", None]}


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<think>Hm.</think>{}"])
def test_a_plan_may_speak_of_thinking_tags(form):
    plan = {"steps": [{"id": "s1", "tool": "find", "args": {"text": "</think>"}}]}
    assert json_object(form.format(json.dumps(plan)), "steps") == plan


@pytest.mark.parametrize(
    "text",
    [
        "I would look up the order first.",
        f"<think>Perhaps {DECOY}",
        f"<think>Perhaps {DECOY}</think>I cannot plan this.",
        f"Perhaps {DECOY}</think>",
        f"[THINK]Perhaps {DECOY}[/THINK]",
        '[{"id": "s1", "tool": "find", "args": {"steps": []}}, {"id": "s2", "steps": []}]',
        f"An example is {DECOY}. Mine: {REAL[:-2]}",
        '{"steps": [oops, {"id": "s2", "kind": "sequence", "steps": []}]}',
        REAL.replace("}}, ", "}} "),
        "[" * 100_000,
        "{'steps': [oops, {'id': 's2', 'steps': []}]}",
        '{"steps": [,]}',
    ],
    ids=lambda text: text[:24],
)
def test_what_holds_no_whole_plan_is_refused(text):
    with pytest.raises(UnusableReply):
        json_object(text, "steps")


@pytest.mark.parametrize("opening", ["", "```json\n", f"An example is {DECOY}. Mine: "])
def test_no_beginning_of_a_plan_is_taken_for_a_plan(opening):
    for end in range(2, len(REAL)):
        with pytest.raises(UnusableReply):
            json_object(opening + REAL[:end], "steps")
