"""The routes of runs."""

from typing import Annotated, Any, Literal

from fastapi import Body, Depends, Header, Query, Response
from fastapi.sse import EventSourceResponse

from planfold.api import examples, streams
from planfold.api.problems import documented
from planfold.api.routing import ONLY_ITS_PARAMETERS, Owner, Served, versioned_router
from planfold.store.records import no_such_run
from planfold_graphs.contract.reports import ModelCall, RunPage
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run

router = versioned_router("runs")

_STARTING = documented(404, 409, 413, 429)
_Status = Literal["queued", "running", "waiting", "completed", "partial", "failed", "cancelled"]


async def _start(
    request: Annotated[RunRequest, Body(openapi_examples=examples.GOALS | examples.PLANS)],
    service: Served,
    owner: Owner,
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(min_length=1, max_length=255, description="A repeat gets the first one's run."),
    ] = None,
) -> Run:
    run = await service.runs.submit(request, owner, idempotency_key)
    response.headers["Location"] = f"/v1/runs/{run.id}"
    return run


async def own_run_id(run_id: str, service: Served, owner: Owner) -> str:
    if await service.runs.owner_of(run_id) != owner:
        raise no_such_run(run_id)
    return run_id


async def _whole(run_id: str, service: Served, headers: dict[str, str] | None = None) -> Response:
    run = await service.runs.readings.json(run_id)
    return Response(run, media_type="application/json", headers=headers)


OwnRunId = Annotated[str, Depends(own_run_id)]
_Started = Annotated[Run, Depends(_start)]


@router.post("/runs", status_code=202, responses=_STARTING)
async def start_run(run: _Started) -> Run:
    """Start a run. It goes on whether or not anyone is connected."""
    return run


@router.post("/runs/stream", response_class=Response, responses=_STARTING | streams.DOCUMENTED)
async def stream_run(run: _Started, service: Served) -> EventSourceResponse:
    """Start a run, and follow its events."""
    return streams.event_stream(service, run.id)


@router.post("/runs/wait", response_model=Run, responses=_STARTING)
async def wait_for_run(run: _Started, service: Served) -> Response:
    """Start a run, and get it once it has ended or is `waiting` for a person."""
    await service.runs.settle(run.id)
    return await _whole(run.id, service, {"Location": f"/v1/runs/{run.id}"})


@router.get("/runs", dependencies=[ONLY_ITS_PARAMETERS])
async def list_runs(
    service: Served,
    owner: Owner,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
    status: _Status | None = None,
    strategy: str | None = None,
    search: Annotated[str | None, Query(description="Text that the goal holds.")] = None,
) -> RunPage:
    """Your runs, newest first, without their plans and outputs."""
    return await service.runs.page(
        owner, limit=limit, cursor=cursor, status=status, strategy=strategy, search=search
    )


@router.get("/runs/{run_id}", response_model=Run, responses=documented(404))
async def get_run(run_id: OwnRunId, service: Served) -> Response:
    """One run, with whole outputs."""
    return await _whole(run_id, service)


@router.delete("/runs/{run_id}", status_code=204, responses=documented(404))
async def delete_run(run_id: OwnRunId, service: Served) -> None:
    """Cancel a run if it is still going, and remove all trace of it."""
    await service.runs.delete(run_id)


@router.get(
    "/runs/{run_id}/events",
    response_class=Response,
    responses=documented(404) | streams.DOCUMENTED | streams.NOTHING_LEFT,
)
async def follow_run(
    run_id: OwnRunId,
    service: Served,
    last_event_id: Annotated[
        int, Header(ge=0, lt=2**31, description="The last `seq` that you have.")
    ] = 0,
) -> Response:
    """A run's events. The stream stays open while the run waits, and ends with `run.finished`."""
    if last_event_id and await service.runs.ended_by(run_id, last_event_id):
        return Response(status_code=204)
    return streams.event_stream(service, run_id, last_event_id)


@router.get("/runs/{run_id}/request", responses=documented(404))
async def get_request(run_id: OwnRunId, service: Served) -> dict[str, Any]:
    """All that the run was given but its `secrets`, as a body that would start it again."""
    return await service.runs.request_of(run_id)


@router.get("/runs/{run_id}/model-calls", responses=documented(404))
async def list_model_calls(run_id: OwnRunId, service: Served) -> list[ModelCall]:
    """What each model call was sent, and what came back."""
    return await service.runs.model_calls(run_id)


@router.post("/runs/{run_id}/cancel", response_model=Run, responses=documented(404))
async def cancel_run(run_id: OwnRunId, service: Served) -> Response:
    """Stop a run. Finished work is kept, and a run that has ended is left as it is."""
    await service.runs.worker.cancel(run_id)
    return await _whole(run_id, service)


@router.post("/runs/{run_id}/resume", response_model=Run, responses=documented(404, 409, 413))
async def resume_run(
    run_id: OwnRunId,
    decision: Annotated[Decision, Body(openapi_examples=examples.DECISIONS)],
    service: Served,
) -> Response:
    """Decide one of the run's `waiting_for`. The run goes on after the response."""
    await service.runs.decide(run_id, decision)
    return await _whole(run_id, service)
