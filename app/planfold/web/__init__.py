"""Serves the console and the API's reference: static files that use the API as any client does."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_OWN_FILES_ONLY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_POLICY = (
    *_OWN_FILES_ONLY,
    "img-src 'self' data:",
    # With no policy allowed, the browser refuses every way of turning text into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
# Swagger UI writes markup, and its style sheet holds its icons.
_DOCS_POLICY = (*_OWN_FILES_ONLY, "img-src 'self' data:")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Checked at each load, so that an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
}
# Python takes these from the machine, and some Windows machines call a script plain text.
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        policy = _DOCS_POLICY if path == "docs.html" else _POLICY
        response.headers.update({**_HEADERS, "Content-Security-Policy": "; ".join(policy)})
        if media_type := _TYPES.get(Path(path).suffix):
            response.headers["Content-Type"] = media_type
        return response


def add_console(app: FastAPI) -> None:
    """The pages need no key, since they hold no data."""
    files = _Files(directory=Path(__file__).with_name("static"))

    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    async def docs(request: Request) -> Response:
        return await files.get_response("docs.html", request.scope)

    app.add_route("/", page, include_in_schema=False)
    app.add_route("/docs", docs, include_in_schema=False)
    app.mount("/console", files)
