import asyncio
import re

from planfold.testing import ScriptedModel
from tests.strategies.harness import prompts, purposes, ride, scored, thoughts


def line(asked):
    return "".join(re.findall(r"Thought \d+: (\w*)", asked.prompt))


def thinker(tree, scores, **replies):
    return ScriptedModel(
        thoughts=lambda asked: tree.get(line(asked), thoughts()),
        score=lambda asked: scored(scores[line(asked)]),
        answer=lambda asked: f"From {line(asked)}.",
        **replies,
    )


def beams(done):
    texts = {event.node_id: event.text for event in done.events("search.added")}
    kept = (event for event in done.events("search.selected") if not event.is_final)
    return ["".join(texts[node] for node in event.node_ids) for event in kept]


TREE = {"": thoughts("a", "b", "c"), "a": thoughts("d", "e"), "c": thoughts("f", final="Z")}
SCORES = {"a": 8, "b": 1, "c": 5, "ad": 3, "ae": 3, "cf": 2, "cZ": 9}


async def test_a_beam_finds_what_the_greedy_path_misses_and_stops_at_the_answer():
    model = thinker(TREE, SCORES)
    done = await ride("tree_of_thoughts", model, options={"depth": 9})
    assert (beams(done), done.run.answer) == (["ac", "Zd"], "Z")
    assert purposes(model) == ["thoughts", *["score"] * 3, *["thoughts"] * 2, *["score"] * 4]

    greedy = await ride("tree_of_thoughts", thinker(TREE, SCORES), options={"beam": 1, "depth": 2})
    assert (beams(greedy), greedy.run.answer) == (["a", "d"], "From ad.")


async def test_breadth_cuts_a_long_proposal():
    done = await ride("tree_of_thoughts", thinker(TREE, SCORES), options={"breadth": 2, "depth": 1})
    assert beams(done) == ["ab"]


async def test_the_calls_of_a_level_run_in_parallel_up_to_the_limit():
    async def peaks(max_parallel):
        seen, running = {"thoughts": 0, "score": 0}, []

        class Counting(ScriptedModel):
            async def complete(self, request, on_text=None):
                running.append(request)
                seen[request.purpose] = max(seen[request.purpose], len(running))
                for _ in range(20):
                    await asyncio.sleep(0)
                running.pop()
                return await super().complete(request, on_text)

        model = Counting(
            thoughts=lambda asked: TREE[line(asked)], score=lambda a: scored(SCORES[line(a)])
        )
        await ride("tree_of_thoughts", model, limits={"max_parallel": max_parallel})
        return seen

    assert await peaks(16) == {"thoughts": 2, "score": 4}
    assert await peaks(3) == {"thoughts": 2, "score": 3}


async def test_an_early_answer_is_kept_in_case_the_deeper_lines_turn_out_worse():
    tree = {"": thoughts("a", final="Z"), "a": thoughts(final="Y")}
    done = await ride("tree_of_thoughts", thinker(tree, {"a": 9, "Z": 7, "aY": 2}))
    assert done.run.answer == "Z"


async def test_a_copy_and_an_unusable_score_count_for_nothing():
    model = thinker({"": thoughts("a", "a", "b", "c")}, {"a": 5, "b": "high", "c": 1})
    done = await ride("tree_of_thoughts", model, options={"breadth": 4, "depth": 1})
    assert beams(done) == ["ac"]
    assert sum("Thought 1: a" in prompt for prompt in prompts(model, "score")) == 1


async def test_a_spent_budget_still_gives_the_best_line_so_far():
    done = await ride("tree_of_thoughts", thinker(TREE, SCORES), limits={"max_model_calls": 8})
    assert done.run.stop_reason == "budget"
    assert done.run.answer.startswith("Thought 1: a\n\nIncomplete: ")
