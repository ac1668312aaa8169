"""Locations of the library and model directories."""

import os
from pathlib import Path

from platformdirs import user_data_path

import lapcast_models

SHIPPED_MODEL_DIRECTORY = Path(lapcast_models.__file__).parent
MODEL_ERROR_HINT = "Install Lapcast again, or run `lapcast train`."


def get_default_home() -> Path:
    """Return the library directory: `LAPCAST_HOME`, or the platform's user data directory."""
    return Path(os.environ.get("LAPCAST_HOME") or user_data_path("lapcast")).expanduser()


def get_user_model_directory() -> Path:
    """Return the directory to which `lapcast update` writes trained models."""
    return Path(os.environ.get("LAPCAST_MODELS") or get_default_home() / "models")


_has_user_models = os.environ.get("LAPCAST_MODELS") or os.path.isfile(  # noqa: PTH113
    get_user_model_directory() / "manifest.json"
)
MODEL_DIRECTORY = get_user_model_directory() if _has_user_models else SHIPPED_MODEL_DIRECTORY
