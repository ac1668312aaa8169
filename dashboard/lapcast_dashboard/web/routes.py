"""Read-only HTTP routes: the forecast as JSON or CSV, and the report as HTML."""

import json
from dataclasses import replace
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from lapcast.arguments import parse_lap_or_time
from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import select_public_columns
from lapcast_dashboard import report
from lapcast_dashboard.export import to_csv
from lapcast_dashboard.markup import is_finite
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.shared import FOLLOWED_RACE, SharedState
from lapcast_dashboard.web.app import ALLOWED_VALUES

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
NOT_LIVE_MESSAGE = (
    "Lapcast is not following a race. Run `lapcast live`, or add ?race=2025-1&lap=44."
)


def build_routes(shared: SharedState) -> list[BaseRoute]:
    """Build a route for each path in `RESPONSE_BUILDERS`. A `LapcastError` gives status 400."""

    def handle_request(request: Request) -> Response:
        build_response = RESPONSE_BUILDERS[request.url.path]
        try:
            return build_response(*_find_snapshot(shared, _parse_selection(shared, request)))
        except LapcastError as error:
            return JSONResponse({"error": str(error)}, 400, HEADERS)

    return [Route(path, handle_request) for path in RESPONSE_BUILDERS]


def _parse_selection(shared: SharedState, request: Request) -> Selection:
    selection, ignored = Selection(delay=shared.delay or 0).apply_changes(
        request.query_params, ALLOWED_VALUES
    )
    if ignored:
        raise LapcastError(f"Cannot use {', '.join(ignored)}.")
    return selection


def _find_snapshot(
    shared: SharedState, selection: Selection
) -> tuple[dict[str, Any], LapSnapshot | None]:
    """Return the metadata and snapshot of `selection.race`, or of the live race if it is empty."""
    if selection.race == FOLLOWED_RACE:
        return {"state": "Replay"}, _select_snapshot(shared.get_followed_forecasts(), selection)
    if selection.race:
        key = shared.resolve_race_key(selection.race)
        return {"state": "Replay"}, _select_snapshot(shared.get_replay_forecasts(key), selection)
    if not shared.follower:
        raise LapcastError(NOT_LIVE_MESSAGE)
    view = shared.follower.get_view(selection.delay)
    forecasts = shared.get_live_forecasts(view)
    metadata = {
        "state": view.state.value,
        "detail": view.detail,
        "delay": selection.delay,
        "age": round(view.age_seconds, 1) if is_finite(view.age_seconds) else None,
        "rehearsal": bool(shared.rehearsal),
    }
    if forecasts and selection.time is not None:
        selection = replace(selection, time=min(selection.time, forecasts.last_time))
    return metadata, _select_snapshot(forecasts, selection) if forecasts else None


def _select_snapshot(forecasts: RaceForecasts, selection: Selection) -> LapSnapshot:
    """Return the snapshot of `selection.lap` or `selection.time`, validated as `forecast` does."""
    if selection.time is None:
        return forecasts.get_snapshot(selection.lap)
    parse_lap_or_time(forecasts.race, selection.lap, selection.time)
    return forecasts.get_snapshot_at(selection.time)


def _build_json_response(metadata: dict[str, Any], snapshot: LapSnapshot | None) -> Response:
    body = {"format": 1, **metadata, "race": None, "name": None, "lap": None}
    body |= {"notes": [], "forecast": []}
    if snapshot:
        rows = select_public_columns(snapshot.lap_forecast).to_json(
            orient="records", double_precision=15
        )
        body |= {
            "race": str(snapshot.race.key),
            "name": snapshot.race.name,
            "lap": snapshot.lap,
            "notes": snapshot.forecasts.notes,
            "forecast": json.loads(rows),
        }
    return JSONResponse(body, headers=HEADERS)


def _build_csv_response(metadata: dict[str, Any], snapshot: LapSnapshot | None) -> Response:
    if not snapshot:
        raise LapcastError(f"There is no forecast yet. {metadata['detail']}")
    disposition = f'attachment; filename="lapcast-{snapshot.race.key}-lap-{snapshot.lap}.csv"'
    headers = HEADERS | {"Content-Disposition": disposition}
    return Response(to_csv(select_public_columns(snapshot.table)), 200, headers, "text/csv")


def _build_report_response(metadata: dict[str, Any], snapshot: LapSnapshot | None) -> Response:
    if not snapshot:
        raise LapcastError(f"There is no race to report on yet. {metadata['detail']}")
    disposition = f'attachment; filename="lapcast-{snapshot.race.key}.html"'
    headers = HEADERS | {"Content-Disposition": disposition}
    return Response(report.render_report(snapshot.report), 200, headers, "text/html")


RESPONSE_BUILDERS = {
    "/forecast.json": _build_json_response,
    "/forecast.csv": _build_csv_response,
    "/report.html": _build_report_response,
}
