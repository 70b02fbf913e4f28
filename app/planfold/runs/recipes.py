"""Saving and finding recipes, and running them by name. Another owner's is not found."""

from planfold.runs.files import Files
from planfold.store import Store
from planfold.store.records import Stored
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract.reports import PlanReport
from planfold_graphs.contract.request import RunRequest, checked_name
from planfold_graphs.drafting import check_plan
from planfold_graphs.errors import ConflictError, NotFoundError, PlanError
from planfold_graphs.plan.validation import PlanBounds, validated
from planfold_graphs.recipes.distilling import steps_that_worked
from planfold_graphs.recipes.model import Recipe, RecipeList, RecipeSource, RecipeSummary
from planfold_graphs.recipes.parameters import parameters_of, with_parameters
from planfold_graphs.recipes.saved import SavedRecipe, reliances
from planfold_graphs.runtime.config import EngineConfig


class Recipes:
    def __init__(self, engine: EngineConfig, store: Store, files: Files) -> None:
        self._engine, self._store, self._files = engine, store, files

    async def save(self, owner: str | None, name: str, source: RecipeSource) -> Recipe:
        """Takes it that the caller may see the run. Raises `RequestError`."""
        checked_name(name, "recipe")
        if source.files:
            await self._files.find(owner, source.files)
        run = await self._store.runs.load(source.run_id) if source.run_id else None
        saved = await in_thread(lambda: _made(source, run, self._engine))
        await self._store.recipes.put(owner, name, saved)
        return saved.shown(name)

    async def get(self, owner: str | None, name: str) -> Recipe:
        return (await self._saved(owner, name)).shown(name)

    async def list(self, owner: str | None) -> RecipeList:
        found = await self._store.recipes.all(owner)
        shown = (dict(found[name].shown(name)) for name in sorted(found))
        return RecipeList(recipes=[RecipeSummary.model_validate(fields) for fields in shown])

    async def delete(self, owner: str | None, name: str) -> None:
        if not await self._store.recipes.delete(owner, checked_name(name, "recipe")):
            raise await self._not_found(owner, name)

    async def resolved(self, request: RunRequest, owner: str | None) -> RunRequest:
        """The request with its recipe's plan, which it keeps whatever becomes of the recipe."""
        if request.recipe is None:
            return request
        saved = await self._saved(owner, request.recipe)
        if saved.files and not request.files:
            try:
                theirs = request.model_copy(update={"files": saved.files})
                request = await self._files.attached(theirs, owner)
            except NotFoundError as error:
                fix = "Give the run `files` of its own, or save the recipe again."
                raise NotFoundError(
                    f"The recipe {request.recipe} needs an upload. {error} {fix}"
                ) from None
        tools = self._engine.with_files(request.files).tools_with(request.memory)
        return await in_thread(lambda: saved.applied_to(request, tools))

    async def check(self, request: RunRequest, owner: str | None) -> PlanReport:
        """The report on a request's plan or recipe."""
        try:
            ready = await self.resolved(request, owner)
        except PlanError as error:
            return PlanReport(valid=False, issues=error.issues)
        history = await self._store.turns.history(owner, request.thread_id)
        return await in_thread(lambda: check_plan(ready, self._engine, history))

    async def _saved(self, owner: str | None, name: str) -> SavedRecipe:
        if saved := await self._store.recipes.get(owner, checked_name(name, "recipe")):
            return saved
        raise await self._not_found(owner, name)

    async def _not_found(self, owner: str | None, name: str) -> NotFoundError:
        hint = suggest(name, await self._store.recipes.names(owner))
        return NotFoundError(f"There is no recipe {name}.{hint}")


def _made(source: RecipeSource, stored: Stored | None, engine: EngineConfig) -> SavedRecipe:
    tools, files = engine.every_tool, source.files
    plan, goal, inherited = source.plan, None, {}
    if stored:
        if not (run := stored.folded()).has_ended:
            raise ConflictError(f"The run {run.id} is {run.status}. Save it once it has ended.")
        goal, inherited = run.goal, stored.request.params
        files = run.files if files is None else files
        given = [*inherited.values(), *source.params.values()]
        plan = steps_that_worked(run, stored.entries, tools, given)
    # The operator's checks need a request, so they are made when the recipe is run.
    bounds = PlanBounds(tools=tools, params=None, max_steps=engine.ceilings.max_steps)
    steps, defaults = with_parameters(
        validated(plan, bounds).steps, source.params, source.at, tools
    )
    used = parameters_of(steps)
    return SavedRecipe(
        description=source.description or goal,
        params={name: value for name, value in inherited.items() if name in used} | defaults,
        plan=validated(steps, bounds),
        tools=reliances(steps, tools),
        files=files or [],
    )
