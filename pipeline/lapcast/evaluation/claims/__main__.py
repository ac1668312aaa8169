"""The command: checks races of the library, and prints the counts and every other verdict."""

import argparse
from pathlib import Path

import pandas as pd

from lapcast.evaluation.claims.checker import (
    CONTRADICTED,
    NO_DATA,
    SUPPORTED,
    UNCHECKED,
    Sentence,
    check_sentence,
)
from lapcast.evaluation.claims.collection import collect_sentences
from lapcast.evaluation.claims.tables import read_race_tables
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import Race

BROKEN_RACES = ("2018-2", "2020-1", "2021-12")  # their raw laps are no reference
SHOWN_VERDICTS = (CONTRADICTED, UNCHECKED)


def check_race(
    race: Race, forecaster: Forecaster, data_directory: Path, cache_directory: Path | None = None
) -> pd.DataFrame:
    """Return a row for each sentence of `race`, with the fields of `Sentence` and `Finding`.

    Args:
        race: A Grand Prix.
        forecaster: Forecasts `race`.
        data_directory: Holds the raw tables, in subdirectories named `tables*`.
        cache_directory: Keeps the sentences. Delete it after a change to the product.
    """
    path = cache_directory / f"{race.key}.parquet" if cache_directory else None
    if path and path.exists():
        sentences = pd.read_parquet(path)
    else:
        sentences = pd.DataFrame(collect_sentences(race, forecaster))
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            sentences.to_parquet(path)
    tables = read_race_tables(sorted(data_directory.glob("tables*")), race.key.year, race.key.round)
    findings = [check_sentence(tables, Sentence(*row)) for row in sentences.itertuples(index=False)]
    return sentences.join(pd.DataFrame(findings)).assign(race=str(race.key))


def format_findings(findings: pd.DataFrame) -> str:
    """Format the sentences with one of `SHOWN_VERDICTS` by kind, and then the counts by source."""
    lines = []
    shown = findings[findings["verdict"].isin(SHOWN_VERDICTS)]
    for (verdict, kind), rows in shown.groupby(["verdict", "kind"]):
        lines.append(f"{verdict}: {kind} ({len(rows)})")
        for row in rows.drop_duplicates(["race", "text"]).itertuples():
            lines.append(f"  {row.race} {row.driver} at {row.time:.0f} s: {row.text} [{row.claim}]")
    has_claim = (findings["claim_count"] > 0) | (findings["verdict"] != SUPPORTED)
    verdicts = findings["verdict"].where(has_claim, "forecast only")
    counts = pd.crosstab(findings["source"], verdicts, margins=True, margins_name="all").reindex(
        columns=["all", "forecast only", SUPPORTED, NO_DATA, *SHOWN_VERDICTS], fill_value=0
    )
    share = counts[CONTRADICTED] / (counts["all"] - counts["forecast only"])
    totals = f"{findings['race'].nunique()} races, {findings['claim_count'].sum()} claims"
    return "\n".join([*lines, counts.assign(share=share.map("{:.2%}".format)).to_string(), totals])


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser("python -m lapcast.evaluation.claims")
    parser.add_argument("data", type=Path, help="the directory that holds tables/")
    parser.add_argument("races", nargs="*", help="such as 2021-22 (default: every Grand Prix)")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the sentences")
    options = parser.parse_args()
    library = Library()
    keys = {str(key): key for key in library.list_races() if not key.sprint}
    names = options.races or [name for name in keys if name not in BROKEN_RACES]
    if not any(options.data.glob("tables*/laps.parquet")):
        parser.error(f"data={options.data} has no tables/laps.parquet")
    if not names or not keys.keys() >= set(names):
        parser.error(f"races={names} must be one or more Grands Prix in the library")
    forecaster = Forecaster(library)
    findings = [
        check_race(library.load_race(keys[name]), forecaster, options.data, options.cache)
        for name in names
    ]
    print(format_findings(pd.concat(findings, ignore_index=True)))


if __name__ == "__main__":
    main()
