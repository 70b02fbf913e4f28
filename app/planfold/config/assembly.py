"""Puts an engine together from the settings: its models, its tools and the operator's rules."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any, get_args

from planfold.config.importing import imported, tools_in
from planfold.config.masking import register_secrets
from planfold.config.settings import Settings, environment
from planfold.models import ModelOptions, is_local, open_model
from planfold_graphs.admission import scoped
from planfold_graphs.basics.limits import MB
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import ConfigError, RequestError
from planfold_graphs.llm.model import Model, Role
from planfold_graphs.plan.model import KINDS
from planfold_graphs.runtime.config import (
    CEILINGS,
    EngineConfig,
    ModelChoice,
    PlanCheck,
    UploadTools,
)
from planfold_graphs.runtime.rules import Rulebook
from planfold_graphs.tools.file_store import FileStore
from planfold_graphs.tools.tool import Tool

if TYPE_CHECKING:
    from planfold.tools.mcp import McpServers

_log = logging.getLogger("planfold")
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass
class Assembly:
    engine: EngineConfig
    mcp: "McpServers | None" = field(default=None, repr=False)

    def load_models(self) -> None:
        """Load embedded weights now, since doing so stops every thread."""
        choices = [self.engine.models, *(c["models"] for c in self.engine.agent_models.values())]
        for model in (model for models in choices for model in models.values()):
            if is_local(model.name) and hasattr(model, "load"):
                model.load()

    def close(self) -> None:
        if self.mcp:
            self.mcp.close()


def assemble(
    settings: Settings,
    *,
    models: Mapping[str, Any] | None = None,
    tools: Any = (),
    checks: Iterable[PlanCheck] = (),
    with_models: bool = True,
) -> Assembly:
    """`models` holds objects in the place of the settings `model`, `judge_model` and so on."""
    register_secrets(settings, (models or {}).values())
    opened = open_models(settings, models or {}) if with_models else {}
    plan_checks = [*map(_check, settings.checks), *checks]
    own = tools_in([settings.tools, tools])
    toolset = _tools(settings, own)
    mcp = None
    if settings.mcp:
        from planfold.tools.mcp import McpServers

        mcp = McpServers(settings.mcp, environ=environment())
        theirs = mcp.connect(taken={n: t for n, t in toolset.items() if not t.makes_artifact})
        toolset |= {tool.name: tool for tool in theirs}
        own = [*own, *theirs]
        for server, problem in mcp.problems.items():
            _log.warning("The tools of the MCP server %s are missing: %s", server, problem)
    named = {agent.model for agent in settings.agents.values() if agent.model and with_models}
    engine = EngineConfig(
        **_choice(opened, settings),
        agents=settings.agents,
        agent_models={name: _choice(_for_every_role(name, settings), settings) for name in named},
        tools=_marked(toolset.values(), settings),
        upload_tools=_upload_tools(settings, taken={tool.name for tool in own}),
        max_upload_bytes=round(settings.max_upload_mb * MB),
        instructions=settings.instructions.strip(),
        checks=plan_checks,
        rules=Rulebook([settings.rules]),
        specialists=settings.specialists,
        ceilings=CEILINGS.model_copy(update=settings.ceilings.model_dump(exclude_unset=True)),
        early_start=settings.early_start,
        allow_unapproved_writes=settings.allow_unapproved_writes,
        tool_timeout_s=settings.tool_timeout,
    )
    assembly = Assembly(engine, mcp)
    try:
        if not (mcp and mcp.problems):
            _check_specialists(engine)
            _check_agents(engine)
            _check_patterns(settings, engine)
    except ConfigError:
        assembly.close()
        raise
    return assembly


def _marked(tools: Iterable[Tool], settings: Settings) -> dict[str, Tool]:
    marked = {tool.name: tool for tool in tools}
    for name, tool in marked.items():
        if any(fnmatchcase(name, pattern) for pattern in settings.untrusted_tools):
            # A briefing would show its data to a planner that counts as having read nothing.
            marked[name] = replace(tool, untrusted=True, briefing=None)
    return marked


def _upload_tools(settings: Settings, taken: Collection[str]) -> UploadTools:
    @lru_cache(maxsize=256)
    def tools(store: FileStore | None, ids: tuple[str, ...]) -> dict[str, Tool]:
        from planfold.tools.artifacts import MAKERS
        from planfold.tools.files import upload_tools

        readers = upload_tools(
            store,
            ids,
            folder=settings.files,
            cache_folder=settings.data_folder / "cache",
            encoding=settings.files_encoding,
        )
        # The operator's own `sql` or `read_file` knows nothing of uploads.
        readers = [replace(t, name=f"uploads_{t.name}") if t.name in taken else t for t in readers]
        return _marked((tool for tool in (*readers, *MAKERS) if tool.name not in taken), settings)

    return lambda store, ids: tools(store, tuple(ids))


def _choice(models: Mapping[Role, Model], settings: Settings) -> ModelChoice:
    is_embedded = "planner" in models and is_local(models["planner"].name)
    return ModelChoice(
        models=models,
        step_kinds=settings.step_kinds or (["tool"] if is_embedded else KINDS),
        is_planner_embedded=is_embedded,
        answer_may_object=not (models and is_local(models["synthesizer"].name)),
    )


def _for_every_role(name: str, settings: Settings) -> dict[Role, Model]:
    return dict.fromkeys(ROLES, open_model(name, _model_options(settings)))


def open_models(settings: Settings, objects: Mapping[str, Any]) -> dict[Role, Model]:
    def named(setting: str) -> Any:
        return objects[setting] if setting in objects else getattr(settings, setting)

    chosen = {role: named(f"{role}_model") or named("model") for role in ROLES}
    if lacking := [role for role, model in chosen.items() if model is None]:
        if len(lacking) == len(ROLES):
            return {}
        raise ConfigError(f"There is no model for the {', '.join(lacking)}. Set `model` too.")
    options = _model_options(settings)
    # Roles that share a model share what has been learnt about its server.
    opened: dict[Any, Model] = {}
    for model in chosen.values():
        if _identity(model) not in opened:
            is_ready = hasattr(model, "complete") and hasattr(model, "cost")
            opened[_identity(model)] = model if is_ready else open_model(model, options)
    return {role: opened[_identity(model)] for role, model in chosen.items()}


def _identity(model: Any) -> Any:
    return model if isinstance(model, str) else id(model)


def _model_options(settings: Settings) -> ModelOptions:
    variables = {name: value.strip() for name, value in environment().items() if value.strip()}
    azure = variables.get("AZURE_OPENAI_ENDPOINT")
    azure_key = variables.get("AZURE_OPENAI_API_KEY") if azure else None
    return ModelOptions(
        base_url=variables.get("OPENAI_BASE_URL"),
        api_key=azure_key if azure else variables.get("OPENAI_API_KEY"),
        azure_endpoint=azure,
        azure_api_version=variables.get("OPENAI_API_VERSION"),
        timeout_s=settings.model_timeout,
        temperature=settings.temperature,
        max_reply_tokens=settings.max_reply_tokens,
        prices=settings.prices,
    )


def _check_specialists(engine: EngineConfig) -> None:
    for name, specialist in engine.specialists.items():
        for unknown in (
            tool
            for tool in specialist.tools or ()
            if tool not in engine.tools and tool not in engine.tools_for_uploads
        ):
            hint = suggest(unknown, engine.tools)
            raise ConfigError(f"The specialist {name} names {unknown}, which is no tool.{hint}")


def _check_agents(engine: EngineConfig) -> None:
    for name, agent in engine.agents.items():
        if agent.approve == "none" and not engine.allow_unapproved_writes:
            message = f"The agent {name} has `approve = none`"
            raise ConfigError(f"{message}, which `allow_unapproved_writes` forbids.")
        try:
            scoped(RunRequest(goal="Any goal", agent=name), engine)
        except RequestError as error:
            raise ConfigError(f"The agent {name} cannot run. {error}") from None


def _check_patterns(settings: Settings, engine: EngineConfig) -> None:
    """A misspelt name would guard nothing."""
    rules = [*settings.rules, *(rule for agent in engine.agents.values() for rule in agent.rules)]
    if not (rules or settings.untrusted_tools):
        return
    tools = engine.every_tool
    patterns = [("A rule", rule.tool) for rule in rules]
    for who, pattern in [*patterns, *(("`untrusted_tools`", n) for n in settings.untrusted_tools)]:
        if not any(fnmatchcase(name, pattern) for name in tools):
            raise ConfigError(f"{who} names {pattern}, which is no tool.{suggest(pattern, tools)}")
    for rule in rules:
        covered = [tool.parameters for name, tool in tools.items() if rule.covers(name)]
        known = {name for parameters in covered for name in parameters.get("properties", {})}
        takes_any = any(one.get("additionalProperties") for one in covered)
        for name in () if takes_any else sorted(rule.tested_for_trust - known):
            message = (
                f"A rule looks for {name} in `untrusted`, but it is no argument of {rule.tool}."
            )
            raise ConfigError(message + suggest(name, known))


def _check(name: str) -> PlanCheck:
    check: PlanCheck = imported(name)
    if not callable(check):
        raise ConfigError(f"The check {name} is not a function. Name one as FILE.py:function.")
    return check


def _tools(settings: Settings, own: list[Tool]) -> dict[str, Tool]:
    """The user's own tools first. One of them takes the place of a built-in one of its name."""
    toolset: dict[str, Tool] = {}
    for tool in own:
        other = toolset.setdefault(tool.name, tool)
        if other.run != tool.run:
            raise ConfigError(f"Two tools are named {tool.name}. Rename one: tool(f, name='...').")
    for tool in _built_in(settings):
        toolset.setdefault(tool.name, tool)
    return toolset


def _built_in(settings: Settings) -> list[Tool]:
    from planfold.tools.calculate import calculate
    from planfold.tools.clock import now
    from planfold.tools.python import python

    tools = [tool for tool in (calculate, now, python) if tool.name in settings.builtin_tools]
    if settings.files:
        from planfold.tools.files import file_tools

        cache = settings.data_folder / "cache"
        tools += file_tools(
            settings.files,
            output_folder=settings.output_folder,
            cache_folder=cache,
            encoding=settings.files_encoding,
        )
    elif settings.output_folder:
        from planfold.tools.files import write_tool

        tools.append(write_tool(settings.output_folder))
    if settings.files or {"export", "chart"} & {*settings.builtin_tools}:
        from planfold.tools.artifacts import MAKERS

        tools += [tool for tool in MAKERS if settings.files or tool.name in settings.builtin_tools]
    if settings.fetch:
        from planfold.tools.fetch import fetch_tool

        tools.append(fetch_tool(allow=settings.fetch_allow))
    if settings.searxng_url or settings.brave_api_key:
        from planfold.tools.search import web_search_tool

        key = settings.brave_api_key.get_secret_value() if settings.brave_api_key else None
        tools.append(web_search_tool(searxng_url=settings.searxng_url, brave_api_key=key))
    return tools
