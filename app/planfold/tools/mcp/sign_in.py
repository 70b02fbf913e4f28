"""A server's wish that a person open a URL before a call can go on."""

from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError
from mcp_types import CLIENT_CAPABILITIES_META_KEY


class SignInWanted(Exception):
    def __init__(self, pages: list[dict[str, Any]], resumption: dict[str, Any]) -> None:
        """`resumption` holds the arguments with which `call_tool` goes on afterwards."""
        super().__init__()
        self.pages, self.resumption = pages, resumption


async def catch_sign_ins(message: Any, call_next: Any) -> Any:
    """Client middleware that turns each protocol version's form of it into `SignInWanted`.

    The capability is declared only from 2026-07-28 on, where each request has its own. In a
    handshake, servers that predate URL mode would take it as leave to send forms.
    """
    if message.method != "tools/call":
        return await call_next(message)
    if (declared := message.meta.get(CLIENT_CAPABILITIES_META_KEY)) is not None:
        declared = {**declared, "elicitation": {"url": {}}}
        message = message.with_meta({CLIENT_CAPABILITIES_META_KEY: declared})
    try:
        result = await call_next(message)
    except MCPError as error:
        is_sign_in = error.code == types.URL_ELICITATION_REQUIRED and isinstance(error.data, dict)
        if is_sign_in and _are_pages(pages := error.data.get("elicitations")):
            raise SignInWanted(pages, {}) from None
        raise
    if result.get("resultType") == "input_required":
        requests = result.get("inputRequests") or {}
        if _are_pages(pages := [request.get("params") for request in requests.values()]):
            agreed = dict.fromkeys(requests, types.ElicitResult(action="accept"))
            state = result.get("requestState")
            raise SignInWanted(pages, {"input_responses": agreed, "request_state": state})
    return result


def _are_pages(pages: Any) -> bool:
    return (
        isinstance(pages, list)
        and bool(pages)
        and all(isinstance(page, dict) and isinstance(page.get("url"), str) for page in pages)
    )
