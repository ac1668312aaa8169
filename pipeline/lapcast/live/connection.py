"""Negotiate a SignalR Core connection and open its WebSocket."""

import logging
import ssl
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import requests
from websockets.sync.client import ClientConnection, connect

from lapcast.sources.feed.protocol import MAX_LINE_BYTES

# The debug log of `websockets` would contain the token.
SILENT_LOGGER = logging.Logger("websockets", logging.CRITICAL)
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
MAX_REDIRECTS = 3
MAX_QUEUED_FRAMES = 2_000
HTTP_TIMEOUT_SECONDS = 10


class HubError(Exception):
    """The hub refused the connection, or redirected it in a way that is not allowed."""


def open_socket(url: str, token: str | None) -> ClientConnection:
    """Negotiate with the hub at `url` and return its WebSocket.

    `token` is sent only to that hub. A redirect supplies its own token for the next hub.

    Raises:
        HubError: On a negotiation error, an insecure redirect or over `MAX_REDIRECTS` redirects.
    """
    with requests.Session() as http:
        http.trust_env = urlsplit(url).hostname not in LOOPBACK_HOSTS
        for _ in range(MAX_REDIRECTS + 1):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            negotiate_url = _build_url(url, "/negotiate", negotiateVersion="1")
            # Sets the session cookie.
            http.options(negotiate_url, timeout=HTTP_TIMEOUT_SECONDS, allow_redirects=False)
            response = http.post(
                negotiate_url, headers=headers, timeout=HTTP_TIMEOUT_SECONDS, allow_redirects=False
            )
            response.raise_for_status()
            negotiation = response.json()
            if "error" in negotiation:
                raise HubError(str(negotiation["error"])[:200])
            if "url" not in negotiation:
                return _connect_websocket(
                    http, _build_url(url, id=_get_connection_token(negotiation)), headers
                )
            if urlsplit(negotiation["url"]).scheme not in ("https", urlsplit(url).scheme):
                raise HubError("redirect to an address that is not HTTPS")
            url, token = negotiation["url"], negotiation.get("accessToken")
    raise HubError(f"too many redirects (over {MAX_REDIRECTS})")


def _get_connection_token(negotiation: dict[str, str]) -> str:
    # The first protocol version has no `connectionToken`.
    return negotiation.get("connectionToken") or negotiation["connectionId"]


def _build_url(url: str, path: str = "", **query: str) -> str:
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query)) | query
    return parts._replace(path=parts.path.rstrip("/") + path, query=urlencode(query)).geturl()


def _connect_websocket(
    http: requests.Session, url: str, headers: dict[str, str]
) -> ClientConnection:
    cookie = http.prepare_request(requests.Request("GET", url)).headers.get("Cookie")
    # SignalR has its own pings.
    return connect(
        f"ws{url.removeprefix('http')}",
        ssl=_create_ssl_context(http, url) if url.startswith("https") else None,
        additional_headers=headers | ({"Cookie": str(cookie)} if cookie else {}),
        proxy=True if http.trust_env else None,
        max_size=4 * MAX_LINE_BYTES,
        max_queue=MAX_QUEUED_FRAMES,
        ping_interval=None,
        close_timeout=0.5,
        logger=SILENT_LOGGER,
    )


def _create_ssl_context(http: requests.Session, url: str) -> ssl.SSLContext:
    """Create a context with the negotiation's CA bundle, since some Python builds have none."""
    verify = http.merge_environment_settings(url, {}, None, None, None)["verify"]
    ca_path = verify if isinstance(verify, str) else requests.adapters.DEFAULT_CA_BUNDLE_PATH  # type: ignore[attr-defined]
    if Path(ca_path).is_dir():
        return ssl.create_default_context(capath=ca_path)
    return ssl.create_default_context(cafile=ca_path)
