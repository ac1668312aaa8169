"""The public API. Every function raises `LapcastError`, with the cause, on input it cannot use."""

from lapcast.api.evaluation import dataset, score
from lapcast.api.events import list_events
from lapcast.api.forecasts import explain, forecast
from lapcast.api.live import stream_forecasts
from lapcast.api.models import build_features, compare_models, load_model, train_model
from lapcast.api.races import load
from lapcast.api.reports import build_report
from lapcast.api.results import sample_results
from lapcast.api.strategy import compare_strategies, simulate
from lapcast.api.tactics import battles, pace, standings
from lapcast.forecasting.model import Model
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.race.race import Race

__all__ = [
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
    "sample_results",
    "score",
    "simulate",
    "standings",
    "stream_forecasts",
    "train_model",
]
