"""The inputs that were unavailable to a forecast."""

from lapcast.library.entries import is_qualifying_order
from lapcast.library.history import History, compute_race_order
from lapcast.race.control.messages import MessageType, match_message_types
from lapcast.race.race import DEMO, Race


def list_missing_inputs(race: Race, history: History) -> list[str]:
    """List the inputs that `race` and `history` lack, in words."""
    if race.key == DEMO:
        return []
    results = history.results
    recent = (results["year"] >= race.key.year - 1) & (compute_race_order(results) < race.key.order)
    present = {"the grid": race.has_grid, "recent results": bool(recent.any())}
    if not race.key.sprint:
        present["qualifying"] = len(history.get_qualifying(race.key)) > 0
    if race.has_grid and is_qualifying_order(race, history):
        present["grid penalties (so the grid is in qualifying order)"] = False
    if len(race.laps):
        has_only_finish_messages = match_message_types(
            race.messages["text"], MessageType.CHEQUERED, MessageType.ABANDONED
        ).all()
        present |= {
            "the early laps": race.laps["lap"].min() == 1,
            "tyres": bool(race.laps["compound"].notna().any()),
            "pit stops": bool(race.laps[["pit_in", "pit_out", "stint"]].notna().any(axis=None)),
            "flags (safety cars are inferred from the field's pace)": not race.flags_inferred,
            "race control (so penalties)": not has_only_finish_messages,
            "weather": len(race.weather) > 0,
        }
    return [name for name, known in present.items() if not known]


def describe_missing_inputs(race: Race, history: History) -> str:
    """Return a note that lists the missing inputs, or "" if there are none."""
    missing = list_missing_inputs(race, history)
    return f"This forecast lacks: {', '.join(missing)}." if missing else ""
