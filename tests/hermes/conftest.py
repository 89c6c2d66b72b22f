import socket

import pytest


@pytest.fixture
def port():
    """Bound but not listening, so that a server can take it and no other test is given it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
