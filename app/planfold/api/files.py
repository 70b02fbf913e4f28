"""The routes of uploads and artifacts."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from planfold.api.problems import documented
from planfold.api.routing import ONLY_ITS_PARAMETERS, Owner, Served, versioned_router
from planfold.api.runs import OwnRunId
from planfold.runs.files import Download
from planfold_graphs.basics.limits import FILES_A_RUN
from planfold_graphs.contract.reports import Upload, UploadPage
from planfold_graphs.errors import RequestError, TooLargeError

router = versioned_router("files")

# Room for a form's boundaries and headers.
_FORM_BYTES = 16_000
_HOW = "Send one file as multipart/form-data, in the field `file`: curl -F file=@sales.csv"
_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
_CONTENT: dict[int | str, Any] = {200: {"content": {"*/*": {"schema": _BINARY}}}}
# A browser saves it. One that shows it all the same gives it no script and no origin.
_INERT = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@router.post(
    "/files",
    status_code=201,
    responses=documented(413),
    dependencies=[ONLY_ITS_PARAMETERS],
    openapi_extra={
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
    },
)
async def upload_file(
    request: Request,
    service: Served,
    owner: Owner,
    response: Response,
    transient: Annotated[
        bool, Query(description="Delete it with the last run that has it.")
    ] = False,
) -> Upload:
    """Store a file, for the `files` of your requests."""
    files = service.runs.files
    form = await _form(request, files.most_bytes)
    try:
        if not isinstance(file := form.get("file"), UploadFile):
            raise RequestError(f"The form has no file named `file`. {_HOW}")
        name = (file.filename or "").replace("%22", '"')  # as forms escape it
        upload = await files.add(owner, name, file.file, is_transient=transient)
    finally:
        await form.close()
    response.headers["Location"] = f"/v1/files/{upload.id}"
    return upload


@router.get("/files", dependencies=[ONLY_ITS_PARAMETERS])
async def list_files(
    service: Served,
    owner: Owner,
    limit: Annotated[int, Query(ge=1, le=200)] = FILES_A_RUN,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
    ids: Annotated[list[str] | None, Query(alias="id", description="Only these.")] = None,
) -> UploadPage:
    """Your uploads, newest first."""
    return await service.runs.files.page(owner, limit, cursor, ids)


@router.get("/files/{file_id}", response_class=Response, responses=documented(404) | _CONTENT)
async def get_file(file_id: str, service: Served, owner: Owner) -> Response:
    """An upload, as it was sent."""
    return _saved(await service.runs.files.upload(owner, file_id))


@router.delete("/files/{file_id}", status_code=204, responses=documented(404))
async def delete_file(file_id: str, service: Served, owner: Owner) -> None:
    """Remove an upload, even if a run, a recipe or a schedule needs it."""
    await service.runs.files.delete(owner, file_id)


@router.get(
    "/runs/{run_id}/artifacts/{name}", response_class=Response, responses=documented(404) | _CONTENT
)
async def get_artifact(run_id: OwnRunId, name: str, service: Served) -> Response:
    """One of the run's `artifacts`."""
    return _saved(await service.runs.files.artifact(run_id, name))


def _saved(file: Download) -> Response:
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Length": str(file.size),
    }
    return StreamingResponse(file.parts, media_type=file.media_type, headers=headers | _INERT)


class _Parser(MultiPartParser):
    is_whole = False

    def on_end(self) -> None:
        self.is_whole = True


async def _form(request: Request, most_bytes: int) -> FormData:
    """A file of over 1 MB goes to the disk as it comes."""

    def check(size: int) -> None:
        if size > most_bytes + _FORM_BYTES:
            raise TooLargeError.of_upload("The file", most_bytes)

    async def body() -> AsyncGenerator[bytes]:
        size = 0
        async for chunk in request.stream():
            check(size := size + len(chunk))
            yield chunk

    check(int(request.headers.get("content-length", 0)))
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError(f"The body is no form. {_HOW}")
    parser = _Parser(request.headers, body(), max_files=1, max_fields=10)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise RequestError(f"{error.message} {_HOW}") from None
    except ClientDisconnect:
        raise RequestError("The connection closed before the body was whole.") from None
    if not parser.is_whole:
        await form.close()
        raise RequestError("The form is cut off: it has no closing boundary.")
    return form
