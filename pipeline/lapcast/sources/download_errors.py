"""Download errors and their user-facing messages."""

from lapcast.common.errors import LapcastError

F1_ARCHIVE = "F1's archive"
OPEN_ARCHIVE = "The open archive"
SIGN_IN_HINT = (
    "With F1 TV, sign in by running `python -m fastf1 auth f1tv --authenticate`, "
    "or set F1_USERNAME and F1_PASSWORD."
)
PUBLICATION_HINT = (
    "The open archive usually has a race an hour after its end, and Jolpica within two days."
)
REASON_BY_STATUS = {
    None: "cannot be reached. Check your network connection and try again.",
    401: "needs a sign-in (401).",
    403: "refuses this connection (403), as it may a VPN or a cloud host. Try another network.",
    404: "does not have this (404).",
    429: "has had too many requests (rate limit). Try again in an hour; the download will resume.",
}


class DownloadError(LapcastError):
    """A service did not return the requested data."""


def build_download_error(service: str, status_code: int | None) -> DownloadError:
    """Build the error for a failed request.

    Args:
        service: The service's display name, which starts the message.
        status_code: The HTTP status code, or None if there was no response.
    """
    reason = REASON_BY_STATUS.get(status_code, f"failed (HTTP {status_code}). Try again later.")
    return DownloadError(
        f"{service} {reason}" + f" {SIGN_IN_HINT}" * ((service, status_code) == (F1_ARCHIVE, 401))
    )
