"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.types import Scope

from planfold_graphs import errors
from planfold_graphs.admission import explain
from planfold_graphs.basics.values import shrink
from planfold_graphs.errors import Issue, PlanfoldError

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause and, where there is one, the fix.")
    code: str = Field(description="A stable name for the cause.")
    issues: list[Issue] | None = Field(None, description="Why a plan cannot run.")


class Refusal(PlanfoldError):
    """A request that is turned away before it reaches a run."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


# The first that fits applies.
_STATUSES = (
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.TooLargeError, 413),
    (errors.BusyError, 429),
    (errors.RequestError | errors.BudgetError, 422),
    (errors.ModelError, 502),
    (PlanfoldError, 503),
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}


def status_of(error: PlanfoldError) -> int:
    fitting = (status for kind, status in _STATUSES if isinstance(error, kind))
    return error.status if isinstance(error, Refusal) else next(fitting)


def problem(
    error: PlanfoldError, scope: Scope, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """The error as a problem, or in the form of the protocol that the path speaks."""
    status, forms = status_of(error), scope["app"].state.error_forms
    headers = {**_HEADERS.get(status, {}), **(headers or {})}
    if form := next((forms[path] for path in forms if scope["path"].startswith(path)), None):
        return JSONResponse(form(error), 400 if status == 422 else status, headers)
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=str(error).encode(errors="replace").decode(),
        code=error.code,
        issues=error.issues if isinstance(error, errors.PlanError) else None,
    )
    shown = body.model_dump(exclude=set() if body.issues else {"issues"})
    return JSONResponse(shown, status, headers, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """These errors, for a route's entry in the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {s: {"description": HTTPStatus(s).phrase, "content": content} for s in statuses}


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(PlanfoldError)
    async def known(request: Request, error: PlanfoldError) -> JSONResponse:
        return problem(error, request.scope)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        # The first part of each place is "path", "query" or "header".
        details = [{**detail, "loc": detail["loc"][1:]} for detail in error.errors()]
        return problem(errors.RequestError(explain(details)), request.scope)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        asked = f"{request.method} {shrink(request.scope['path'], 200)}"
        message = f"{error.detail}: {asked}. /docs lists the routes."
        return problem(Refusal(error.status_code, code, message), request.scope, error.headers)

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        message = "The service failed unexpectedly. Its log has the cause."
        # uvicorn closes the connection after this, so the client must not use it again.
        return problem(
            Refusal(500, "internal_error", message), request.scope, {"Connection": "close"}
        )
