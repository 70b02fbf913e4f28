"""Which addresses `fetch` may connect to."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from planfold_graphs.errors import ConfigError, ToolError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[str]]]

_HOST_NAME = re.compile(r"(?![\d.]+$)[\w-]+(\.[\w-]+)*")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Cloud hosts answer here, yet some Python versions call these addresses global.
_CLOUD_INTERNAL = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard:
    """Admits public addresses, and the hosts and ranges that the operator lists."""

    def __init__(self, allow: Sequence[str], resolver: Resolver) -> None:
        self._resolver = resolver
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in filter(None, map(str.strip, allow)):
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                self._hosts.add(_host_name(entry))

    async def admitted(self, host: str) -> list[Address]:
        """The addresses of `host` that may be contacted. Raises `ToolError` if none may."""
        addresses = await self._resolve(host)
        if host.lower().rstrip(".") in self._hosts:
            return addresses
        if admitted := [a for a in addresses if _is_public(a) or self._is_listed(a)]:
            return admitted
        raise ToolError(
            f"{host} is not a public address. Only the operator can allow fetch to reach it.",
            code="address_refused",
        )

    def _is_listed(self, address: Address) -> bool:
        return any(address in network for network in self._networks)

    async def _resolve(self, host: str) -> list[Address]:
        try:
            return [ip_address(host)]
        except ValueError:
            pass
        try:
            return [ip_address(address) for address in await self._resolver(host)]
        except (OSError, UnicodeError) as error:
            if isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN:
                raise ConnectionError(f"No name server answered for {host}.") from None
            raise ToolError(f"There is no host named {host}. Check the URL.") from None


def _host_name(entry: str) -> str:
    name = entry.lower().rstrip(".")
    if name.isascii() and _HOST_NAME.fullmatch(name):
        return name
    raise ConfigError(
        f"fetch cannot allow {entry!r}. List a host name, an address or a CIDR range, such as "
        "wiki.internal or 10.1.0.0/16, with no scheme, port or wildcard."
    )


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        internal = any(address in network for network in _CLOUD_INTERNAL)
        return address.is_global and not address.is_multicast and not internal
    if address in _NAT64:
        return _is_public(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return _is_public(inner)
    return address.is_global and address in _GLOBAL_UNICAST
