"""The table tabs: finishing positions, battles, events, race control and the result."""

from lapcast.events.public_log import build_public_log
from lapcast.explanation.result import compare_with_result, rank_forecast
from lapcast.race.control.messages import (
    MAJOR_MESSAGE_TYPES,
    MessageType,
    classify_message,
    match_message_types,
)
from lapcast.race.race import DEMO
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection

MAX_MESSAGE_COUNT = 400
CHECKPOINT_FRACTIONS = (0, 0.25, 0.5, 0.75)  # of the race distance, on the Result tab


def render_positions(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render each driver's finishing position distribution, in forecast order."""
    order = rank_forecast(snapshot.lap_forecast).sort_values().index
    cars = [snapshot.cars[driver] for driver in order]
    return Screen(render_template("panels/positions", cars=cars, driver=selection.driver))


def render_battles(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the current battles, highlighting those of the selected driver."""
    html = render_template("panels/battles", snapshot=snapshot, driver=selection.driver)
    return Screen(html)


def render_race_control(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render race control's messages, newest first."""
    return _render_messages(_list_messages(snapshot), "There are no messages from race control.")


def render_events(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the events so far, newest first, highlighting those of the selected driver."""
    events = build_public_log(snapshot.race, snapshot.events).events[::-1][:MAX_MESSAGE_COUNT]
    messages = [
        (event.lap, event.description, selection.driver in event.involved_drivers)
        for event in events
    ]
    return _render_messages(messages, "Nothing has happened yet.")


def _render_messages(messages: list[tuple[int, str, bool]], empty_text: str) -> Screen:
    return Screen(render_template("panels/messages", messages=messages, empty_text=empty_text))


def get_latest_notable_message(snapshot: LapSnapshot) -> str:
    """Return race control's latest message that is not routine, or an empty string."""
    messages = snapshot.race.messages["text"].iloc[::-1]
    return next(
        (str(text) for text in messages if classify_message(text) is not MessageType.ROUTINE), ""
    )


def _list_messages(snapshot: LapSnapshot) -> list[tuple[int, str, bool]]:
    """List the messages, newest first, as `(first lap shown, text, is major)`."""
    messages = snapshot.race.messages.iloc[::-1][:MAX_MESSAGE_COUNT]
    laps = map(snapshot.find_first_lap, messages["time"])
    is_major = match_message_types(messages["text"], *MAJOR_MESSAGE_TYPES)
    return list(zip(laps, messages["text"], is_major, strict=True))


def render_result(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the forecasts at `CHECKPOINT_FRACTIONS` against the result, once it is revealed."""
    history = snapshot.forecasts.forecaster.history
    laps = sorted(
        {
            snapshot.forecasts.find_lap(round(fraction * snapshot.lap))
            for fraction in CHECKPOINT_FRACTIONS
        }
    )
    tables = {
        lap: compare_with_result(snapshot.table, snapshot.race, history, lap).to_dict("records")
        for lap in (laps if selection.reveal else [])
    }
    html = render_template(
        "panels/result",
        tables=tables,
        entries=snapshot.entries,
        key=snapshot.race.key,
        has_result=len(history.get_result(snapshot.race.key)),
        demo=snapshot.race.key == DEMO,
    )
    return Screen(html)
