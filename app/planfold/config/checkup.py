"""Tries each part of a configuration on its own, so that one fault hides no other."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from tempfile import TemporaryFile
from typing import Any, Literal, NamedTuple

from planfold.blocking import wait_for
from planfold.config.assembly import Assembly, assemble, open_models
from planfold.config.settings import Settings, environment
from planfold.store import Store
from planfold.store.deliveries import Backlog
from planfold.tools.files import survey
from planfold.webhook import Webhook
from planfold_graphs.admission import admit
from planfold_graphs.contract.request import Limits, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConfigError, PlanfoldError
from planfold_graphs.llm.model import Message, Model, ModelRequest
from planfold_graphs.llm.strict import choice, record
from planfold_graphs.runtime.budget import Budget
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.gateway import CallOptions, Gateway
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.tools.invocation import invoke
from planfold_graphs.tools.tool import Tool, ToolContext

Level = Literal["ok", "note", "FAIL"]
Said = Iterator[tuple[Level, str]]

_MOST_NAMED = 10
_NO_TOOLS: dict[str, Any] = {
    **{name: [] for name in ("tools", "builtin_tools", "checks")},
    **dict.fromkeys(("files", "output_folder", "mcp", "searxng_url", "brave_api_key")),
    "fetch": False,
}
# Of the tools that are sure to change nothing, those that depend on something outside planfold.
_TRIALS = {"python": {"code": "1 + 1"}, "web_search": {"query": "planfold"}}


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


def findings(settings: Settings) -> Iterator[Finding]:
    """None of the user's own or MCP tools is called."""
    for subject, check in _checks(settings):
        try:
            yield from (Finding(level, subject, text) for level, text in check(settings))
        except PlanfoldError as error:
            yield Finding("FAIL", subject, str(error))


def _checks(settings: Settings) -> Iterator[tuple[str, Callable[[Settings], Said]]]:
    yield "model", _models
    yield "store", _store
    if settings.builtin_tools:
        yield "built-in tools", partial(_built_in, names=["builtin_tools"])
    for source in settings.tools:
        yield f"tools {source}", partial(_own_tools, source=source)
    for name, check in (("files", _files), ("output_folder", _output), ("mcp", _mcp)):
        if place := getattr(settings, name):
            yield f"{name} {place}", check
    if settings.fetch:
        yield "web", partial(_built_in, names=["fetch"])
    if settings.searxng_url or settings.brave_api_key:
        yield "web", partial(_built_in, names=["searxng_url", "brave_api_key"])
    for number, webhook in enumerate(settings.webhooks, 1):
        yield f"webhook {number} ({webhook.url.host})", partial(_webhook, webhook=webhook)
    for name in settings.checks:
        yield f"check {name}", partial(_plan_check, name=name)


def _models(settings: Settings) -> Said:
    models = open_models(settings, {})
    admit(RunRequest(goal="Any goal"), EngineConfig(models=models))  # says how to name a model
    for model in {model.name: model for model in models.values()}.values():
        roles = ", ".join(role for role, other in models.items() if other is model)
        try:
            Assembly(EngineConfig(models={"planner": model})).load_models()
            yield "ok", f"{model.name} ({roles}) {wait_for(_try_model(model))}"
        except PlanfoldError as error:
            yield "FAIL", f"{model.name} ({roles}): {error}"


async def _try_model(model: Model) -> str:
    journal, began = Journal(Run(id="")), time.monotonic()
    gateway = Gateway({"planner": model}, Budget(Limits(), journal, answers=False), journal)
    message = Message(role="user", content='Reply with this JSON: {"status":"ready"}')
    request = ModelRequest(role="planner", purpose="reply", messages=[message])
    schema = record(status=choice("ready"))
    await gateway.data(request, CallOptions(key="checkup", retries=0), "checkup", schema)
    calls = journal.run.usage.model_calls
    tries = f", at try {calls}" if calls > 1 else ""
    return f"gave a structured reply in {time.monotonic() - began:.1f} s{tries}."


def _store(settings: Settings) -> Said:
    with closing(Store(settings.db_url)) as store:
        yield "ok", f"{store.database.url} is in the current format, and can be written."
        for owner, name, error in wait_for(store.schedules.failing())[:_MOST_NAMED]:
            whose = f" of {owner}" if owner else ""
            yield "FAIL", f"The schedule {name}{whose} could not start its run. {error.message}"
        keys = {webhook.key for webhook in settings.webhooks}
        backlogs = wait_for(store.deliveries.backlogs())
        if left := sum(one.pending + one.failing for k, one in backlogs.items() if k not in keys):
            yield "note", f"{left} event(s) wait for a webhook that the settings no longer have."


def _webhook(settings: Settings, webhook: Webhook) -> Said:
    """Nothing is sent, since a receiver may act on it."""
    with closing(Store(settings.db_url)) as store:
        backlog = wait_for(store.deliveries.backlogs()).get(webhook.key, Backlog())
        error = wait_for(store.deliveries.last_error(webhook))
    if backlog.failing:
        yield "FAIL", f"{backlog.failing} event(s) could not be delivered yet: {error}"
    else:
        yield "ok", "No delivery is failing."
    if backlog.abandoned:
        yield "note", f"{backlog.abandoned} event(s) were given up after a day: {error}"
    if backlog.pending:
        yield "note", f"{backlog.pending} event(s) wait for a running service to send them."
    if webhook.owner and settings.owners and webhook.owner not in settings.owners:
        yield "FAIL", f"Its owner, {webhook.owner}, is none of those in `api_keys`."


def _tools_of(settings: Settings, **kept: Any) -> list[Tool]:
    alone = settings.model_copy(update={**_NO_TOOLS, **kept})
    return list(assemble(alone, with_models=False).engine.tools.values())


def _named(tools: list[Tool]) -> str:
    names = ", ".join(tool.name for tool in tools[:_MOST_NAMED]) or "no tools"
    return f"{names} and {len(tools) - _MOST_NAMED} more" if tools[_MOST_NAMED:] else names


def _built_in(settings: Settings, names: list[str]) -> Said:
    tools = _tools_of(settings, **{name: getattr(settings, name) for name in names})
    for tool in tools:
        if args := _TRIALS.get(tool.name):
            wait_for(invoke(tool, args, ToolContext(), settings.tool_timeout))
    yield "ok", _named(tools)


def _own_tools(settings: Settings, source: str) -> Said:
    tools = _tools_of(settings, tools=[source])
    # A name can clash only with one from a source that loads.
    for earlier in settings.tools[: settings.tools.index(source)]:
        try:
            _tools_of(settings, tools=[earlier])
        except PlanfoldError:
            continue
        _tools_of(settings, tools=[earlier, source])
    yield "ok", _named(tools)
    if silent := [tool for tool in tools if not tool.description.strip()]:
        yield "note", f"The planner has no description of {_named(silent)}. Add a docstring."
    if unknown := [tool for tool in tools if tool.effect == "undeclared"]:
        fix = "Wrap each as tool(it), or tool(it, writes=True)."
        yield "note", f"Never retried or put to a person: {_named(unknown)}. {fix}"


def _files(settings: Settings) -> Said:
    assert settings.files is not None
    cache = settings.data_folder / "cache"
    found = survey(settings.files, cache_folder=cache, encoding=settings.files_encoding)
    yield "ok", f"{found.documents} document(s), {found.tables} table(s)."
    kinds: dict[Level, list[str]] = {"FAIL": found.problems, "note": found.notes}
    for level, texts in kinds.items():
        yield from ((level, text) for text in texts[:_MOST_NAMED])
        if more := texts[_MOST_NAMED:]:
            yield level, f"and {len(more)} more like these."


def _output(settings: Settings) -> Said:
    assert settings.output_folder is not None
    tools, folder = (
        _tools_of(settings, output_folder=settings.output_folder),
        settings.output_folder,
    )
    nearest = next(place for place in (folder, *folder.resolve().parents) if place.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        message = f"{nearest} cannot be written: {error.strerror}. Name another folder."
        raise ConfigError(message) from None
    yield "ok", _named(tools)


def _mcp(settings: Settings) -> Said:
    from planfold.tools.mcp import McpServers

    assert settings.mcp is not None
    servers = McpServers(settings.mcp, environ=environment())
    try:
        tools = servers.connect()
    finally:
        servers.close()
    if tools or not servers.problems:
        yield "ok", _named(tools)
    for server, problem in servers.problems.items():
        yield "FAIL", f"{server}: {problem}"


def _plan_check(settings: Settings, name: str) -> Said:
    _tools_of(settings, checks=[name])
    yield "ok", "It loads."
