"""Converts the archive's tables to FastF1's column names and types."""

import pandas as pd

from lapcast.sources.download_errors import OPEN_ARCHIVE, DownloadError

DURATION_COLUMNS = {
    "time": "LapTime",
    "sesT": "Time",
    "lST": "LapStartTime",
    "pin": "PitInTime",
    "pout": "PitOutTime",
    "s1": "Sector1Time",
    "s2": "Sector2Time",
    "s3": "Sector3Time",
}
NUMERIC_COLUMNS = {
    "lap": "LapNumber",
    "pos": "Position",
    "stint": "Stint",
    "life": "TyreLife",
    "fresh": "FreshTyre",
    "vi1": "SpeedI1",
    "vi2": "SpeedI2",
    "vfl": "SpeedFL",
    "vst": "SpeedST",
    "del": "Deleted",
    "ff1G": "FastF1Generated",
}
TEXT_COLUMNS = {
    "drv": "Driver",
    "dNum": "DriverNumber",
    "team": "Team",
    "status": "TrackStatus",
    "compound": "Compound",
    "qs": "Segment",
}
WEATHER_COLUMNS = {
    "wAT": "AirTemp",
    "wTT": "TrackTemp",
    "wH": "Humidity",
    "wWS": "WindSpeed",
    "wR": "Rainfall",
}
MAX_SESSION_SECONDS = 86_400.0


def parse_laps(raw_table: pd.DataFrame) -> pd.DataFrame:
    """Convert a laps table. Only `drv`, `lap` and `sesT` (the lap's end time) are required."""
    if not {"drv", "lap", "sesT"} <= set(raw_table.columns):
        raise DownloadError(
            f"{OPEN_ARCHIVE} has it only without the times at which the laps ended."
        )
    parsers = (
        (DURATION_COLUMNS, _parse_durations),
        (NUMERIC_COLUMNS, _parse_numbers),
        (TEXT_COLUMNS, _parse_text),
    )
    columns = {
        names[key]: parse(raw_table[key])
        for names, parse in parsers
        for key in names
        if key in raw_table
    }
    return pd.DataFrame(columns).dropna(subset=["Driver", "LapNumber"])


def parse_weather(raw_table: pd.DataFrame) -> pd.DataFrame | None:
    """Convert `weather.json`, or a laps table with the same keys. Return None without `wT`."""
    if "wT" not in raw_table:
        return None
    readings = {
        name: _parse_numbers(raw_table[key])
        for key, name in WEATHER_COLUMNS.items()
        if key in raw_table
    }
    table = pd.DataFrame({"Time": _parse_durations(raw_table["wT"]), **readings})
    return table.dropna(subset="Time").drop_duplicates("Time")


def parse_race_control(raw_table: pd.DataFrame) -> pd.DataFrame:
    """Convert `rcm.json` to the columns `Time` (UTC), `Message` and `Lap`."""
    raw_table = raw_table.reindex(columns=["time", "msg", "lap"])
    columns = {
        "Time": parse_dates(raw_table, "time"),
        "Message": _parse_text(raw_table["msg"]),
        "Lap": _parse_numbers(raw_table["lap"]),
    }
    return pd.DataFrame(columns).dropna(subset=["Time", "Message"])


def estimate_clock_origin(raw_table: pd.DataFrame) -> "pd.Timestamp | None":
    """Return the median UTC time of the session clock's zero, or None if the laps have no dates."""
    if "lST" not in raw_table:
        return None
    origins = (parse_dates(raw_table, "lSD") - _parse_durations(raw_table["lST"])).dropna()
    return origins.sort_values().iloc[len(origins) // 2] if len(origins) else None


def parse_dates(raw_table: pd.DataFrame, key: str) -> "pd.Series[pd.Timestamp]":
    """Parse the ISO 8601 column `key` as UTC, with NaT for missing or invalid values."""
    text = _parse_text(raw_table.reindex(columns=[key])[key])
    return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)


def _parse_numbers(values: "pd.Series[str]") -> "pd.Series[float]":
    return pd.to_numeric(values, errors="coerce").astype(float)


def _parse_durations(values: "pd.Series[str]") -> "pd.Series[pd.Timedelta]":
    seconds = _parse_numbers(values)
    return pd.to_timedelta((seconds.where(seconds.abs() < MAX_SESSION_SECONDS) * 1e9).round())


def _parse_text(values: "pd.Series[str]") -> "pd.Series[str]":
    return values.astype(str).astype(object).where(values.notna(), None)
