"""What a tool guessed or left out goes with its result, to the caller and to the models."""

import pytest

from planfold import Agent, ToolContext, tool
from planfold.config.settings import load_settings
from planfold.testing import Call, ScriptedModel
from planfold_graphs.errors import ConfigError

READ = {"id": "s1", "tool": "read_file", "args": {"path": "a.txt"}}
GUESS = "a.txt: Its encoding was guessed to be Windows-1251"


@pytest.fixture(autouse=True)
def russian(shop):
    shop.save("a.txt", "Привет, мир".encode("cp1251"))


@pytest.mark.parametrize("early_start", [True, False])
def test_the_step_and_the_writer_get_the_note(shop, early_start):
    model = ScriptedModel(plan={"steps": [READ]}, answer="Hello.")
    run = Agent(model=model, files=shop.folder, early_start=early_start).run("What does it say?")
    assert run.steps["s1"].output == {
        "source": "a.txt",
        "text": "Привет, мир",
        "page": 1,
        "pages": 1,
    }
    [note] = run.steps["s1"].notes
    assert note.startswith(GUESS)
    assert f"[s1] NOTE: {note}" in model.calls[-1].prompt
    assert "Tell the user of one that bears on the answer" in model.calls[-1].prompt


def test_a_loop_gives_the_writer_a_note_once(shop):
    loop = {"id": "each", "kind": "loop", "over": [1, 2, 3], "steps": [READ]}
    model = ScriptedModel(answer="Hello.")
    Agent(model=model, files=shop.folder).run("What does it say?", plan=[loop])
    assert model.calls[-1].prompt.count(GUESS) == 1


def test_an_agent_gets_the_note_and_passes_it_on(shop):
    step = {"id": "s1", "kind": "agent", "goal": "Read it", "tools": ["read_file"]}
    model = ScriptedModel(steps={"s1": [Call("read_file", READ["args"]), "Hello."]})
    run = Agent(model=model, files=shop.folder).run(plan=[step])
    assert f"NOTE: {GUESS}" in model.calls[-1].prompt
    assert run.steps["s1"].notes[0].startswith(GUESS)


def test_the_setting_takes_the_place_of_the_guess(shop):
    shop.save("a.txt", "Köln".encode("cp850"))
    step = Agent(files=shop.folder, files_encoding="cp850").run(plan=[READ]).steps["s1"]
    assert (step.output["text"], step.notes) == ("Köln", None)
    with pytest.raises(ConfigError, match="'klingon' is not an encoding"):
        load_settings(files_encoding="klingon")


def test_notes_are_masked_and_bounded():
    @tool
    def chatty(context: ToolContext) -> int:
        context.notes.extend(f"{n}:\n{context.secrets['token']}" for n in range(25))
        return 1

    plan = [{"id": "s1", "tool": "chatty", "args": {}}]
    run = Agent(tools=[chatty]).run(plan=plan, secrets={"token": "k3y-0f-the-caller"})
    notes = run.steps["s1"].notes
    assert (notes[0], notes[-1], len(notes)) == ("0: ***", "5 more notes are left out.", 21)
