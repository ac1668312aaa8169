"""Formula 1 forecasts, lap by lap, with the reasons.

    import lapcast

    race = lapcast.load("2025-1")
    lapcast.forecast(race, lap=30)

The names in `__all__` are the public API. They are imported lazily, on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lapcast.common.errors import DataNote, LapcastError

if TYPE_CHECKING:
    from lapcast.api import (
        Model,
        Race,
        WhatIf,
        battles,
        build_features,
        build_report,
        compare_models,
        compare_strategies,
        dataset,
        explain,
        forecast,
        list_events,
        load,
        load_model,
        pace,
        sample_results,
        score,
        simulate,
        standings,
        stream_forecasts,
        train_model,
    )

__version__ = "0.2.0"
__all__ = [
    "DataNote",
    "LapcastError",
    "Model",
    "Race",
    "WhatIf",
    "battles",
    "build_features",
    "build_report",
    "compare_models",
    "compare_strategies",
    "dataset",
    "explain",
    "forecast",
    "list_events",
    "load",
    "load_model",
    "pace",
    "plot_forecast",
    "sample_results",
    "score",
    "simulate",
    "standings",
    "stream_forecasts",
    "train_model",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'lapcast' has no attribute {name!r}")
        # Charts are UI code, so the package that draws the page defines that function.
        module_name = "lapcast_dashboard.plots" if name == "plot_forecast" else "lapcast.api"
        return getattr(import_module(module_name), name)

    def __dir__():
        return __all__
