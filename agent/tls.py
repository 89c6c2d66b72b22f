"""Which certificates an HTTP client with one fixed server has to load."""

import ssl


def trust_for(url: str) -> ssl.SSLContext | bool:
    """Reading them is nearly all that a client costs, and plain HTTP needs none: it trusts none."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.startswith("http://") else True
