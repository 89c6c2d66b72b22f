import asyncio
import socket

import pytest
from aiohttp import web

from agent.sandbox.proxy import Proxy
from tests.agent.sandbox.shells import Shell, loopback_egress, require
from tests.standins.server import Server


class Site(Server):
    def __init__(self):
        self.requests = []

    def routes(self):
        return [web.route("*", "/{path:.*}", self.echo)]

    async def echo(self, request):
        self.requests.append(request)
        return web.Response(body=await request.read() or f"{request.path_qs}\n".encode())

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


async def test_allowed_hosts_are_reached_plainly_and_by_tunnel(shell, site):
    finished = await shell(
        """set -e
        curl -sS "http://allowed.test:$1/plain?a=1"
        curl -sS --proxytunnel "http://www.allowed.test:$1/tunnel"
        head -c 2000000 /dev/urandom > sent
        curl -sS -T sent "http://allowed.test:$1/" | cmp - sent""",
        site.port,
    )
    assert (finished.output, finished.exit_code) == ("/plain?a=1\n/tunnel\n", 0)
    assert finished.used_network
    assert not [name for name in site.requests[0].headers if name.lower().startswith("proxy")]


async def test_each_request_of_one_client_is_judged(shell, site):
    finished = await shell("curl -sS http://allowed.test:$1/a http://other.test:$1/b", site.port)
    assert "other.test is not among the allowed domains" in finished.output
    assert [request.path for request in site.requests] == ["/a"]


async def test_nothing_passes_beside_the_proxy(shell, site):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        finished = await shell(
            """curl -sS --proxytunnel http://other.test:$1/ || echo tunnel-refused
            : > /dev/tcp/127.0.0.1/$1 || echo direct-refused
            curl -sS --noproxy '*' --tcp-fastopen http://127.0.0.1:$1/ || echo fast-refused
            echo x > /dev/udp/127.0.0.1/$2""",
            site.port,
            udp.getsockname()[1],
        )
        with pytest.raises(BlockingIOError):
            udp.recv(1)
    assert {"tunnel-refused", "direct-refused", "fast-refused"} <= set(finished.output.split())
    assert site.requests == []
    assert not finished.used_network


async def test_a_landlock_shells_sockets_are_tied_to_this_machine(home):
    shell = Shell(await require("landlock"), home)
    script = f"""
        use Socket;
        socket(S, AF_INET, SOCK_STREAM, 0) or die;
        print unpack("Z*", getsockopt(S, SOL_SOCKET, {socket.SO_BINDTODEVICE}));
        print " untied" if setsockopt(S, SOL_SOCKET, {socket.SO_BINDTODEVICE}, "\\0");
        print " ipv6" if socket(T, AF_INET6, SOCK_STREAM, 0);
    """
    assert (await shell('perl -e "$1"', script)).output == "lo"


async def test_read_only_has_no_network(shell, site):
    attempts = [": > /dev/tcp/127.0.0.1/$1", '[ -n "$http_proxy" ]']
    assert await shell.succeeding(attempts, site.port, read_only=True) == []


@pytest.mark.parametrize(
    ("head", "answer"),
    [
        ("nonsense", "400"),
        ("GET / HTTP/1.1", "400"),
        ("GET file:///notes HTTP/1.1", "400"),
        ("CONNECT allowed.test HTTP/1.1", "400"),
        ("CONNECT allowed.test:99999 HTTP/1.1", "400"),
        ("CONNECT other.test:{site} HTTP/1.1", "403 other.test is not among"),
        ("GET http://allowed.test@other.test:{site}/ HTTP/1.1", "403"),
        ("CONNECT allowed.test:{closed} HTTP/1.1", "502 allowed.test does not answer"),
        ("GET http://allowed.test:{site} HTTP/1.1\r\nHost: other.test", "200"),
    ],
)
async def test_the_proxy_answers_whatever_it_is_sent(site, head, answer):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        serving = asyncio.create_task(Proxy(loopback_egress()).serve(listener))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(
            f"{head}\r\n\r\n".format(site=site.port, closed=closed.getsockname()[1]).encode()
        )
        assert (await reader.read()).decode().startswith(f"HTTP/1.1 {answer}")
        writer.close()
        assert not serving.done()
        serving.cancel()
        await asyncio.wait([serving])
    assert all(request.host.startswith("allowed.test") for request in site.requests)
