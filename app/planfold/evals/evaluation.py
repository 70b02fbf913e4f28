"""Every case under every strategy and model: what is to run, and running what is left of it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from planfold.config.assembly import Assembly, assemble
from planfold.config.settings import Settings
from planfold.evals.cases import Case
from planfold.evals.outcomes import Results, TrialResult
from planfold.evals.subject import recipes_in, subject_digest
from planfold.evals.trials import BARE, Trial, run_trial
from planfold.runs.service import Runs
from planfold.store import Store
from planfold.tools.files import file_tools
from planfold_graphs.admission import admit
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import RequestError
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.strategies import STRATEGIES

_OUTAGES_IN_A_ROW = 3


def trials_of(
    cases: Sequence[Case],
    settings: Settings,
    folder: Path,
    *,
    strategies: Sequence[str],
    models: Sequence[str | None],
    repeats: int,
    request: Mapping[str, Any],
) -> list[Trial]:
    """Case by case, so that all have had the same cases whenever the evaluation stops."""
    options = _options_of(strategies, request.get("options", {}))
    subject = subject_digest(settings, folder)
    has_recipes = any("recipe" in fields for fields in (request, *(c.request for c in cases)))
    recipes = asyncio.run(recipes_in(settings)) if has_recipes else {}
    trials = []
    for case, model, strategy in product(cases, dict.fromkeys(models), options):
        fields = {**request, **case.request}
        for name, shared in {**request, "options": options[strategy]}.items():
            if name in ("options", "limits", "params"):
                fields[name] = {**shared, **case.request.get(name, {})}
        recipe = recipes.get(fields.get("recipe", ""))
        given = digest(case.model_dump(), fields, recipe, subject, strategy, model)
        common: dict[str, Any] = {"case": case, "strategy": strategy, "model": model}
        trials += [
            Trial(key=f"{given}-{number}", number=number, fields=fields, **common)
            for number in range(1, repeats + 1)
        ]
    order = {case.id: position for position, case in enumerate(cases)}
    return sorted(trials, key=lambda trial: (trial.number, order[trial.case.id]))


def _options_of(strategies: Sequence[str], given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each strategy, with those of the options that it has."""
    options: dict[str, dict[str, Any]] = {}
    for name in strategies:
        if name not in (known := [*STRATEGIES, BARE]):
            hint = suggest(name, known) or f" There are: {', '.join(known)}."
            raise RequestError(f"There is no strategy {name}.{hint}")
        own = STRATEGIES[name].options.model_fields if name != BARE else {}
        options[name] = {option: value for option, value in given.items() if option in own}
    for option in given:
        if not any(option in taken for taken in options.values()):
            raise RequestError(f"{option} is not an option of {' or '.join(options)}.")
    return options


async def evaluate(
    trials: Sequence[Trial],
    settings: Settings,
    results: Results,
    *,
    concurrency: int,
    on_outcome: Callable[[TrialResult], None],
) -> None:
    """Run `trials` into `results`. Nothing runs unless every one of them can.

    A run that the model's server failed is not kept, and a few in a row end the evaluation.
    """
    with ExitStack() as stack:
        assemblies: dict[str | None, Assembly] = {}
        for model in dict.fromkeys(trial.model for trial in trials):
            assembly = assemble(settings.model_copy(update={"model": model}))
            assemblies[model] = stack.enter_context(closing(assembly))
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="planfold-eval-")))
        store = stack.enter_context(closing(Store(settings.db_url, settings.lease_seconds)))
        engines = await _engines(trials, assemblies, store, scratch)
        for assembly in assemblies.values():
            assembly.load_models()
        waiting, outages = iter(trials), 0

        async def work() -> None:
            nonlocal outages
            for trial in waiting:
                runs = Runs(engines[trial.model, trial.case.id], store)
                outcome = await run_trial(trial, runs)
                await runs.worker.drain(1)
                if not outcome.is_outage:
                    results.add(outcome)
                on_outcome(outcome)
                outages = outages + 1 if outcome.is_outage else 0
                if outages >= _OUTAGES_IN_A_ROW:
                    return

        workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(trials)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                if not worker.cancelling():
                    worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)


async def _engines(
    trials: Sequence[Trial], assemblies: Mapping[str | None, Assembly], store: Store, scratch: Path
) -> dict[tuple[str | None, str], EngineConfig]:
    """An engine for each model and case, which has admitted the case under every strategy."""
    engines: dict[tuple[str | None, str], EngineConfig] = {}
    for trial in {(t.model, t.case.id, t.strategy): t for t in trials}.values():
        case, engine = trial.case, assemblies[trial.model].engine
        if case.documents:
            engine = _with_documents(engine, case.documents, scratch)
        engines[trial.model, case.id] = engine
        try:
            admit(await Runs(engine, store).recipes.resolved(trial.request, None), engine)
        except RequestError as error:
            raise RequestError(f"The case {case.id}: {error}") from None
    return engines


def _with_documents(
    engine: EngineConfig, documents: Mapping[str, str], scratch: Path
) -> EngineConfig:
    """`engine`, with file tools that see these documents and no others."""
    folder = scratch / digest(documents)
    folder.mkdir(exist_ok=True)
    for name, text in documents.items():
        (folder / name).write_text(text, encoding="utf-8")
    tools = file_tools(folder, cache_folder=scratch / "cache")
    return replace(engine, tools={**engine.tools, **{tool.name: tool for tool in tools}})
