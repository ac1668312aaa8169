"""The bars of a forecast change, each with its breakdown."""

from typing import NamedTuple

import numpy as np

from lapcast.explanation.narrator import MIN_MOVE_POINTS, Contribution, ForecastChange

MAX_BAR_COUNT = 5
MIN_BAR_POINTS = 0.1
MAX_DETAIL_COUNT = 3
MIN_DETAIL_POINTS = 0.02


class Detail(NamedTuple):
    """One row of the breakdown of a bar."""

    label: str
    changed: str  # describes the quantity that changed
    points: float


class Bar(NamedTuple):
    """One bar of a waterfall. `details` sum to `points`, and `key` tells apart equal titles."""

    title: str
    points: float
    details: list[Detail]
    clause: str = ""
    key: str = ""


def list_bars(change: ForecastChange) -> list[Bar]:
    """List the largest contributions, events first in time order, and one bar for the rest.

    A steady forecast has no bars, unless large contributions cancel.
    """
    if change.is_steady and all(abs(each.value) < MIN_MOVE_POINTS for each in change.contributions):
        return []
    shown = [
        each
        for each in change.contributions
        if abs(each.value) >= MIN_BAR_POINTS or each in change.cited_contributions
    ]
    shown = shown[:MAX_BAR_COUNT] + [
        each for each in shown[MAX_BAR_COUNT:] if each in change.cited_contributions
    ]
    shown.sort(key=lambda each: (0, each.event.lap) if each.event else (1, each.reason))
    bars = [_build_bar(each) for each in shown]
    if rest := [each for each in change.contributions if each not in shown]:
        rows = [
            Detail(each.reason.title, each.clause, each.value) for each in rest[:MAX_DETAIL_COUNT]
        ]
        points = sum(each.value for each in rest)
        bars.append(Bar("Everything else", points, _add_remainder(rows, points, "The rest")))
    return bars


def _build_bar(contribution: Contribution) -> Bar:
    event, details = contribution.event, _list_details(contribution)
    key = f"-{event.kind}-{event.driver}-{event.time:.3f}" if event else ""
    return Bar(contribution.reason.title, contribution.value, details, contribution.clause, key)


def _list_details(contribution: Contribution) -> list[Detail]:
    """List the largest rivals' shares, and the remainder."""
    values, drivers = contribution.values_by_rival, contribution.span.after.drivers
    rows = [
        Detail(f"Against {drivers[car]}", "", float(values[car]))
        for car in np.argsort(-np.abs(values))[:MAX_DETAIL_COUNT]
        if drivers[car] != contribution.driver
    ]
    return _add_remainder(rows, contribution.value, "Against the rest")


def _add_remainder(rows: list[Detail], points: float, label: str) -> list[Detail]:
    """Return the significant `rows`, and a row with `label` for what remains of `points`."""
    rows = [row for row in rows if abs(row.points) >= MIN_DETAIL_POINTS]
    remainder = points - sum(row.points for row in rows)
    return [*rows, Detail(label, "", remainder)] if remainder or not rows else rows
