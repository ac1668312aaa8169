"""Conversion of attributions to `shap.Explanation`, for that package's plots."""

from typing import Any

import numpy as np
import pandas as pd

from lapcast.explanation.absolute_attribution import build_waterfall
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.reasons import Reason


def export_absolute_attribution(table: pd.DataFrame, rows: pd.DataFrame, target: str) -> Any:
    """Build a `shap.Explanation` of `target`, relative to an average car.

    Args:
        table: An explained forecast by lap.
        rows: The `driver`, `lap` and `target` of each instance to explain.
        target: The column that the `shap_*` columns of `table` explain.
    """
    tables_by_lap = dict(list(table.groupby("lap")))
    keys = zip(rows["driver"], rows["lap"], strict=True)
    waterfalls = [build_waterfall(tables_by_lap[lap], driver, lap) for driver, lap in keys]
    return _build_explanation(
        rows,
        target,
        np.array([waterfall["change"] for waterfall in waterfalls]),
        data=np.array([waterfall["value"] for waterfall in waterfalls]),
        display_data=np.array(
            [list(map(_format_value, each["value"], each["unit"])) for each in waterfalls], object
        ),
        feature_names=list(waterfalls[0]["label"]),
    )


def export_change_attribution(
    narrator: Narrator, rows: pd.DataFrame, target: str, since: int
) -> Any:
    """Build a `shap.Explanation` of the change in `target`, with reasons as features.

    Args:
        narrator: The race's narrator.
        rows: The `driver`, `lap` and `target` of each instance to explain.
        target: The column to explain.
        since: The lap from which each change is measured.
    """
    keys = zip(rows["driver"], rows["lap"], strict=True)
    points = [
        list(narrator.explain_change(driver, since, lap, target).points_by_reason.values())
        for driver, lap in keys
    ]
    return _build_explanation(
        rows, target, np.array(points), feature_names=[reason.title for reason in Reason]
    )


def _build_explanation(rows: pd.DataFrame, target: str, values: np.ndarray, **labels: Any) -> Any:
    import shap

    names = [
        f"{driver}, lap {lap}" for driver, lap in zip(rows["driver"], rows["lap"], strict=True)
    ]
    base_values = rows[target].to_numpy() - values.sum(1)
    return shap.Explanation(values, base_values=base_values, instance_names=names, **labels)


def _format_value(value: float, unit: str) -> str:
    return "–" if np.isnan(value) else f"{value:.3g} {unit}".strip()
