"""For each strategy, a run that goes through all its stages, failures included.

A reply depends on its prompt alone, so a resumed run gets what the first would have got.
"""

from planfold import ToolError, tool
from planfold.testing import Call, ScriptedModel
from tests.strategies.harness import drafted, plan, scored, step, tasks, thoughts
from tests.support.strict import strict_problems


def library():
    """The one tool, and the list of the calls that it gets."""
    calls = []

    @tool
    async def search(query: str) -> list[dict]:
        """Search the library."""
        calls.append(query)
        if query == "lost":
            raise ToolError("That shelf is lost.")
        return [{"source": f"{query}.md", "text": f"found-{query}"}]

    return search, calls


def by(*cases):
    """The reply after the first text that the prompt holds; the last reply is for the rest."""
    pairs = list(zip(cases[::2], cases[1::2], strict=False))
    return lambda asked: next((reply for text, reply in pairs if text in asked.prompt), cases[-1])


def looks_up(query, says):
    return by(f'"text": "found-{query}"', says, Call("search", {"query": query}))


def searches(*queries):
    return plan(*(step("search", f"s{n}", query=query) for n, query in enumerate(queries, 1)))


def subtask(id, goal):
    return {"id": id, "kind": "subtask", "goal": goal, "tools": ["search"]}


def moves(*queries, answer=None):
    return {"thought": "", **searches(*queries), "answer": answer}


def part(name, *tools):
    return {"specialist": name, "instructions": "Be brief.", "task": name, "tools": [*tools]}


SITUATION = {"known": ["little"], "unknown": ["much"], "risks": []}
CANDIDATES = by("number 1", searches("a"), "number 2", searches("b", "lost"), searches("c"))
WEIGHTS = by("lost", scored(9), scored(3))

SCRIPTS = {
    "plan_execute": {"plan": searches("a", "lost"), "repair": plan(), "replan": searches("b")},
    "rewoo": {"plan": searches("a", "b")},
    "reactive": {"steps": {"act": looks_up("a", "It is 42.")}},
    "hierarchical": {
        "subtasks": plan(subtask("one", "First."), subtask("two", "After ${one}")),
        "plan": by("First.", searches("lost"), searches("b")),
        "repair": searches("a"),
        "steps": {"one": "Half.", "two": "Whole."},
    },
    "deliberative": {
        "situation": SITUATION,
        "plan": CANDIDATES,
        "score": WEIGHTS,
        "replan": by("number 1", searches("c"), searches("d")),
    },
    "hybrid": {
        "situation": SITUATION,
        "plan": CANDIDATES,
        "score": WEIGHTS,
        "steps": {"s2": "FAILED: no way", "react": looks_up("c", "Done.")},
    },
    "multi_agent": {
        "assignments": by(
            "fell short",
            {"assignments": [part("third")]},
            {"assignments": [part("first", "search"), part("second", "search")]},
        ),
        "steps": {"part1": looks_up("a", "Half."), "part2": "FAILED: no", "part1_2": "Whole."},
    },
    "babyagi": {
        "tasks": by(
            "Whole.", tasks(is_met=True), "Half.", tasks("C", is_met=False), tasks("A", "B")
        ),
        "priorities": {"order": [2, 1]},
        "steps": {"task1": looks_up("a", "Half."), "task3": looks_up("c", "Whole.")},
    },
    "tree_of_thoughts": {
        "thoughts": by("Thought 1", thoughts("no", final="It is 42."), thoughts("a", "b", "c")),
        "score": by("42", scored(9), "Thought 1: c", scored(6), scored(2)),
    },
    "lats": {
        "actions": by(
            "found-b",
            moves(answer="It is 42."),
            "found-a",
            moves(answer="It is 7."),
            moves("a", "lost", "b"),
        ),
        "score": by("42", scored(9), "is 7", scored(1), "found-a", scored(7), scored(5)),
        "reflection": "Look elsewhere.",
    },
    "reflexion": {
        "steps": {"trial1": looks_up("a", "It is 7."), "trial2": looks_up("b", "It is 42.")},
        "evaluation": by("42", {"reason": "Yes.", "passed": True}, {"reason": "", "passed": False}),
        "reflection": "Look elsewhere.",
    },
    "revisor": {
        "draft": by(
            "found-b",
            drafted("It is 42. [q2.1]"),
            "found-a",
            drafted("It is 7. [q1.1]", "b", missing=["proof"]),
            drafted("Who knows?", "a", missing=["facts"]),
        ),
        "support": by(
            "is 7", {"reason": "", "is_supported": False}, {"reason": "", "is_supported": True}
        ),
    },
}
OPTIONS = {"revisor": {"check_support": True}}


class StrictModel(ScriptedModel):
    """Refuses a schema that a hosted model's strict mode would."""

    async def complete(self, request, on_text=None):
        assert not (request.schema and strict_problems(request.schema.schema))
        return await super().complete(request, on_text)


def scripted(strategy, kind=StrictModel, **changes):
    return kind(**{"answer": "It is 42.", **SCRIPTS[strategy], **changes})
