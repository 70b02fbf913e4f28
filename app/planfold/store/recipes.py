"""Each owner's recipes."""

import json

from sqlalchemy import ColumnElement, delete, select

from planfold.store.database import Database
from planfold.store.tables import recipes
from planfold_graphs.recipes.saved import SavedRecipe


class RecipeRecords:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def put(self, owner: str | None, name: str, recipe: SavedRecipe) -> None:
        row = {"owner": owner or "", "name": name, "recipe": recipe.model_dump_json()}
        query = self._db.upsert(recipes, row, "recipe")
        await self._db.write(lambda connection: connection.execute(query).rowcount)

    async def get(self, owner: str | None, name: str) -> SavedRecipe | None:
        query = select(recipes.c.recipe).where(_this(owner, name))
        text = await self._db.read(lambda connection: connection.scalar(query))
        return None if text is None else _parsed(text)

    async def all(self, owner: str | None) -> dict[str, SavedRecipe]:
        query = select(recipes.c.name, recipes.c.recipe).where(recipes.c.owner == (owner or ""))
        return await self._db.read(
            lambda connection: {name: _parsed(text) for name, text in connection.execute(query)}
        )

    async def names(self, owner: str | None) -> list[str]:
        query = select(recipes.c.name).where(recipes.c.owner == (owner or ""))
        return await self._db.read(lambda connection: list(connection.scalars(query)))

    async def delete(self, owner: str | None, name: str) -> bool:
        """Whether it was there."""
        query = delete(recipes).where(_this(owner, name))
        return bool(await self._db.write(lambda connection: connection.execute(query).rowcount))


def _this(owner: str | None, name: str) -> ColumnElement[bool]:
    return (recipes.c.owner == (owner or "")) & (recipes.c.name == name)


def _parsed(text: str) -> SavedRecipe:
    return SavedRecipe.model_validate(json.loads(text))
