"""Detects F1 TV credentials without importing FastF1, which takes a second."""

import os

from platformdirs import user_data_path

TOKEN_PATH = user_data_path("fastf1") / "f1auth_token.json"


def get_credentials() -> tuple[str, str] | None:
    """Return `F1_USERNAME` and `F1_PASSWORD`, or None unless both are set."""
    username, password = os.environ.get("F1_USERNAME"), os.environ.get("F1_PASSWORD")
    return (username, password) if username and password else None


def has_credentials_or_token() -> bool:
    """Return whether credentials are set or FastF1's token file exists. Neither is validated."""
    return bool(get_credentials()) or os.path.isfile(TOKEN_PATH)  # noqa: PTH113 (never raises)
