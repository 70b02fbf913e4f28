"""A recipe as callers send it and see it."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from planfold_graphs.basics.limits import FILES_A_RUN
from planfold_graphs.contract.fields import Open, Record
from planfold_graphs.plan.model import Names, Plan


class RecipeSource(BaseModel):
    """One of `run_id` and `plan` is needed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    run_id: str | None = Field(None, description="A run whose completed steps to take.")
    # Data that is no plan gets this far, so that all its issues can be reported together.
    plan: Plan | dict[str, Any] | list[Any] | None = Field(None, union_mode="left_to_right")
    description: str | None = Field(None, description="By default, the run's goal.")
    params: dict[str, Any] = Field(
        {}, description="Each parameter's default. Where the plan has that value, it takes over."
    )
    at: dict[str, str | list[str]] = Field(
        {}, description="For a parameter, the only places that it takes, such as `s2.courier`."
    )
    files: Names | None = Field(
        None, max_length=FILES_A_RUN, description="The ids of uploads. By default, the run's."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.run_id is None) == (self.plan is None):
            raise ValueError("give either a `run_id` or a `plan`")
        return self


class RecipeSummary(Record):
    name: str
    description: str | None = None
    params: dict[str, Any] = Field(default={}, description="The parameters that have a default.")
    required: list[str] = Field(default=[], description="The parameters that have none.")


class Recipe(RecipeSummary):
    plan: Annotated[Plan, Open]
    files: list[str] = Field(default=[], description="For a run that has no files of its own.")


class RecipeList(Record):
    recipes: list[RecipeSummary]
