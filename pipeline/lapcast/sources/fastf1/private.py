"""Patches FastF1's HTTP requests and authentication.

By default, FastF1 prompts for a password, has no request timeout, and logs an HTTP error as a
warning and continues. This is the only module that uses its private names.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import fastf1
import requests
from fastf1 import _api
from fastf1.exceptions import F1AuthError, FastF1CriticalError, RateLimitExceededError
from fastf1.internals.f1account import login, token_manager

from lapcast.common.errors import LapcastError
from lapcast.sources.download_errors import F1_ARCHIVE, build_download_error
from lapcast.sources.fastf1.account import get_credentials
from lapcast.sources.jolpica import client as jolpica_client

_settings_lock = threading.Lock()  # FastF1's settings are global
# Error messages by hash of the credentials. A wrong password is tried once, to avoid a lockout.
_sign_in_errors: dict[int, str] = {}


@dataclass
class SessionProxy:
    """A replacement for FastF1's HTTP session that adds timeouts and records errors.

    Attributes:
        session: FastF1's original HTTP session.
        jolpica: The client whose rate limit and progress callback apply.
        response_bodies: The bodies received from F1's archive, by topic.
        error: The error that aborted the download, if any.
        status_code: The status of the latest failed request to F1's own server.
    """

    session: requests.Session
    jolpica: jolpica_client.Client
    response_bodies: dict[str, bytes] = field(default_factory=dict)
    error: LapcastError | None = None
    status_code: int | None = None

    def get(self, url: str, **options: Any) -> requests.Response:
        """Send a GET request, as `requests.Session.get` does.

        Raises:
            FastF1CriticalError: The download is aborted, and `error` holds the cause.
        """
        if self.error:
            raise FastF1CriticalError  # the only exception type that FastF1 propagates
        if url.startswith(jolpica_client.DEFAULT_BASE_URL):
            self.jolpica.wait_for_rate_limit()
        if not url.startswith((_api.base_url, _api.base_url_mirror)):
            return self._send_request(url, options)[0]
        topic = PurePosixPath(url).stem
        self.jolpica.report_progress(topic)
        response, status_code = self._send_request(url, options)
        if status_code == 200:
            self.response_bodies[topic] = response.content
        elif url.startswith(_api.base_url):
            self.status_code = status_code  # FastF1 tries its mirror next
        elif not self._is_topic_absent(status_code):
            download_error = build_download_error(F1_ARCHIVE, self.status_code)
            self.error = type(download_error)(
                f"{download_error} {describe_sign_in_failure()}".strip()
            )
            raise FastF1CriticalError
        return response

    def _is_topic_absent(self, mirror_status_code: int | None) -> bool:
        """Return whether the race lacks this topic: a 403 or 404 after another topic succeeded."""
        is_absent = self.status_code in (403, 404) or (self.status_code, mirror_status_code) == (
            401,
            404,
        )
        return bool(self.response_bodies) and is_absent

    def _send_request(
        self, url: str, options: dict[str, Any]
    ) -> tuple[requests.Response, int | None]:
        options["timeout"] = jolpica_client.TIMEOUT_SECONDS
        try:
            response = self.session.get(url, **options)
            return response, response.status_code
        except RateLimitExceededError:
            self.error = build_download_error(F1_ARCHIVE, 429)
            raise
        except requests.RequestException:
            response = requests.Response()
            response.status_code = 599  # an error status, on which FastF1 tries its other sources
            return response, None


@contextmanager
def patch_fastf1(jolpica: jolpica_client.Client) -> Iterator[SessionProxy]:
    """Disable FastF1's prompt and cache, and yield the proxy that receives its requests.

    The library serves as the cache, and stores only complete races.
    """
    cache = fastf1.Cache
    with _settings_lock:
        fastf1.set_log_level("CRITICAL")
        proxy = SessionProxy(cache._requests_session, jolpica)
        with (
            cache.disabled(),
            _patch_attribute(cache, "_requests_session", proxy),
            _patch_attribute(cache, "_no_cached_warned", True),
            _patch_attribute(token_manager, "_default_auth_func", _request_token),
        ):
            yield proxy


def get_stored_token() -> str | None:
    """Return FastF1's stored F1 TV token if it is valid, without prompting."""
    token = token_manager.get_stored()
    with suppress(TypeError):  # a corrupt token file
        return token.value if token and token.is_valid() else None
    return None


def acquire_token() -> str | None:
    """Return the stored token, or sign in with `F1_USERNAME` and `F1_PASSWORD`; None on failure."""
    if stored_token := get_stored_token():
        return stored_token
    with suppress(F1AuthError):
        return str(token_manager.get(force_renew=True, auth_func=_request_token).value)
    return None


@contextmanager
def _patch_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _request_token() -> Any:
    credentials = get_credentials()
    if not credentials or hash(credentials) in _sign_in_errors:
        raise F1AuthError("Not signed in.")
    try:
        return login.login(*credentials)
    except F1AuthError as error:
        _sign_in_errors[hash(credentials)] = str(error)[:300]
        raise


def describe_sign_in_failure() -> str:
    """Return FastF1's reason for rejecting `F1_USERNAME` and `F1_PASSWORD`, or "" if it has not."""
    reason = _sign_in_errors.get(hash(get_credentials()))
    return "" if reason is None else f"Signing in as F1_USERNAME failed: {reason.rstrip('.')}."
