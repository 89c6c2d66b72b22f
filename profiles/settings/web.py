"""Settings of the web tools."""

from pydantic import SecretStr

from profiles.settings.fields import BaseUrl, Section


class WebSettings(Section):
    searxng_url: BaseUrl | None = None
    """The root of a SearXNG server. When it is set, searches go there."""
    brave_api_key: SecretStr | None = None
    """A key of the Brave Search API, which is used unless searxng_url is set."""
    brave_url: BaseUrl = "https://api.search.brave.com"
    """The root of the Brave Search API."""
    duckduckgo_url: BaseUrl | None = None
    """In place of `https://html.duckduckgo.com`, which is used when neither of those is set."""
