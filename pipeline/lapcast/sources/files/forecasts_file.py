"""Reads a user's forecasts or betting odds from a table or a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.sources.files.cells import ColumnParser
from lapcast.sources.files.table_file import (
    ColumnSpec,
    normalize_header,
    read_columns,
    select_columns,
)

KEY_COLUMNS = ["year", "round", "driver", "lap"]
PAID_POSITION_COUNTS = {"win": 1, "podium": 3, "points": 10}
PROBABILITY_COLUMNS = [f"p_{event}" for event in PAID_POSITION_COUNTS]
ODDS_COLUMNS = [f"odds_{event}" for event in PAID_POSITION_COUNTS]
NUMERIC_COLUMNS = [
    "year",
    "round",
    "LapNumber",
    "expected_points",
    *PROBABILITY_COLUMNS,
    *ODDS_COLUMNS,
]
ALIASES = {"driver": "Driver", "lap": "LapNumber", "season": "year", "odds": "odds_win"}
NAME_BY_HEADER = {normalize_header(name): name for name in NUMERIC_COLUMNS} | ALIASES
REQUIRED_COLUMNS = ["year", "round", "Driver", "LapNumber"]
YEAR_PATTERN = r"(?:19|20)\d\d(?:[.,]0*)?"
FORMAT_HINT = (
    "It needs year, round, driver and lap (0 for the grid), and one or more of expected_points, "
    "p_win, p_podium, p_points, odds_win, odds_podium and odds_points."
)
COLUMN_SPEC = ColumnSpec(NAME_BY_HEADER, REQUIRED_COLUMNS, FORMAT_HINT)
MIN_AMERICAN_ODDS = 100  # in absolute value; even money


def read_forecasts(source: pd.DataFrame | Path) -> pd.DataFrame:
    """Return `KEY_COLUMNS` and the forecast columns of `source`, with odds as probabilities.

    Raises:
        LapcastError: `source` cannot be read, lacks a required column or has an invalid row.
    """
    try:
        if isinstance(source, Path):
            table = read_columns(source, COLUMN_SPEC)
        else:
            table = select_columns(source, COLUMN_SPEC)
        return _convert_odds_columns(
            _validate_forecasts(_parse_columns(ColumnParser(table, NUMERIC_COLUMNS)))
        )
    except (LapcastError, pa.ArrowException) as error:
        name = source if isinstance(source, Path) else "The forecasts"
        raise LapcastError(f"{name}: {error}") from None


def _parse_columns(parser: ColumnParser) -> pd.DataFrame:
    parser.filter_rows(pa.array(~_find_non_data_rows(parser)))
    numbers = {name: parser.parse_numbers(name) for name in parser.columns if name != "Driver"}
    table = pd.DataFrame(numbers).assign(driver=parser.parse_text("Driver"))
    for name in table.columns.intersection(ODDS_COLUMNS):
        has_plus_sign = any(text and text.startswith("+") for text in parser.parse_text(name))
        table[name] = convert_to_decimal(table[name], has_plus_sign)
    table = table.rename(columns={"LapNumber": "lap"}).drop_duplicates()
    return table.assign(driver=table["driver"].map(str.upper, na_action="ignore"))


def _find_non_data_rows(parser: ColumnParser) -> Array:
    """Return a mask of repeated headers, totals, and rows with neither driver nor year."""
    years = pd.Series(parser.parse_text("year"), dtype="string")
    has_year = years.str.fullmatch(YEAR_PATTERN).to_numpy(bool, na_value=False)
    has_driver = np.asarray(parser.columns["Driver"].is_valid())
    return np.asarray(parser.find_labelled_rows(REQUIRED_COLUMNS) | ~(has_driver | has_year))


def _validate_forecasts(table: pd.DataFrame) -> pd.DataFrame:
    values = table.drop(columns=KEY_COLUMNS)
    if not values.notna().any(axis=None):
        raise LapcastError(f"It has no forecast. {FORMAT_HINT}")
    probabilities, odds = (
        values.filter(items=names) for names in (PROBABILITY_COLUMNS, ODDS_COLUMNS)
    )
    integer_keys = table[["year", "round", "lap"]]
    invalid_masks = {
        "lacks a year, round, driver or lap": table[KEY_COLUMNS].isna().any(axis=1),
        "needs integers for year, round and lap": (integer_keys % 1 != 0).any(axis=1),
        "is duplicated, with different values": table.duplicated(KEY_COLUMNS),
        "has an infinite value": np.isinf(values).any(axis=1),
        "has a probability outside 0 to 1": ((probabilities < 0) | (probabilities > 1 + 1e-6)).any(
            axis=1
        ),
        "has odds under 1. Give decimal odds, such as 2.5": (odds < 1).any(axis=1),
    }
    for problem, mask in invalid_masks.items():
        if mask.any():
            year, round_number, driver, lap = table[KEY_COLUMNS].iloc[int(np.argmax(mask))]
            raise LapcastError(
                f"The row for {driver} in {year:g}-{round_number:g}, lap {lap:g}, {problem}."
            )
    return table.astype(dict.fromkeys(integer_keys.columns, int))


def _convert_odds_columns(table: pd.DataFrame) -> pd.DataFrame:
    for event, paid_position_count in PAID_POSITION_COUNTS.items():
        if f"odds_{event}" in table:
            if f"p_{event}" in table:
                raise LapcastError(f"It has both p_{event} and odds_{event}. Give one of them.")
            odds, markets = table.pop(f"odds_{event}"), table[["year", "round", "lap"]]
            table[f"p_{event}"] = compute_probabilities(odds, markets, paid_position_count)
    return table


def convert_to_decimal(odds: "pd.Series[float]", has_plus_sign: bool) -> "pd.Series[float]":
    """Convert a column to decimal odds. It is read as American odds if any value has a sign.

    Args:
        odds: Decimal or American odds.
        has_plus_sign: Whether the text of any value started with "+".

    Raises:
        LapcastError: The format is ambiguous, or the column mixes both formats.
    """
    non_null = odds.dropna()
    is_american_range = non_null.abs() >= MIN_AMERICAN_ODDS
    if not (has_plus_sign or (non_null < 0).any()):
        if len(non_null) and is_american_range.all():
            raise LapcastError(
                f"Every value of {odds.name} is {MIN_AMERICAN_ODDS} or more with no sign, so it "
                "could be American or decimal odds. Write American odds as text, such as '+102', "
                "or give probabilities."
            )
        return odds
    if not is_american_range.all():
        raise LapcastError(
            f"{odds.name} has a sign, as American odds do, but also the value "
            f"{non_null[~is_american_range].iloc[0]:g}. Give only American odds (+150, -120) "
            "or only decimal odds (2.5)."
        )
    return 1 + (odds / MIN_AMERICAN_ODDS).where(odds > 0, MIN_AMERICAN_ODDS / -odds)


def compute_probabilities(
    decimal_odds: "pd.Series[float]", markets: pd.DataFrame, paid_position_count: int
) -> "pd.Series[float]":
    """Compute implied probabilities, removing each market's overround proportionally.

    Args:
        decimal_odds: The odds of each row.
        markets: Key columns for the same rows. Rows with equal keys form one market.
        paid_position_count: The sum of a complete market's probabilities, such as 3 for a podium.
    """
    implied = 1 / decimal_odds
    total = implied.groupby([markets[name] for name in markets.columns]).transform("sum")
    return implied / (total / paid_position_count).clip(lower=1)
