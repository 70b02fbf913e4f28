"""A responder criticises its own draft; a revisor rewrites it from what its queries found."""

from pydantic import BaseModel, Field

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest, shrink
from planfold_graphs.contract.events import DraftWritten, ReflectionWritten, RoundEvaluated
from planfold_graphs.contract.request import Limits
from planfold_graphs.errors import RequestError
from planfold_graphs.llm.strict import TEXT, array, record
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.references import escape
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.policies import rounds
from planfold_graphs.policies.answering import as_stated, from_evidence
from planfold_graphs.policies.passages import Cited, Passage, cite, passages_in
from planfold_graphs.prompts.evidence import FULL, fenced
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, PolicyContext, Strategy
from planfold_graphs.tools.tool import Tool

_DRAFT = record(
    answer={**TEXT, "minLength": 1},
    reflection=record(missing=array(TEXT), superfluous=array(TEXT)),
    queries=array(TEXT),
    references=array(TEXT),
)
_SUPPORT = record(reason=TEXT, is_supported={"type": "boolean"})
_PASSAGE_BYTES = 4_000


class RevisorOptions(Options):
    retrievers: list[str] | None = Field(
        None,
        description="The tools on which each query runs. By default, those that need one text "
        "and have `search` in their name, or are read-only and call that text `query`.",
    )
    max_queries: int = Field(3, ge=1, le=20, description="Queries of one draft.")
    check_support: bool = Field(
        False, description="Has the judge check that each cited passage supports its claim."
    )

    def check(self, bounds: PlanBounds) -> None:
        for name in self.retrievers or ():
            if name not in bounds.tools:
                message = f"The retriever {name} is not a tool of this run."
                raise RequestError(message + suggest(name, bounds.tools), code="unknown_tool")
            if _query_argument(bounds.tools[name]) is None:
                raise RequestError(f"The retriever {name} must need one text, and not write.")


Context = PolicyContext[RevisorOptions]


class Manuscript(BaseModel):
    round: int = 0
    text: str = ""
    listed: list[str] = []
    # The steps whose passages the draft was shown, and so may cite.
    shown: list[str] = []
    # What the model holds against its own draft, and what the checks of its citations found.
    weaknesses: list[str] = []
    faults: list[str] = []
    refuted: list[tuple[str, str]] = []
    # The queries of this draft, and those of all drafts.
    queries: list[str] = []
    asked: list[str] = []

    def passages(self, state: RunState) -> dict[str, Passage]:
        return passages_in({path: state.results[path] for path in self.shown})

    def cited(self, state: RunState) -> Cited:
        return cite(self.text, self.listed, self.passages(state), self.refuted)


async def write(state: RunState, context: Context) -> list[Step]:
    """The next draft. Its queries are the round's steps."""
    last, retrievers = Manuscript.model_validate(state.notes), _retrievers(context)
    paper = await _draft(last, state, context, can_search=bool(retrievers))
    cited = paper.cited(state)
    # A first draft is checked by its queries even where it sees no weakness in itself.
    is_open = paper.weaknesses or cited.unknown or not last.text
    if not (retrievers and is_open) or _is_last(paper, context.request.limits):
        paper.queries = []
    paper.asked = [*last.asked, *paper.queries]
    state.notes = paper.model_dump(mode="json")
    _report(paper, cited, context.journal)
    calls = [(tool, query) for query in paper.queries for tool in retrievers]
    steps: list[Step] = [
        ToolStep(id=f"q{number}", tool=tool.name, args={str(_query_argument(tool)): escape(query)})
        for number, (tool, query) in enumerate(calls, len(state.results) + 1)
    ]
    return rounds.checked_steps(steps, state, context)


async def review(state: RunState, context: Context) -> Verdict:
    with rounds.notes(state, Manuscript) as paper:
        if not paper.text:
            return rounds.another_round("There is no draft yet.")
        cited = paper.cited(state)
        paper.faults = [f"[{id_}] is no passage that was retrieved." for id_ in cited.unknown]
        if context.options.check_support:
            await _check_support(paper, cited, context)
        if paper.passages(state) and not cited.claims:
            paper.faults.append("The answer cites none of the passages that were retrieved.")
    flaws = rounds.clipped(" ".join([*paper.faults, *paper.weaknesses]))
    reason = flaws or ("Its queries have run." if paper.queries else "No weakness is left.")
    passed = not (flaws or paper.queries)
    event = RoundEvaluated(round=paper.round, passed=passed, reason=reason)
    context.journal.add(event, keys.named("evaluated", paper.round))
    # A model can always find a weakness, so only its citations can keep the last draft open.
    if paper.faults or not (passed or _is_last(paper, context.request.limits)):
        return rounds.another_round(reason)
    if state.results and not state.outputs():
        errors = (result.error.message for result in state.results.values() if result.error)
        return rounds.ending_short("step_failed", f"No search succeeded. {next(errors, '')}")
    return Verdict(verdict="finish", reason=reason if passed else "The last revision is written.")


async def answer(state: RunState, context: Context) -> Draft:
    if (paper := Manuscript.model_validate(state.notes)).text:
        return await as_stated(state, context, paper.cited(state).text)
    return await from_evidence(state, context)


async def _draft(
    last: Manuscript, state: RunState, context: Context, *, can_search: bool
) -> Manuscript:
    paper = Manuscript(round=rounds.coming_round(state), shown=list(state.outputs()))
    passages, most = paper.passages(state), context.options.max_queries
    size = min(_PASSAGE_BYTES, FULL // max(len(passages), 1))
    said = await context.ask(
        "synthesizer",
        "draft",
        keys.named("draft", paper.round),
        _DRAFT,
        paper=last,
        most_queries=most if can_search else 0,
        passages=fenced("\n".join(passage.line(size) for passage in passages.values())),
    )
    paper.text, paper.listed = said["answer"], said["references"]
    paper.weaknesses = [
        rounds.clipped(f"{kind.title()}: {one}")
        for kind, found in said["reflection"].items()
        for one in found
        if one.strip()
    ]
    wanted = dict.fromkeys(map(rounds.clipped, said["queries"]))
    paper.queries = [query for query in wanted if query and query not in last.asked][:most]
    return paper


async def _check_support(paper: Manuscript, cited: Cited, context: Context) -> None:
    async def check(pair: tuple[str, Passage]) -> str | None:
        claim, passage = pair
        shown = fenced(f"Claim: {shrink(claim, 8_000)}\nPassage: {passage.line(12_000)}")
        # A claim that stays as it is in the next draft is not paid for again.
        key = keys.named("support", digest(claim, passage.id))
        said = await context.ask("judge", "support", key, _SUPPORT, shown=shown)
        return None if said["is_supported"] else str(said["reason"])

    doubts = await rounds.side_by_side(context, check, cited.claims)
    for (claim, passage), doubt in zip(cited.claims, doubts, strict=True):
        if doubt is not None:
            paper.refuted.append((claim, passage.id))
            paper.faults.append(
                rounds.clipped(f'[{passage.id}] does not support "{claim}": {doubt}')
            )


def _report(paper: Manuscript, cited: Cited, journal: Journal) -> None:
    number, text = paper.round, shrink(cited.text, 16_000)
    event = DraftWritten(
        round=number, text=text, queries=paper.queries, references=cited.references
    )
    journal.add(event, keys.named("draft", number))
    if paper.weaknesses:
        reflection = ReflectionWritten(
            round=number, text=rounds.clipped("\n".join(paper.weaknesses))
        )
        journal.add(reflection, keys.named("reflection", number))


def _is_last(paper: Manuscript, limits: Limits) -> bool:
    return limits.max_rounds is not None and paper.round >= limits.max_rounds


def _retrievers(context: Context) -> list[Tool]:
    if (named := context.options.retrievers) is not None:
        return [context.tools[name] for name in dict.fromkeys(named)]
    return [
        tool
        for tool in context.tools.values()
        if (argument := _query_argument(tool))
        and ("search" in tool.name or (argument, tool.effect) == ("query", "read"))
    ]


def _query_argument(tool: Tool) -> str | None:
    """The one argument that a tool needs, if that is text and the tool could be a search."""
    required: list[str] = tool.parameters.get("required", [])
    if len(required) != 1 or tool.code_argument or tool.effect == "write":
        return None
    is_text = tool.parameters.get("properties", {}).get(required[0], {}).get("type") == "string"
    return required[0] if is_text else None


STRATEGY = Strategy(
    name="revisor",
    description="A draft criticises itself and searches; revisions cite what was retrieved.",
    options=RevisorOptions,
    plan=write,
    judge=review,
    revise=write,
    answer=answer,
    limits={"max_rounds": 3},
)
