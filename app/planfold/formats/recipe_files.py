"""A recipe as YAML, for review in git."""

from typing import Any

from planfold.formats.yaml_text import read_yaml, write_yaml
from planfold_graphs.basics.limits import PLAN_STEPS
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.errors import RequestError
from planfold_graphs.recipes.model import Recipe

_FIELDS = ("description", "params", "files", "plan")


def recipe_as_yaml(recipe: Recipe) -> str:
    data = recipe.model_dump(mode="json", include={*_FIELDS})
    return write_yaml({name: value for name, value in data.items() if value})


def recipe_in_yaml(text: str, most_steps: int = PLAN_STEPS) -> dict[str, Any]:
    """The fields of a `RecipeSource`, not yet validated. Raises `RequestError`."""
    if not isinstance(data := read_yaml(text, most_steps), dict):
        raise RequestError(
            "A recipe file is a YAML mapping with `plan`, `params` and `description`."
        )
    for name in data:
        if name not in _FIELDS:
            hint = " Put it under `plan`." if name == "steps" else suggest(name, _FIELDS)
            raise RequestError(f"`{name[:100]}` is not a field of a recipe file.{hint}")
    if data.get("plan") is None:
        raise RequestError("The recipe file has no `plan`.")
    return {name: value for name, value in data.items() if value is not None}
