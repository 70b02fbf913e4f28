"""Recorded searches and trials, replayed through the real strategies.

They check the algorithms. The figures are those of the recordings, and no score of planfold's.
"""

import ast
import re
from collections import Counter, defaultdict, deque
from fractions import Fraction
from operator import add, mul, sub, truediv

from planfold import tool
from planfold.testing import Call, ScriptedModel
from tests.strategies.harness import ride
from tests.support.data import data_rows

BEST_VALUE = 60
OPERATORS = {ast.Add: add, ast.Sub: sub, ast.Mult: mul, ast.Div: truediv}


def makes_24(puzzle, text):
    def value(node):
        if isinstance(node, ast.Constant):
            return Fraction(node.value)
        return OPERATORS[type(node.op)](value(node.left), value(node.right))

    expression = text.removeprefix("Answer:").partition("=")[0].strip()
    uses_each_once = sorted(re.findall(r"\d+", expression)) == sorted(puzzle.split())
    return uses_each_once and value(ast.parse(expression, mode="eval").body) == 24


def recorded_thinker(search):
    proposals, values = defaultdict(deque), {}
    for level in search["steps"]:
        for number, state in enumerate(level["frontier"]):
            own = [(text, value) for parent, text, value in level["candidates"] if parent == number]
            proposals[state].append([text for text, _ in own])
            for text, value in own:
                values.setdefault(state + text, value)

    def state(asked):
        return "".join(
            f"{text}\n" for text in re.findall(r"^Thought \d: ?(.*)", asked.prompt, re.M)
        )

    def propose(asked):
        texts = proposals[state(asked)].popleft()
        return {"thoughts": [{"text": t, "is_final": t.startswith("Answer:")} for t in texts]}

    return ScriptedModel(
        thoughts=propose,
        score=lambda asked: {"reason": "", "score": values[state(asked)] * 10 / BEST_VALUE},
        answer="No solution was found.",
    )


async def test_tree_of_thoughts_picks_the_recorded_beams():
    tally = Counter()
    for search in data_rows("game24/gpt4_searches.jsonl"):
        done = await ride(
            "tree_of_thoughts",
            recorded_thinker(search),
            goal=f"Make 24 from {search['puzzle']}.",
            options={"breadth": 100, "beam": 5, "depth": 4},
            limits={"max_model_calls": 1000},
        )
        states = {}
        for node in done.events("search.added"):
            states[node.node_id] = f"{states[node.parent_id]}{node.text}\n" if states else ""
        levels = [event for event in done.events("search.selected") if not event.is_final]
        beams = [[states[node] for node in level.node_ids] for level in levels]

        assert beams == [level["selected"] for level in search["steps"]], search["puzzle"]
        finals = [state.splitlines()[-1] for state in beams[-1]]
        tally["levels"] += len(beams)
        tally["right"] += makes_24(search["puzzle"], done.run.answer)
        tally["in the beam"] += any(makes_24(search["puzzle"], final) for final in finals)
    assert tally == {"levels": 400, "right": 62, "in the beam": 69}


def exact_match(answer, gold):
    """HotpotQA's measure: equal but for case, punctuation and articles."""

    def words(text):
        return [
            w for w in re.sub(r"[^\w\s]", "", text.lower()).split() if w not in ("a", "an", "the")
        ]

    return words(answer) == words(gold)


async def replayed(question):
    """The run, its model, and the reflections that the model gave."""
    trials = {trial["trial"]: trial for trial in question["trials"]}
    observations = {s["action"]: s["observation"] for t in trials.values() for s in t["steps"]}

    @tool
    def wikipedia(action: str) -> str:
        """Search or look up."""
        return observations[action]

    @tool
    def grade(answer: str) -> bool:
        """Compare with the gold answer."""
        return exact_match(answer, question["answer"])

    def turns(number):
        for step in trials.get(number, {}).get("steps", ()):
            if finish := re.fullmatch(r"Finish\[(.*)\]", step["action"]):
                yield finish[1]
            else:
                yield Call("wikipedia", {"action": step["action"]})
        yield "FAILED: The recording ends here."

    # A trial's record holds the reflections that it was given.
    given = [trials.get(number, {}).get("reflections") or ["None."] for number in range(2, 6)]
    lessons = [texts[-1].strip() for texts in given]
    steps = {f"trial{number}": list(turns(number)) for number in range(1, 6)}
    model = ScriptedModel(steps=steps, reflection=lessons)
    done = await ride(
        "reflexion",
        model,
        [wikipedia, grade],
        goal=question["question"],
        options={"evaluator": "grade", "max_turns": 6},
        limits={"max_rounds": 5},
    )
    return done, model, lessons


async def test_reflexion_gives_the_recorded_curve():
    solved_in = Counter()
    for question in data_rows("reflexion/trials.jsonl"):
        done, model, lessons = await replayed(question)
        verdicts = [event.passed for event in done.events("round.evaluated")]
        is_solved = done.run.status == "completed"

        assert verdicts == ([False] * (len(verdicts) - 1) + [True] if is_solved else [False] * 5)
        for number in range(1, 6):
            shown = [call.prompt for call in model.calls if call.step_id == f"trial{number}"]
            assert bool(shown) == (number <= len(verdicts))
            assert all(lesson in prompt for prompt in shown for lesson in lessons[: number - 1])
        solved_in[len(verdicts)] += is_solved
    curve = [sum(solved_in[n] for n in range(1, last + 1)) for last in range(1, 6)]
    assert curve == [32, 42, 48, 50, 51]
