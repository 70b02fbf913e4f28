"""What a run that has ended leaves for the later runs of its thread."""

from planfold_graphs.basics.values import preview, sentences, shrink, to_json, to_text
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.contract.run import Run, StepResult, is_top_level, outermost
from planfold_graphs.errors import Error
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.paths import parsed_if_json
from planfold_graphs.plan.revision import unused_id
from planfold_graphs.policies.shortfall import INCOMPLETE
from planfold_graphs.policies.stages import Asked, Stages
from planfold_graphs.prompts import render
from planfold_graphs.prompts.earlier_turns import WHOLE_BYTES
from planfold_graphs.prompts.evidence import GROUPS, fenced, listed_steps
from planfold_graphs.prompts.prompter import Prompter, day_of
from planfold_graphs.prompts.signatures import result_shape
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.history import EarlierStep, EarlierWrite, Facts, Stage, Turn, Words
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.seen_shapes import shapes_in_use
from planfold_graphs.runtime.sources import is_clock, sources_of_result
from planfold_graphs.runtime.writes import told
from planfold_graphs.state import RunState
from planfold_graphs.tools.shapes import shape_of
from planfold_graphs.tools.tool import Args

_LONGEST_SAID = 8_000
_LONGEST_BACKGROUND = 2_000
_BRIEF_SAID = 600
_BRIEF_RESULT = 80
_MOST_LINES = 20
_LONGEST_KEPT_ARGS = 1_000


def turn_of(context: RunContext, *, has_stages: bool) -> Turn:
    journal, run = context.journal, context.journal.run
    prompter = Prompter(context.request, journal, context.gateway, context.history)
    names = _names_in_thread(prompter)
    steps = {
        name: EarlierStep(
            path=path,
            tool=run.steps[path].tool,
            has_result=run.steps[path].status == "completed",
            sources=sorted(sources_of_result(journal, path) - {"repair"}),
            args=_args_of_read(journal, path),
        )
        for path, name in names.items()
    }
    writes = [
        EarlierWrite(
            write=record.write.model_copy(update={"output": shrink(record.write.output, 300)}),
            worded=[*record.marks.worded],
        )
        for record in journal.ledger.records.values()
    ]
    results = {
        names.get(top := outermost(path), top) + path.removeprefix(top): result
        for path, result in run.steps.items()
    }
    state = RunState(**{**journal.view(), "results": results})
    stages = Stages.model_validate(journal.checkpoint.notes if has_stages else {})
    background = [(title, shrink(value, _LONGEST_BACKGROUND)) for title, value in prompter.stated]
    goal = run.goal or "Run a ready plan."
    transcript, answer = _with_shortfall_as_a_result(_transcript(stages, state, run), run)
    words = Words(
        goal=shrink(goal, _LONGEST_SAID),
        asked=render("request", background=background, goal=shrink(goal, _LONGEST_SAID)),
        day=day_of(run.created_at),
        stages=transcript,
        answer=shrink(answer, _LONGEST_SAID),
        brief=_brief(goal, state, run),
        shapes=shapes_in_use(context.config) if run.goal else "",
    )
    is_untrusted, doubts = context.has_untrusted_text(), _doubts(context)
    facts = Facts(steps=steps, writes=writes, is_untrusted=is_untrusted, doubts=doubts)
    return Turn(run.id, facts, words)


def _doubts(context: RunContext) -> dict[str, Error | None]:
    tries = context.journal.ledger.tries
    tried = {call: tries.get(call) for call, why in context.history.doubts.items() if why}
    settled = dict.fromkeys(call for call, last in tried.items() if last and last.is_completed)
    found = (doubt for of_tool in tries.doubts.values() for doubt in of_tool.items())
    return settled | {call: why for call, (_, why) in found if call}


def _names_in_thread(prompter: Prompter) -> dict[str, str]:
    """A ready plan that was admitted as the thread's last run ended may have that one's ids."""
    taken, own = prompter.history.steps, [*filter(is_top_level, prompter.journal.run.steps)]
    used = {*taken, *own}
    return {path: unused_id(path, used) if path in taken else path for path in own}


def _args_of_read(journal: Journal, path: str) -> Args | None:
    ending, result = journal.find(keys.step_end(path)), journal.run.steps[path]
    is_read = ending and ending.data.get("effect") == "read" and not is_clock(result)
    return result.args if is_read and len(to_json(result.args)) <= _LONGEST_KEPT_ARGS else None


def _transcript(stages: Stages, state: RunState, run: Run) -> list[Stage]:
    if not state.results:
        return []
    if not stages.turns:
        steps = listed_steps(state.plan.steps) or "[]"
        stages.turns.append(Asked(reply=f'{{"steps":{steps},"more":true}}'))
    stages.close_turn(state)
    transcript = stages.transcript(state)
    if sum(len(stage.results) for stage in transcript) > WHOLE_BYTES:
        transcript = stages.transcript(state, WHOLE_BYTES // len(transcript))
    # A write that was made, and has a line of its own, needs no other.
    shown = "\n".join(stage.results for stage in transcript)
    untold = [
        told(write)
        for write in run.writes
        if write.outcome != "made" or f"[{write.step_id}] {write.tool}(" not in shown
    ]
    transcript[-1].results = "\n".join([transcript[-1].results, *_some_of(untold)]).strip()
    return transcript


def _with_shortfall_as_a_result(transcript: list[Stage], run: Run) -> tuple[list[Stage], str]:
    """Shown the engine's account as its own answer, a model goes on to forge such accounts."""
    answer = _answer(run)
    said, mark, shortfall = f"\n\n{answer}".partition(f"\n\n{INCOMPLETE}")
    if not (mark and transcript) or run.status == "completed":
        return transcript, answer
    transcript[-1].results += "\n" + fenced(shrink(INCOMPLETE + shortfall, _LONGEST_SAID))
    return transcript, said.strip() or f"None: the run ended as {run.status}."


def _answer(run: Run) -> str:
    if run.stop_reason in HANDED_BACK:
        return f"{str(run.stop_reason).upper()}: {run.answer}"
    if run.answer is not None:
        return to_text(run.answer) if run.goal else "The plan has run."
    return sentences(f"None: the run ended as {run.status}", run.error.message if run.error else "")


def _brief(goal: str, state: RunState, run: Run) -> str:
    found = [
        f"[{name}] {_in_brief(result)}"
        for name, result in state.results.items()
        if is_top_level(name) and result.status == "completed" and result.kind not in GROUPS
    ]
    lines = [*_some_of(found), *_some_of([*map(told, run.writes)])]
    results = ["<results>", *lines, "</results>"] if lines else []
    said = shrink(goal, _BRIEF_SAID), shrink(_answer(run), _BRIEF_SAID)
    return "\n".join([f"Goal: {said[0]}", *results, f"Answer: {said[1]}"])


def _in_brief(result: StepResult) -> str:
    call = describe_call(result.tool, result.args or {}) if result.tool else result.kind
    output = parsed_if_json(result.output)
    if isinstance(output, dict | list) and shrink(output, _BRIEF_RESULT) is not output:
        return f"{call} -> {result_shape(shape_of(output))}"
    return f"{call} = {preview(output, _BRIEF_RESULT)}"


def _some_of(lines: list[str]) -> list[str]:
    more = [f"(and {len(lines) - _MOST_LINES} more)"] if len(lines) > _MOST_LINES else []
    return [*(fenced(shrink(line, 600)) for line in lines[:_MOST_LINES]), *more]
