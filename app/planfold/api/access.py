"""Who may call the service, and from where."""

import hashlib
import hmac
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from planfold.api.problems import Refusal, problem
from planfold.config.settings import Settings
from planfold_graphs.basics.values import shrink

_PROBES = ("/healthz", "/readyz")


class Keys:
    def __init__(self, pairs: Iterable[SecretStr]) -> None:
        split = (pair.get_secret_value().partition(":") for pair in pairs)
        self._owners = [(_hashed(key), owner.strip()) for owner, _, key in split]

    def owner_of(self, authorization: str) -> str | None:
        """None where the service has no keys. Raises `Refusal`."""
        if not self._owners:
            return None
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise Refusal(401, "unauthorized", "Send an API key: `Authorization: Bearer KEY`.")
        given = _hashed(key)
        # Every key is compared, and as a hash, so that the time taken tells nothing.
        owners = [owner for known, owner in self._owners if hmac.compare_digest(known, given)]
        if not owners:
            raise Refusal(401, "unauthorized", "This API key is not one of the service's.")
        return owners[0]


def _hashed(key: str) -> bytes:
    return hashlib.sha256(key.strip().encode()).digest()


class OwnSiteOnly:
    """Without keys, a page on another site must not reach the service through a browser."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._hosts = {"localhost", settings.host, *map(str.lower, settings.allowed_hosts)}
        self._origins = settings.cors_origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guarded = scope["type"] == "http" and scope["path"] not in _PROBES
        refusal = self._refusal(Headers(scope=scope)) if is_guarded else None
        await (problem(refusal, scope) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Refusal | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        if not self._is_own(host):
            fix = "Add its name to the setting `allowed_hosts`, or set API keys."
            return Refusal(403, "foreign_host", f"The host {shrink(host, 100)} is unknown. {fix}")
        if origin is None or origin.partition("://")[2] == host:
            return None
        if origin in self._origins or "*" in self._origins:
            return None
        message = f"Pages from {shrink(origin, 100)} may not call this service."
        return Refusal(403, "foreign_origin", f"{message} Add it to the setting `cors_origins`.")

    def _is_own(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            # DNS rebinding needs a name, so an address is safe.
            return name in self._hosts or bool(ip_address(name))
        except ValueError:
            return False
