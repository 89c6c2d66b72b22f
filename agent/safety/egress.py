"""The egress policy: which hosts tools may reach. The shell's proxy and the web tools share it."""

import asyncio
import copy
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

from agent.tool import Admit
from profiles.base.errors import HermesError
from profiles.base.threads import PersonalThreads
from profiles.settings.sections import Boundaries

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

LOOKUPS_EACH = 8
_RESOLVE_SECONDS = 10
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Not public, though `is_global` says so in some versions of Python.
_SPECIAL = tuple(
    ip_network(block)
    for block in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")
)


class EgressRefused(HermesError):
    """The boundaries forbid this host. Trying again will not help."""


class ConsentNeeded(EgressRefused):
    """The person has not agreed to this site."""


class Egress:
    """The allowed domains and networks, and the DNS look-ups that are checked against them."""

    def __init__(self, boundaries: Boundaries, resolver: Resolver | None = None) -> None:
        self._domains = [_domain_rule(text) for text in boundaries.allowed_domains]
        self._networks = [_network_rule(text) for text in boundaries.allowed_networks]
        self._resolver = resolver
        # A name whose server never answers holds a thread for many seconds.
        self._threads = PersonalThreads(LOOKUPS_EACH)
        self.person = ""
        self._admit: Admit | None = None

    def of(self, person: str, admit: Admit | None = None) -> Self:
        """The same policy, for connections that are made for this person."""
        personal = copy.copy(self)
        personal.person, personal._admit = person, admit
        return personal

    async def admit(self, host: str, port: int) -> bool:
        """Call it before `addresses`, since a name can carry data to whoever resolves it."""
        return bool(self._admit and self.may_allow(host) and await self._admit(host, port))

    def may_allow(self, host: str) -> bool:
        """False if `addresses` would refuse it, as far as that shows without a look-up."""
        name = canonical(host)
        return self.allows_host(name) and (not _literal(name) or self.allows_address(name))

    async def addresses(self, host: str, port: int) -> list[str]:
        """Resolve `host` once. Dial only what this returns, and never the name again."""
        name = canonical(host)
        if not self.allows_host(name):
            raise EgressRefused(
                f"{name} is not among the allowed domains. "
                "The owner can add it to boundaries.allowed_domains."
            )
        found = [name] if _literal(name) else await self._resolve(name, port)
        if allowed := [address for address in dict.fromkeys(found) if self.allows_address(address)]:
            return allowed
        raise EgressRefused(
            f"{name} is at a private, loopback or otherwise non-public address. "
            "The owner can allow it in boundaries.allowed_networks."
        )

    def allows_host(self, host: str) -> bool:
        name = canonical(host)
        return not self._domains or any(
            name == domain or (wildcard and name.endswith(f".{domain}"))
            for domain, wildcard in self._domains
        )

    def allows_address(self, text: str) -> bool:
        address = _literal(text)
        if address is None:
            return False
        if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
            address = IPv4Address(address.packed[-4:])
        return _is_public(address) or any(address in network for network in self._networks)

    async def _system_resolver(self, name: str, port: int) -> Sequence[str]:
        found = await self._threads.run(
            self.person, socket.getaddrinfo, name, port, 0, socket.SOCK_STREAM
        )
        return [str(address[0]) for *_, address in found]

    async def _resolve(self, name: str, port: int) -> Sequence[str]:
        resolve = self._resolver or self._system_resolver
        try:
            async with asyncio.timeout(_RESOLVE_SECONDS):
                if found := await resolve(name, port):
                    return found
        except OSError:
            pass
        raise HermesError(f"Cannot find the host {name}. Check its spelling, or try again later.")


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = address.is_multicast or any(address in block for block in _SPECIAL)
    return address.is_global and not special


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    """The address that `host` spells, in any way that C reads: 127.1, 0x7f000001, 0177.0.0.1."""
    try:
        return ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return None


def canonical(host: str) -> str:
    """One spelling for each host, so that the name judged is the name resolved."""
    import idna

    name = host.removeprefix("[").removesuffix("]").lower()
    try:
        name = (name if name.isascii() else idna.encode(name, uts46=True).decode()).removesuffix(
            "."
        )
    except UnicodeError:
        name = ""
    is_name = re.fullmatch(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", name)
    if (is_name or ":" in name) and (address := _literal(name)):
        return str(address)
    if not is_name:
        raise EgressRefused(f"{host[:100]!r} is not a host name. Check the address.")
    return name


def _domain_rule(text: str) -> tuple[str, bool]:
    try:
        return canonical(text.removeprefix("*.")), text.startswith("*.")
    except EgressRefused:
        raise HermesError(
            f"boundaries.allowed_domains has {text!r}, which is not a domain. "
            "Write it as example.com or *.example.com, with no scheme, port or path."
        ) from None


def _network_rule(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise HermesError(
            f"boundaries.allowed_networks has {text!r}, which is not an address or a range. "
            "Write it as 10.0.0.5 or 10.0.0.0/24."
        ) from None
