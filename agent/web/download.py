"""One GET, within the egress policy and limits on size, time and redirects."""

import asyncio
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from agent.safety.egress import ConsentNeeded, Egress
from profiles.base.errors import HermesError

SECONDS = 30
MAX_REDIRECTS = 8
MAX_BYTES = 5 * 2**20
MAX_PDF_BYTES = 25 * 2**20
_REDIRECTS = (301, 302, 303, 307, 308)
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)")
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; HermesGateway)"}


@dataclass(frozen=True, slots=True)
class Download:
    """The response to a GET, cut off at the size limit."""

    url: str  # after redirects
    status: int
    media_type: str
    charset: str | None
    data: bytes
    complete: bool


def parse_url(text: str) -> URL:
    text = text.strip()
    try:
        url = URL(f"https://{text}" if _BARE_HOST.match(text) else text)
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError:
        pass
    raise HermesError("That is not a web address. Write one that starts with http:// or https://.")


async def download(
    egress: Egress, url: URL, *, trusted: bool = False, headers: Mapping[str, str] | None = None
) -> Download:
    """`trusted` and `headers` hold for the first server only, not for one that it redirects to."""
    origin = url.origin()
    try:
        async with asyncio.timeout(SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                first = url.origin() == origin
                resolver = None
                if not (trusted and first):
                    await egress.admit(url.raw_host or "", url.port or 0)
                    # Checked here, because aiohttp asks no resolver about an IP literal.
                    resolver = _PinnedResolver(
                        await egress.addresses(url.raw_host or "", url.port or 0)
                    )
                answer = await _get(url, resolver, headers if first else None)
                if isinstance(answer, Download):
                    return answer
                url = parse_url(str(url.join(answer)))
    except ConsentNeeded as error:
        raise HermesError(f"{error} To ask for it, read {str(url)[:500]} itself.") from None
    except TimeoutError:
        raise HermesError(f"{url.raw_host} did not answer within {SECONDS} s.") from None
    except aiohttp.ClientSSLError:
        raise HermesError(f"{url.raw_host} has no valid TLS certificate.") from None
    except aiohttp.ClientConnectorError:
        raise HermesError(f"Cannot connect to {url.raw_host}. Try again later.") from None
    except (aiohttp.ClientError, ValueError):
        raise HermesError(f"{url.raw_host} gave a broken answer, or none.") from None
    raise HermesError(f"The address redirects more than {MAX_REDIRECTS} times.")


async def _get(
    url: URL, resolver: AbstractResolver | None, headers: Mapping[str, str] | None
) -> Download | URL:
    """The answer, or where it redirects to. A session of its own carries nothing over."""
    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
            headers=_HEADERS,
            max_field_size=2**16,  # real sites send longer headers than the default allows
        ) as session,
        session.get(url, headers=headers, allow_redirects=False) as response,
    ):
        if response.status in _REDIRECTS and "Location" in response.headers:
            return URL(response.headers["Location"])
        data, limit = bytearray(), MAX_BYTES
        # The chunks are decompressed as they are read, so the limit also stops a bomb.
        async for chunk in response.content.iter_chunked(2**16):
            data += chunk
            limit = MAX_PDF_BYTES if data.startswith(b"%PDF-") else MAX_BYTES
            if len(data) > limit:
                break
        kind = (response.content_type, response.charset)
        return Download(str(url), response.status, *kind, bytes(data[:limit]), len(data) <= limit)


class _PinnedResolver(AbstractResolver):
    """A resolver that gives the addresses already checked, so that no name is resolved twice."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass
