"""Access control middleware, which checks every HTTP request and WebSocket handshake."""

import secrets
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
SECRET_PARAMETER = "key"  # the query parameter that holds the secret
WRONG_SECRET_HTML = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="dark light">
<title>Scan again · Lapcast</title>
<body style="max-width: 26em; margin: 20vh auto; padding: 0 1em; font: 18px/1.4 system-ui">
<h1>Scan the code again</h1>
<p>Lapcast makes a new secret address each time it starts. Scan the QR code in its terminal,
or open the whole address that is printed there.</p>
</body>
</html>
"""


@dataclass(frozen=True)
class AccessPolicy:
    """The host names that the server accepts, and the secret that it requires."""

    hosts: tuple[str, ...] = LOOPBACK_HOSTS
    secret: str = ""  # if not empty, required of every request

    def is_valid_secret(self, candidate: str) -> bool:
        """Compare `candidate` with the secret in constant time."""
        return secrets.compare_digest(candidate.encode(), self.secret.encode())


def add_access_control(app: ASGIApp, policy: AccessPolicy) -> ASGIApp:
    """Wrap `app` in middleware that enforces `policy`."""

    async def check_access(scope: Scope, receive: Receive, send: Send) -> None:
        response = (
            None
            if scope["type"] == "lifespan"
            else _build_rejection_or_redirect(HTTPConnection(scope), policy)
        )
        if response and scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        return await (response or app)(scope, receive, send)

    return check_access


def _build_rejection_or_redirect(request: HTTPConnection, policy: AccessPolicy) -> Response | None:
    """Return a 403 or a redirect for `request`, or None if it may reach the application.

    Rejects unknown Host headers, as in DNS rebinding, cross-origin requests, and a wrong secret.
    """
    host = request.headers.get("host", "")
    hostname, _, port = host.partition(":")
    is_same_origin = request.headers.get("origin") in (None, f"http://{host}")
    if not is_same_origin or hostname.lower() not in policy.hosts:
        return PlainTextResponse("Lapcast does not answer at that address.", 403)
    if not policy.secret:
        return None
    cookie_name = f"lapcast-{port if port.isdecimal() else 80}"  # cookies are shared by ports
    if not policy.is_valid_secret(request.query_params.get(SECRET_PARAMETER, "")):
        return (
            None
            if policy.is_valid_secret(request.cookies.get(cookie_name, ""))
            else HTMLResponse(WRONG_SECRET_HTML, 403, {"Cache-Control": "no-store"})
        )
    if request.url.path != "/":
        return None
    # Move the secret into a cookie, so that it stays out of the URL and of bookmarks.
    redirect = RedirectResponse(f"/?{request.url.remove_query_params(SECRET_PARAMETER).query}")
    redirect.set_cookie(cookie_name, policy.secret, httponly=True)
    return redirect
