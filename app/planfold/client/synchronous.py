"""The client for code that is not async. Each method is the async client's, waited for."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from planfold.blocking import iterate, wait_for
from planfold.client.asynchronous import DEFAULT_URL, AsyncClient

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(method(self._client, *args, **kwargs))

    return call


def _iterated(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        return iterate(method(self._client, *args, **kwargs))

    return call


class Client:
    """A planfold service. It has the methods of `AsyncClient`, which describes them."""

    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._client = AsyncClient(url, api_key, retry_seconds=retry_seconds)

    start = _blocking(AsyncClient.start)
    run = _blocking(AsyncClient.run)
    stream = _iterated(AsyncClient.stream)
    events = _iterated(AsyncClient.events)
    wait = _blocking(AsyncClient.wait)
    get = _blocking(AsyncClient.get)
    runs = _blocking(AsyncClient.runs)
    resume = _blocking(AsyncClient.resume)
    cancel = _blocking(AsyncClient.cancel)
    delete = _blocking(AsyncClient.delete)
    model_calls = _blocking(AsyncClient.model_calls)
    upload = _blocking(AsyncClient.upload)
    files = _blocking(AsyncClient.files)
    file = _blocking(AsyncClient.file)
    delete_file = _blocking(AsyncClient.delete_file)
    artifact = _blocking(AsyncClient.artifact)
    threads = _blocking(AsyncClient.threads)
    thread = _blocking(AsyncClient.thread)
    delete_thread = _blocking(AsyncClient.delete_thread)
    plan = _blocking(AsyncClient.plan)
    validate = _blocking(AsyncClient.validate)
    edit = _blocking(AsyncClient.edit)
    recipes = _blocking(AsyncClient.recipes)
    recipe = _blocking(AsyncClient.recipe)
    save_recipe = _blocking(AsyncClient.save_recipe)
    export_recipe = _blocking(AsyncClient.export_recipe)
    import_recipe = _blocking(AsyncClient.import_recipe)
    delete_recipe = _blocking(AsyncClient.delete_recipe)
    schedules = _blocking(AsyncClient.schedules)
    schedule = _blocking(AsyncClient.schedule)
    save_schedule = _blocking(AsyncClient.save_schedule)
    delete_schedule = _blocking(AsyncClient.delete_schedule)
    memories = _blocking(AsyncClient.memories)
    memory = _blocking(AsyncClient.memory)
    set_block = _blocking(AsyncClient.set_block)
    add_lesson = _blocking(AsyncClient.add_lesson)
    delete_memory = _blocking(AsyncClient.delete_memory)
    tools = _blocking(AsyncClient.tools)
    strategies = _blocking(AsyncClient.strategies)
    agents = _blocking(AsyncClient.agents)
    info = _blocking(AsyncClient.info)
    close = _blocking(AsyncClient.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
