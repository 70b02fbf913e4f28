"""The routes of recipes."""

from typing import Annotated

from fastapi import Body, Request, Response

from planfold.api import examples
from planfold.api.problems import documented
from planfold.api.routing import Owner, Served, bounded_body, versioned_router
from planfold.api.runs import own_run_id
from planfold.formats.recipe_files import recipe_as_yaml, recipe_in_yaml
from planfold.text import decode_text
from planfold_graphs.admission import parse_recipe_source
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ConfigError, RequestError
from planfold_graphs.recipes.model import Recipe, RecipeList, RecipeSource

router = versioned_router("recipes")

_YAML = "application/yaml"
_YAML_BODY = {"content": {_YAML: {"schema": {"type": "string"}}}}


@router.get("/recipes")
async def list_recipes(service: Served, owner: Owner) -> RecipeList:
    """Your recipes, by name, without their plans."""
    return await service.runs.recipes.list(owner)


@router.get("/recipes/{name}", responses=documented(404))
async def get_recipe(name: str, service: Served, owner: Owner) -> Recipe:
    """One recipe. Start a run with `recipe` and `params` to execute it."""
    return await service.runs.recipes.get(owner, name)


@router.put("/recipes/{name}", responses=documented(404, 409, 413))
async def save_recipe(
    name: str,
    source: Annotated[RecipeSource, Body(openapi_examples=examples.RECIPES)],
    service: Served,
    owner: Owner,
) -> Recipe:
    """Save a plan, or the steps that worked in a run, in the place of any recipe of this name."""
    if source.run_id is not None:
        await own_run_id(source.run_id, service, owner)
    return await service.runs.recipes.save(owner, name, source)


@router.delete("/recipes/{name}", status_code=204, responses=documented(404))
async def delete_recipe(name: str, service: Served, owner: Owner) -> None:
    """Remove a recipe. Runs that were started from it go on."""
    await service.runs.recipes.delete(owner, name)


@router.get(
    "/recipes/{name}/yaml", response_class=Response, responses={200: _YAML_BODY} | documented(404)
)
async def export_recipe(name: str, service: Served, owner: Owner) -> Response:
    """A recipe as a YAML file."""
    recipe = await service.runs.recipes.get(owner, name)
    text = await in_thread(lambda: recipe_as_yaml(recipe))
    return Response(text, media_type=f"{_YAML}; charset=utf-8")


@router.put(
    "/recipes/{name}/yaml",
    responses=documented(413),
    openapi_extra={"requestBody": {"required": True, **_YAML_BODY}},
)
async def import_recipe(name: str, request: Request, service: Served, owner: Owner) -> Recipe:
    """Save the recipe in a YAML file, which is the body."""
    try:
        text = decode_text(await bounded_body(request), "The body")
    except ConfigError as error:
        raise RequestError(str(error)) from None
    most_steps = service.engine.ceilings.max_steps
    source = await in_thread(lambda: parse_recipe_source(recipe_in_yaml(text, most_steps)))
    return await service.runs.recipes.save(owner, name, source)
