"""What every route under /v1 shares: its caller, its service and a checked body."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from planfold.api.problems import Refusal, documented
from planfold.service import Service
from planfold_graphs.admission import explain
from planfold_graphs.basics.blocking import in_thread_if_large
from planfold_graphs.basics.limits import NESTING
from planfold_graphs.basics.values import nesting, shrink
from planfold_graphs.contract.request import Limits, RunRequest
from planfold_graphs.errors import RequestError

BODY_BYTES = 2 * 1024 * 1024
_UNKNOWN_FIELDS = 100
_TOO_DEEP = f"The body is nested more than {NESTING} deep. Flatten it."
_BEARER = HTTPBearer(auto_error=False, description="Needed where the service has API keys.")


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            # First, so that a stranger's body is never read.
            authorization = request.headers.get("authorization", "")
            request.state.owner = request.app.state.keys.owner_of(authorization)
            if self.body_field:
                request = await _with_parsed_body(request, self.body_field.field_info.annotation)
            return await handle(request)

        return guarded


def versioned_router(tag: str, errors: tuple[int, ...] = (401, 403, 422, 503)) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=_GuardedRoute,
        dependencies=[Depends(_BEARER)],
        responses=documented(*errors),
    )


class _Parsed(Request):
    """Hands FastAPI the body's model, which it would otherwise validate on the event loop."""

    parsed: BaseModel

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> Any:
        return self.parsed


async def _with_parsed_body(request: Request, model: Any) -> Request:
    """The body is read as JSON, even if `curl -d` called it a form."""
    body = await bounded_body(request)
    headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
    request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
    ready = _Parsed(request.scope, request.receive)
    ready.parsed = await in_thread_if_large(body, lambda: _validated(_json_object(body), model))
    return ready


def _validated(data: dict[str, Any], model: type[BaseModel]) -> BaseModel:
    if model.model_config.get("extra") == "forbid":
        # Only the first few are named, and to list thousands would hold up every other caller.
        known = model.model_fields
        for name in [name for name in data if name not in known][_UNKNOWN_FIELDS:]:
            del data[name]
    try:
        return model.model_validate(data)
    except ValidationError as error:
        names = [
            *model.model_fields,
            *(Limits.model_fields if "limits" in model.model_fields else ()),
            *(RunRequest.model_fields if "request" in model.model_fields else ()),
        ]
        raise RequestError(explain(error.errors(include_url=False), names)) from None


async def bounded_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_BYTES:
                message = "The body is over 2 MB. Put large data where a tool can read it."
                raise Refusal(413, "too_large", message)
    except ClientDisconnect:
        raise RequestError("The connection closed before the body was whole.") from None
    return bytes(body)


def _json_object(body: bytes) -> dict[str, Any]:
    if not body.strip():
        raise RequestError("The body is empty. Send a JSON object.")
    try:
        data = json.loads(body)
        if nesting(data) > NESTING:
            raise RequestError(_TOO_DEEP)
        # Python reads NaN, 1e999 and half a surrogate pair, which could never be written back.
        json.dumps(data, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise RequestError(_TOO_DEEP) from None
    except ValueError as error:
        raise RequestError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise RequestError("The body must be a JSON object.")
    return data


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _owner(request: Request) -> str | None:
    owner: str | None = request.state.owner
    return owner


async def _refuse_other_parameters(request: Request) -> None:
    """A misnamed filter would list too much, and a misnamed cursor the first page for ever."""
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            there = ", ".join(known)
            raise RequestError(f"`{shrink(name, 100)}` is not a parameter. There are: {there}.")


ONLY_ITS_PARAMETERS = Depends(_refuse_other_parameters)
Served = Annotated[Service, Depends(_service)]
Owner = Annotated[str | None, Depends(_owner)]
