"""A schedule as callers send it and see it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from planfold_graphs.contract.fields import Record, Time
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import RunSummary
from planfold_graphs.errors import Error

DUE_AT = "due_at"


class ScheduleSource(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    cron: str = Field(
        max_length=1000, description="Minute, hour, day, month, weekday and, optionally, second."
    )
    timezone: str = Field("UTC", max_length=100, description="Such as Europe/Paris.")
    request: RunRequest = Field(description="What to run. It is given `params.due_at`.")

    @field_validator("request")
    @classmethod
    def _can_be_kept(cls, request: RunRequest) -> RunRequest:
        if request.secrets:
            fix = "Have the tool read its own credentials"
            raise ValueError(
                f"a schedule takes no `secrets`, as it would keep them for ever. {fix}"
            )
        if DUE_AT in request.params:
            raise ValueError(f"leave out `params.{DUE_AT}`, which the schedule gives each run")
        return request


class Schedule(Record):
    name: str
    cron: str
    timezone: str
    in_words: str = Field(description="How `cron` is read.")
    request: dict[str, Any]
    next_at: Time
    skipped: int = Field(default=0, description="Times that came while the last run was open.")
    last_run: RunSummary | None = None
    error: Error | None = Field(default=None, description="Why the last time started no run.")


class ScheduleList(Record):
    schedules: list[Schedule]
