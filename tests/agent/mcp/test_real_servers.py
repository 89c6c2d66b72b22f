"""The reference server on each transport, and the Python SDK's, which speaks a newer protocol."""

import asyncio
import contextlib

import pytest

from tests import node
from tests.bot import OWNER
from tests.commands import hermes
from tests.waiting import until

# The reference server would listen on every interface.
ON_LOOPBACK = """
import net from "node:net";
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", ...rest);
};
"""


@contextlib.asynccontextmanager
async def everything(transport, port, tmp_path):
    (preload := tmp_path / "loopback.mjs").write_text(ON_LOOPBACK)
    words = ("node", "--import", preload, node.program("mcp-server-everything"), transport)
    process = await asyncio.create_subprocess_exec(
        "env",
        f"PORT={port}",
        *words,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        await process.stderr.readuntil(f"port {port}".encode())
        yield
    finally:
        process.kill()
        await process.wait()


@pytest.mark.slow
async def test_the_reference_server_on_stdio(idle_bot, home):
    settings = {"command": node.program("mcp-server-everything"), "unasked": "*"}
    bot = await idle_bot.start(mcp_servers={"all": settings})
    # A search waits only so long for a server, which a busy machine can outlast.
    await bot.hurry(lambda: "mcp_all_get_sum" in bot.app.tools.names, step=0.1)
    assert "mcp_all_get_sum" in await bot.use(OWNER, "find_tools", query="sum of two numbers")
    assert "is 5" in await bot.use(OWNER, "mcp_all_get_sum", a=2, b=3)
    assert "Bad arguments" in await bot.use(OWNER, "mcp_all_get_sum", a=2)
    assert "temperature" in await bot.use(
        OWNER, "mcp_all_get_structured_content", location="Chicago"
    )
    assert "[Link to " in await bot.use(OWNER, "mcp_all_get_resource_links", count=1)
    assert "plaintext resource" in await bot.use(OWNER, "mcp_all_get_resource_reference")

    result = await bot.use(OWNER, "mcp_all_get_tiny_image")
    [image] = (home.profiles / "default/workspace/received").iterdir()
    assert image.name in result
    assert image.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_the_reference_server_over_http_through_a_restart(idle_bot, port, tmp_path):
    settings = {"url": f"http://127.0.0.1:{port}/mcp", "unasked": "*"}
    async with everything("streamableHttp", port, tmp_path):
        bot = await idle_bot.start(mcp_servers={"all": settings})
        assert await bot.use(OWNER, "mcp_all_echo", message="one") == "Echo: one"
    async with everything("streamableHttp", port, tmp_path):
        assert await bot.use(OWNER, "mcp_all_echo", message="two") == "Echo: two"
    assert "Nothing ran" in await bot.use(OWNER, "mcp_all_echo", message="three")
    assert "cannot be reached" in (await hermes("mcp", "test", "all")).err


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_the_reference_server_over_the_older_sse(idle_bot, port, tmp_path):
    settings = {"url": f"http://127.0.0.1:{port}/sse", "unasked": "*"}
    async with everything("sse", port, tmp_path):
        bot = await idle_bot.start(mcp_servers={"all": settings})
        assert await bot.use(OWNER, "mcp_all_echo", message="one") == "Echo: one"


@contextlib.asynccontextmanager
async def served(app, port):
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, ws="none"))
    server.capture_signals = contextlib.nullcontext
    serving = asyncio.create_task(server.serve())
    try:
        await until(lambda: server.started)
        yield
    finally:
        server.should_exit = True
        await serving


async def test_a_newer_server_behind_a_token_announces_changes(idle_bot, port):
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context
    from starlette.responses import Response

    server = MCPServer("newer")

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "It is new.", name="grown")
        await context.notify_tools_changed()
        return context.protocol_version

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        known = (b"authorization", b"Bearer the-right-one") in scope.get("headers", ())
        allowed = known or scope["type"] != "http"
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    def settings(token):
        headers = {"Authorization": f"Bearer {token}"}
        return {"url": f"http://127.0.0.1:{port}/mcp", "headers": headers, "unasked": "*"}

    async with served(app, port):
        servers = {"newer": settings("the-right-one"), "wrong": settings("another-one")}
        bot = await idle_bot.start(mcp_servers=servers)
        assert await bot.use(OWNER, "mcp_newer_grow") >= "2026-07-28"
        await until(lambda: "mcp_newer_grown" in bot.app.tools.names)
        assert await bot.use(OWNER, "mcp_newer_grown") == "It is new."
        assert "HTTP 401). Check the token" in (await hermes("mcp", "test", "wrong")).err
        await bot.stop()
