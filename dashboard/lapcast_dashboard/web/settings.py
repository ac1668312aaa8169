"""Streamlit's settings, passed as environment variables because a wheel has no `config.toml`."""

import os
import re
from contextlib import suppress

SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "logger.level": "error",
    "runner.fastReruns": False,  # a viewer's runs never overlap
    "runner.postScriptGC": False,  # it costs 155 ms per run
    "server.baseUrlPath": "/",
    "server.enableAgentApi": False,
    "server.fileWatcherType": "none",
    "server.headless": True,  # no prompt for an e-mail address
}


def apply_settings() -> None:
    """Export `SETTINGS`, overriding the user's. Call this before Streamlit first reads them."""
    for name, value in SETTINGS.items():
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).replace(".", "_")
        os.environ[f"STREAMLIT_{snake_case.upper()}"] = str(value)


def disable_component_discovery() -> None:
    """Stop Streamlit from reading every installed package's metadata when it starts.

    No setting does this, so it replaces a private method. If that has moved, Streamlit only starts
    more slowly.
    """
    with suppress(ImportError):
        from streamlit.components.v2.component_manager import BidiComponentManager

        BidiComponentManager.discover_and_register_components = lambda *_, **__: None  # type: ignore[method-assign]
