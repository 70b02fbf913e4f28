from dataclasses import replace

import pytest

from planfold import Agent, tool
from planfold.testing import ScriptedModel
from planfold_graphs.errors import RequestError
from tests.strategies.harness import drafted, prompts, purposes, ride
from tests.strategies.scenarios import by, library

FIRST = drafted("Perhaps.", "a", "b", missing=["facts"])
SUPPORT = by(
    "Claim: B is blue.",
    {"reason": "It names no colour.", "is_supported": False},
    {"reason": "It says so.", "is_supported": True},
)


async def revised(*drafts, tools=(), **request):
    search, calls = library()
    model = ScriptedModel(draft=[*drafts], support=SUPPORT)
    return await ride("revisor", model, [search, *tools], **request), model, calls


def sources(done):
    return [(citation.step_id, citation.source) for citation in done.run.citations]


def test_queries_run_on_real_files_and_the_answer_cites_them(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "owls.md").write_text("Barn owls hunt by ear.")
    (folder / "hawks.md").write_text("Hawks hunt by eye.")
    model = ScriptedModel(draft=[drafted("By eye?", "owls"), drafted("By ear. [q1.1]")])
    with Agent(model, files=folder) as agent:
        run = agent.run("How do owls hunt?", strategy="revisor")

    assert [step.tool for step in run.steps.values()] == ["search_files"]
    assert "Barn owls hunt by ear." in model.calls[1].prompt
    assert (run.answer, run.status) == ("By ear. [q1: owls.md]", "completed")


async def test_it_stops_early_when_no_weakness_is_left():
    done, model, calls = await revised(FIRST, drafted("A. [q1.1, q2.1] Done.", "needless"))

    assert (calls, purposes(model)) == (["a", "b"], ["draft", "draft"])
    assert done.run.answer == "A. [q1: a.md][q2: b.md] Done."
    assert sources(done) == [("q1", "a.md"), ("q2", "b.md")]
    assert "Perhaps." in model.calls[1].prompt and "Missing: facts" in model.calls[1].prompt
    assert [event.text for event in done.events("reflection.written")] == ["Missing: facts"]
    assert [event.queries for event in done.events("draft.written")] == [["a", "b"], []]


async def test_a_model_that_is_never_content_gets_three_rounds_and_no_query_twice():
    later = [drafted("A. [q1.1]", "a", query, missing=["more"]) for query in "cd"]
    done, model, calls = await revised(FIRST, *later)
    assert (calls, len(model.calls), done.run.status) == (["a", "b", "c"], 3, "completed")


async def test_a_citation_of_nothing_retrieved_goes_back_to_the_model():
    false = drafted("A. [q1.1] B. [q7.1]", references=["made-up.md"])
    done, model, _ = await revised(FIRST, false, drafted("A, as of [v1.2].", references=["a.md"]))

    assert "[q7.1] is no passage" in model.calls[2].prompt
    assert "[made-up.md] is no passage" in model.calls[2].prompt
    assert (done.run.answer, done.run.status) == ("A, as of [v1.2]. [q1: a.md]", "completed")


async def test_a_false_citation_in_the_last_draft_is_dropped_and_named():
    done, *_ = await revised(FIRST, drafted("A. [q1.1] B. [q1.2]"), limits={"max_rounds": 2})
    assert done.run.answer.startswith("A. [q1: a.md] B.\n\nIncomplete: [q1.2] is no passage")
    assert (done.run.status, sources(done)) == ("partial", [("q1", "a.md")])


async def test_an_answer_that_never_cites_what_was_retrieved_is_not_complete():
    done, model, _ = await revised(FIRST, drafted("Trust me."))
    assert (done.run.status, len(model.calls)) == ("partial", 3)
    assert done.run.answer.startswith("Trust me.\n\nIncomplete: The answer cites none")


async def test_a_draft_cannot_cite_what_is_retrieved_only_after_it():
    guess = drafted("A. [q1.1]", "a")
    done, *_ = await revised(guess, limits={"max_model_calls": 2})
    assert (done.ending, sources(done)) == (("partial", "budget"), [])


async def test_the_judge_checks_each_passage_against_its_own_claim():
    stubborn = drafted("A is red. [q1.1] B is blue. [q2.1]")
    done, model, _ = await revised(FIRST, stubborn, options={"check_support": True})

    red, blue = prompts(model, "support")  # and not again for the same claims in the third draft
    assert "Claim: A is red." in red and "found-a" in red and "found-b" not in red
    assert "found-b" in blue
    assert "It names no colour." in prompts(model, "draft")[2]
    assert (done.run.status, sources(done)) == ("partial", [("q1", "a.md")])


async def test_an_answer_is_not_called_complete_when_every_search_failed():
    done, *_ = await revised(drafted("Hm.", "lost"), drafted("Surely."))
    assert done.ending == ("failed", "step_failed")
    assert "That shelf is lost." in done.run.answer


async def test_only_searches_are_retrievers_unless_the_request_names_others():
    def lookup(term: str) -> str:
        return f"about {term}"

    def run_it(query: str) -> str:
        raise AssertionError("this is no search")

    others = [
        tool(lookup),
        replace(tool(run_it, name="sql"), code_argument="query"),
        tool(run_it, name="save_search", writes=True),
    ]
    drafts = drafted("Hm.", "${a}"), drafted("A. [q1.1]")
    done, _, calls = await revised(*drafts, tools=others)
    assert ([step.tool for step in done.run.steps.values()], calls) == (["search"], ["${a}"])

    done, *_ = await revised(*drafts, tools=others, options={"retrievers": ["lookup"]})
    assert (done.run.steps["q1"].output, done.run.answer) == ("about ${a}", "A. [q1]")
    for name in ("sql", "save_search", "absent"):
        with pytest.raises(RequestError, match=f"The retriever {name} "):
            await revised(tools=others, options={"retrievers": [name]})
