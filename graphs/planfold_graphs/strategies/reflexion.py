"""Reflexion: an actor tries, an evaluator judges, and a written reflection guides the next try."""

from typing import Any

from pydantic import BaseModel, Field

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview, to_text
from planfold_graphs.contract.events import RoundEvaluated
from planfold_graphs.errors import RequestError, StepError
from planfold_graphs.llm.strict import TEXT, record
from planfold_graphs.plan.display import describe_call
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.validation import PlanBounds
from planfold_graphs.policies import rounds
from planfold_graphs.policies.acting import acting_step, trajectory
from planfold_graphs.policies.answering import as_stated, from_evidence
from planfold_graphs.policies.judging import worst_failure
from planfold_graphs.policies.recalling import pass_on
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence, fenced
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, PolicyContext, Strategy

_EVALUATION = record(reason=TEXT, passed={"type": "boolean"})


class ReflexionOptions(Options):
    evaluator: str | None = Field(
        None,
        description="A tool that judges an answer in the model's place. It takes the answer, and "
        "returns a boolean or an object with `passed`.",
    )
    max_turns: int = Field(8, ge=1, le=1000, description="Model calls of the actor in one trial.")
    max_reflections: int = Field(5, ge=1, le=50, description="The latest that a trial sees.")

    def check(self, bounds: PlanBounds) -> None:
        if (name := self.evaluator) is None:
            return
        if name not in bounds.tools:
            message = f"The evaluator {name} is not a tool of this run."
            raise RequestError(message + suggest(name, bounds.tools), code="unknown_tool")
        if len(bounds.tools[name].parameters.get("required", ())) != 1:
            raise RequestError(f"The evaluator {name} must need one argument: the answer.")


Context = PolicyContext[ReflexionOptions]


class Trials(BaseModel):
    # The steps in which the latest trial acts and is evaluated.
    acting: str | None = None
    checking: str | None = None
    why_it_failed: str = ""
    lessons: list[str] = []


async def begin_trial(state: RunState, context: Context) -> list[Step]:
    options, number = context.options, rounds.coming_round(state)
    with rounds.notes(state, Trials) as trials:
        if state.verdict:
            attempt, why = _attempt(trials, state, context.journal), trials.why_it_failed
            lesson = await rounds.reflect(context, state.rounds, attempt, why, trials.lessons)
            await pass_on(context, lesson)
            trials.lessons = [*trials.lessons, lesson][-options.max_reflections :]
        made = (write for write in context.journal.run.writes if write.outcome == "made")
        changes = list(dict.fromkeys(describe_call(write.tool, write.args) for write in made))
        task = render("trial", goal=context.request.goal, lessons=trials.lessons, changes=changes)
        step = acting_step(
            context,
            f"trial{number}",
            task,
            title=f"Trial {number}",
            tools=[name for name in context.tools if name != options.evaluator],
            max_turns=options.max_turns,
        )
        steps = rounds.checked_steps([step, *_check_of(step, number, context)], state, context)
        trials.acting, trials.checking = steps[0].id, steps[1].id if steps[1:] else None
        return steps


async def evaluate(state: RunState, context: Context) -> Verdict:
    with rounds.notes(state, Trials) as trials:
        passed, reason = await _evaluation(trials, state, context)
        event = RoundEvaluated(round=state.rounds, passed=passed, reason=rounds.clipped(reason))
        context.journal.add(event, keys.named("evaluated", state.rounds))
        if passed and state.missing_evidence is None:
            return Verdict(verdict="finish", reason=f"Trial {state.rounds} passed: {event.reason}")
        trials.why_it_failed = state.missing_evidence or event.reason
        return rounds.another_round(f"Trial {state.rounds} failed: {trials.why_it_failed}")


async def answer(state: RunState, context: Context) -> Draft:
    said = state.outputs().get(Trials.model_validate(state.notes).acting or "")
    if isinstance(said, str):
        return await as_stated(state, context, said)
    return await from_evidence(state, context)


def _check_of(trial: Step, number: int, context: Context) -> list[Step]:
    if (name := context.options.evaluator) is None:
        return []
    [argument] = context.tools[name].parameters["required"]
    return [ToolStep(id=f"check{number}", tool=name, args={argument: f"${{{trial.id}}}"})]


async def _evaluation(trials: Trials, state: RunState, context: Context) -> tuple[bool, str]:
    if failure := worst_failure(state):
        return False, failure.error.message
    if (name := context.options.evaluator) is None:
        attempt = fenced(_attempt(trials, state, context.journal))
        key = keys.named("evaluation", state.rounds)
        said = await context.ask("judge", "evaluation", key, _EVALUATION, attempt=attempt)
        return said["passed"], said["reason"]
    if trials.checking not in state.outputs():
        return False, f"{name} has not judged an answer."
    return _reading_of(name, state.outputs()[trials.checking])


def _reading_of(evaluator: str, output: Any) -> tuple[bool, str]:
    passed = output.get("passed") if isinstance(output, dict) else output
    if not isinstance(passed, bool):
        message = f"The evaluator {evaluator} returned {preview(output, 200)}."
        wanted = "It must return a boolean, or an object with a boolean `passed`."
        raise StepError(f"{message} {wanted}", code="bad_evaluator")
    return passed, f"{evaluator} returned {to_text(output)}."


def _attempt(trials: Trials, state: RunState, journal: Journal) -> str:
    """What the latest trial did and said."""
    result = state.results.get(trials.acting or "")
    if result is None or not result.attempts:  # a ready plan, or a person's, ran in its place
        return evidence(state.plan.steps, state.results).text
    calls = trajectory(journal, [str(trials.acting)]) or "No tool was called."
    return f"{calls}\nAnswer: {preview(result.output, 24_000) if result.output else 'none'}"


STRATEGY = Strategy(
    name="reflexion",
    description="Trials by an actor, each evaluated. A failure leaves a reflection for the next.",
    options=ReflexionOptions,
    plan=begin_trial,
    judge=evaluate,
    revise=begin_trial,
    answer=answer,
    limits={"max_rounds": 3, "max_model_calls": 60},
    judges_agent_replies=True,
)
