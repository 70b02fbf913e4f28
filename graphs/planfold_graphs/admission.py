"""Checks what a caller or a person sends, before it can change a run."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from planfold_graphs.basics.limits import NESTING
from planfold_graphs.basics.redaction import also_masking, masked
from planfold_graphs.basics.schemas import schema_problem, suggest
from planfold_graphs.basics.values import nesting, shrink, to_json
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.request import Decision, Limits, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.contract.schedules import ScheduleSource
from planfold_graphs.errors import Issue, NoModelError, PlanError, RequestError, ToolError
from planfold_graphs.plan.model import MODEL_KINDS, Plan, walk
from planfold_graphs.plan.revision import finished_steps, with_fresh_ids, without_repeats
from planfold_graphs.plan.validation import PlanBounds, parse_plan, validated
from planfold_graphs.recipes.model import RecipeSource
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.history import NO_HISTORY, History
from planfold_graphs.strategies import STRATEGIES
from planfold_graphs.strategy import Strategy

M = TypeVar("M", bound=BaseModel)

_FIELDS_NAMED = 10
_FREE_FIELDS = {
    *("goal", "context", "constraints", "resources", "success_criteria", "instructions"),
    *("plan", "params", "metadata"),
}
_NO_MODEL = (
    "No model is configured. Set PLANFOLD_MODEL or --model to a model's name (with OPENAI_API_KEY, "
    "and OPENAI_BASE_URL for another server), or to `local` for the embedded model."
)


def parse_request(data: Mapping[str, Any]) -> RunRequest:
    """A request from Python or JSON data. Raises `RequestError`."""
    return _parsed(RunRequest, data, _REQUEST_FIELDS)


def parse_decision(data: Mapping[str, Any]) -> Decision:
    return _parsed(Decision, data, Decision.model_fields)


def parse_recipe_source(data: Mapping[str, Any]) -> RecipeSource:
    return _parsed(RecipeSource, data, RecipeSource.model_fields)


def parse_schedule_source(data: Mapping[str, Any]) -> ScheduleSource:
    return _parsed(ScheduleSource, data, [*ScheduleSource.model_fields, *_REQUEST_FIELDS])


def _parsed(kind: type[M], data: Mapping[str, Any], fields: Iterable[str]) -> M:
    if nesting(data) > NESTING:
        raise RequestError(f"The request is nested more than {NESTING} deep.")
    try:
        parsed = kind.model_validate(data)
        to_json(parsed.model_dump(mode="json")).encode()
    except ValidationError as error:
        raise RequestError(explain(error.errors(include_url=False), fields)) from None
    except ValueError as error:
        raise RequestError(f"The request is not JSON data: {error}") from None
    return parsed


_REQUEST_FIELDS = [*RunRequest.model_fields, *Limits.model_fields]
# Of a field that takes several types, pydantic would name the last one only.
_SHAPES = {
    "plan": 'give an object with "steps", as data and not as text',
    "success_criteria": "give a text, or a list of texts",
}


def explain(errors: Iterable[Mapping[str, Any]], fields: Iterable[str] = _REQUEST_FIELDS) -> str:
    """Pydantic's errors as plain sentences."""
    sentences: dict[str, str] = {}
    for detail in errors:
        place = [str(part) for part in detail["loc"]]
        message = detail["msg"].removeprefix("Value error, ")
        if len(place) > 1 and place[0] in _SHAPES:
            place, message = place[:1], _SHAPES[place[0]]
        name = shrink(".".join(place), 200)
        if detail["type"] == "extra_forbidden":
            sentence = f"`{name}` is not a known field.{suggest(place[-1], fields)}"
        elif name:
            sentence = f"`{name}`: {message}."
        else:
            sentence = f"{message[0].upper()}{message[1:]}."
        sentences[name] = sentence
        if len(sentences) == _FIELDS_NAMED:
            break
    return " ".join(sentences.values())


def without_secrets_elsewhere(request: RunRequest) -> RunRequest:
    """A secret that also stands in another field would be stored, and shown to a model."""
    if not request.secrets:
        return request
    with also_masking(request.secrets.values()):
        said = request.model_dump(mode="json", include=_FREE_FIELDS, exclude_unset=True)
        if (hidden := masked(said)) == said:
            return request
    if any(hidden.get(name) != said.get(name) for name in ("plan", "params", "metadata")):
        message = "A secret also stands in `plan`, `params` or `metadata`, which are stored as they"
        raise RequestError(f"{message} are. Have the tool read it from `ToolContext.secrets`.")
    return request.model_copy(update={n: hidden[n] for n in hidden if hidden[n] != said[n]})


def admit(request: RunRequest, config: EngineConfig, history: History = NO_HISTORY) -> RunRequest:
    """The request as it will run: its plan validated, and every limit filled in."""
    request, bounds = scoped(request, config, history)
    config = config.for_request(request)
    if request.approve == "none" and not config.allow_unapproved_writes:
        raise RequestError("This server does not allow `approve: none`. Use `writes` or `preview`.")
    if request.output_schema is not None:
        if request.goal is None:
            raise RequestError("`output_schema` shapes the answer to a goal. Give a `goal` too.")
        if problem := schema_problem(request.output_schema):
            raise RequestError(f"`output_schema`: {problem}.")
    plan = (
        None if request.plan is None else validated(under_unused_ids(request.plan, history), bounds)
    )
    if not config.models and (request.goal or (plan and _needs_a_model(plan))):
        raise NoModelError(_NO_MODEL)
    for model in config.models.values() if request.limits.max_cost_usd else ():
        if model.cost(1, 1) is None:
            message = f"`max_cost_usd` needs a price for {model.name}, and none is known."
            raise RequestError(f"{message} Add it to the setting `prices`, or use `max_tokens`.")
    return request.model_copy(update={"plan": plan})


def as_repeatable(admitted: RunRequest, config: EngineConfig) -> dict[str, Any]:
    """An admitted request as JSON, without the limits that it would get anyway."""
    limits = admitted.limits.model_dump(exclude_none=True)
    with suppress(RequestError):  # its agent or its strategy has changed since
        bare = RunRequest(**admitted.model_dump(include={"goal", "plan", "agent", "strategy"}))
        usual = scoped(bare, config)[0].limits
        limits = {name: most for name, most in limits.items() if most != getattr(usual, name)}
    return {**admitted.model_dump(mode="json"), "limits": limits}


def under_unused_ids(data: Any, history: History) -> Any:
    """A thread's ids are unique, so a plan or a recipe that it has had before gets others."""
    with suppress(PlanError):  # which validation reports, with the plan's other issues
        steps = parse_plan(data).steps if history.steps else []
        if any(step.id in history.steps for step in walk(steps)):
            return Plan(steps=with_fresh_ids(steps, history.steps))
    return data


def scoped(
    request: RunRequest, config: EngineConfig, history: History = NO_HISTORY
) -> tuple[RunRequest, PlanBounds]:
    """The request with its agent's choices and its limits filled in, and the bounds of its plan."""
    if request.agent is not None:
        request = config.agent(request.agent).applied_to(request)
    if (strategy := STRATEGIES.get(request.strategy)) is None:
        hint = suggest(request.strategy, STRATEGIES) or f" There are: {', '.join(STRATEGIES)}."
        raise RequestError(f"There is no strategy {request.strategy}.{hint}")
    try:
        options = strategy.options.model_validate(request.options)
    except ValidationError as error:
        reason = explain(error.errors(), strategy.options.model_fields)
        raise RequestError(f"The options of {strategy.name}: {reason}") from None
    if request.files and config.file_store is None:
        raise RequestError("`files` names uploads, and there is no store of them here.")
    config = config.with_files(request.files)
    # An agent may list tools that only some of its runs have.
    known = config.every_tool if request.agent else config.tools_with(request.memory)
    for name in request.tools or ():
        if name not in known:
            hint = suggest(name, config.tools) or " `tools` can only narrow the server's tools."
            raise RequestError(f"There is no tool {name}.{hint}", code="unknown_tool")
    request = request.model_copy(update={"limits": _limits(request, strategy, config.ceilings)})
    bounds = strategy.bounds(config, request, history)
    options.check(bounds)
    return request, bounds


def check_decision(
    decision: Decision,
    asked: InputRequest,
    run: Run,
    request: RunRequest,
    config: EngineConfig,
    history: History = NO_HISTORY,
) -> None:
    """Raise `RequestError` unless `decision` can settle what was asked."""
    kind, value = decision.decision, decision.value
    if kind == "revise" and request.goal is None:
        raise RequestError("A run without a goal has no planner. Use `edit` to change it.")
    if kind not in asked.decisions:
        choices = ", ".join(asked.decisions)
        raise RequestError(f"A request of kind `{asked.kind}` takes {choices}; not {kind}.")
    if kind == "approve" and value and isinstance(value, dict | list):
        other = "edit" if "edit" in asked.decisions else "answer"
        raise RequestError(f"`approve` would not use `value`. Leave it out, or decide `{other}`.")
    if kind == "revise" and not (isinstance(value, str) and value.strip()):
        raise RequestError("`revise` needs feedback for the planner, as text in `value`.")
    if kind == "answer" and asked.kind == "question" and value is None:
        raise RequestError("`answer` needs the answer in `value`.")
    if kind == "edit" and asked.kind == "plan":
        bounds = STRATEGIES[request.strategy].bounds(
            config.with_files(request.files), request, history
        )
        _check_edited_plan(value, run, bounds)
        if not config.for_request(request).models and _needs_a_model(parse_plan(value)):
            raise NoModelError(_NO_MODEL)
    elif kind == "edit" and asked.kind == "preview":
        _check_edited_preview(value, asked, config)
    elif kind == "edit":
        if not isinstance(value, dict):
            raise RequestError("`edit` needs the call's new arguments, as an object in `value`.")
        _check_arguments(value, asked.tool or "", config)


def _check_edited_preview(edits: Any, asked: InputRequest, config: EngineConfig) -> None:
    how = "Give an object that maps step ids to all their new arguments, or to null to strike one."
    if not isinstance(edits, dict):
        raise RequestError(f"`edit` needs a `value`. {how}")
    tools = {write.step_id: write.tool for write in asked.writes or ()}
    for path, args in edits.items():
        if path not in tools:
            raise RequestError(f"The preview has no write {shrink(path, 200)}. {how}")
        if not isinstance(args, dict | None):
            raise RequestError(f"The edit of {path} is no object. {how}")
        if args is not None:
            _check_arguments(args, tools[path], config, f"{path}: ")


def _check_arguments(args: Any, tool: str, config: EngineConfig, place: str = "") -> None:
    try:
        if found := config.every_tool.get(tool):
            found.checked(args)
    except ToolError as error:
        raise RequestError(f"{place}{error}", code=error.code) from None


def _needs_a_model(plan: Plan) -> bool:
    return any(step.kind in MODEL_KINDS for step in walk(plan.steps))


def _check_edited_plan(value: Any, run: Run, bounds: PlanBounds) -> None:
    done = {path for path, result in run.steps.items() if result.status == "completed"}
    finished = list(finished_steps(run.plan.steps if run.plan else [], done.__contains__))
    steps = without_repeats(parse_plan(value).steps, finished)
    used = {path for path, result in run.steps.items() if result.status != "pending"}
    used.update(bounds.earlier)
    message = "A step of this run or its thread has this id, and cannot be changed. Take another."
    if clashes := [step.id for step in walk(steps) if step.id in used]:
        raise PlanError(
            [Issue(step_id=id_, code="duplicate_id", message=message) for id_ in clashes]
        )
    validated(Plan(steps=steps), replace(bounds, known=done))


def _limits(request: RunRequest, strategy: Strategy, ceilings: Limits) -> Limits:
    given = request.limits.model_dump(exclude_unset=True, exclude_none=True)
    filled = {**Limits().model_dump(), **strategy.limits, **given}
    for name, ceiling in ceilings:
        if ceiling is None or (filled[name] is not None and filled[name] <= ceiling):
            continue
        if name in given:
            message = f"`limits.{name}` is too high: this server allows {ceiling:.10g} at most."
            raise RequestError(message, code="limit_too_high")
        filled[name] = ceiling
    return Limits(**filled)
