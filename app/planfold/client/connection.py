"""Requests to a service, made again where that is safe, with its errors raised as our own."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic_core import PydanticSerializationError, to_json

from planfold_graphs import errors
from planfold_graphs.contract.events import Event, parse_event
from planfold_graphs.errors import ConfigError, Issue, PlanError, PlanfoldError, RequestError

_ERRORS: dict[int, type[PlanfoldError]] = {
    401: ConfigError,
    403: ConfigError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.TooLargeError,
    422: RequestError,
    429: errors.BusyError,
}
# The service pings far more often, so a stream this quiet has lost its connection.
_SILENCE_SECONDS = 90
_FIRST_CONTACT_SECONDS = 1


class Unavailable(PlanfoldError):
    """The service did not answer, or is not ready."""

    code = "unavailable"


def route(*names: str) -> str:
    """A path under /v1, in which each name stays one segment."""
    if not all(names):
        raise RequestError("A name or an id is empty.")
    segments = (quote(name, safe="", errors="replace").replace(".", "%2E") for name in names)
    return "/".join(["/v1", *segments])


class Connection:
    def __init__(self, url: str, api_key: str | None, retry_seconds: float) -> None:
        if not re.fullmatch(r"https?://[^\s/]+\S*", url):
            raise ConfigError(f"{url!r} is not a service's URL, such as http://localhost:8000.")
        if api_key and not re.fullmatch(r"[!-~]+", api_key):
            raise ConfigError("The API key has a space or a character that is not plain ASCII.")
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            self._http = httpx2.AsyncClient(
                # As an OpenAI client would want it. Each route has its own /v1.
                base_url=url.rstrip("/").removesuffix("/v1"),
                headers=headers,
                timeout=httpx2.Timeout(_SILENCE_SECONDS, connect=10),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"response": [self._note_answer]},
            )
        except httpx2.InvalidURL as error:
            raise ConfigError(f"{url!r} is not a service's URL: {error}.") from None
        self._retry_seconds = retry_seconds
        self._has_answered = False

    async def call(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = True, **request: Any
    ) -> Any:
        """The JSON of the response. A request that is not `repeatable` arrives once at most."""
        return self._json(await self.send(method, path, body, repeatable=repeatable, **request))

    async def send(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = True, **request: Any
    ) -> httpx2.Response:
        try:
            content = None if body is None else to_json(body)
        except PydanticSerializationError as error:
            raise RequestError(f"The request is not JSON data: {error}") from None
        outage = _Outage(self._patience)
        while True:
            try:
                response = await self._http.request(method, path, content=content, **request)
                self._check(response)
                return response
            except UnicodeEncodeError as error:
                raise RequestError(f"The request is not valid text: {error}.") from None
            except (httpx2.TransportError, Unavailable) as error:
                if not repeatable and not isinstance(error, httpx2.ConnectError):
                    raise self._unavailable(error) from None
                await outage.pause(self._unavailable(error))

    async def events(self, run_id: str, after: int) -> AsyncGenerator[Event]:
        """Each event after `after`, once, until `run.finished`, over however many connections."""
        path, outage = route("runs", run_id, "events"), None
        is_over = False
        while True:
            problem = Unavailable(f"The stream of {run_id} keeps ending early.")
            try:
                headers = {"Last-Event-ID": str(after)}
                async with self._http.stream("GET", path, headers=headers) as response:
                    if not response.is_success:
                        await response.aread()
                    self._check(response)
                    async for line in _lines(response):
                        outage = None
                        if line.startswith(b"data:"):
                            event = parse_event(json.loads(line[5:]))
                            after, is_over = event.seq, event.type == "run.finished"
                            yield event
            except (httpx2.TransportError, Unavailable) as error:
                problem = self._unavailable(error)
            else:
                is_over = is_over or await self._ended_at(run_id, after)
            if is_over:
                return
            outage = outage or _Outage(self._patience)
            await outage.pause(problem)

    async def close(self) -> None:
        await self._http.aclose()

    async def _ended_at(self, run_id: str, seq: int) -> bool:
        run = await self.call("GET", route("runs", run_id))
        return bool(run["finished_at"] and run["last_seq"] <= seq)

    def _patience(self) -> float:
        """A service that has never answered is more likely a wrong URL than a restart."""
        if self._has_answered:
            return self._retry_seconds
        return min(self._retry_seconds, _FIRST_CONTACT_SECONDS)

    async def _note_answer(self, response: httpx2.Response) -> None:
        """Called once the headers are in, so a body that is cut off counts too."""
        self._has_answered = True

    def _check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        status = response.status_code
        if "problem+json" not in response.headers.get("content-type", ""):
            kind = Unavailable if status in (502, 503, 504) else PlanfoldError
            raise kind(f"{self._place} answered {status} {response.reason_phrase}.")
        problem = response.json()
        if issues := problem.get("issues"):
            raise PlanError([Issue(**issue) for issue in issues])
        code = problem.get("code")
        if status == 401 and "Authorization" not in self._http.headers:
            fix = "Give Client an `api_key`, or set PLANFOLD_API_KEY for the command line."
            raise ConfigError(f"{self._place} needs an API key. {fix}", code=code)
        kind = _ERRORS.get(status, Unavailable if status == 503 else PlanfoldError)
        raise (errors.NoModelError if code == "no_model" else kind)(problem["detail"], code=code)

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json() if response.content else None
        except ValueError:
            raise ConfigError(f"{self._place} is not a planfold service. Check the URL.") from None

    def _unavailable(self, error: Exception) -> Unavailable:
        if isinstance(error, Unavailable):
            return error
        cause = str(error) or type(error).__name__
        return Unavailable(f"Cannot reach {self._place}: {cause}. Is `planfold serve` running?")

    @property
    def _place(self) -> str:
        return str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")


class _Outage:
    def __init__(self, patience: Callable[[], float]) -> None:
        self._patience, self._delay = patience, 0.05
        self._since: float | None = None

    async def pause(self, problem: Unavailable) -> None:
        """Wait before the next try, or raise `problem` if the outage has gone on too long."""
        self._since = self._since or time.monotonic()
        if time.monotonic() + self._delay > self._since + self._patience():
            raise problem from None
        await asyncio.sleep(self._delay)
        self._delay = min(self._delay * 2, 2)


async def _lines(response: httpx2.Response) -> AsyncGenerator[bytes]:
    """Whole lines only. httpx2 would also split at Unicode's separators, which JSON may hold."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
