"""Runs the whole study, and writes its tables and figure as Markdown pages of the manual."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.common.storage import write_file
from lapcast.evaluation import (
    battle_scores,
    breakdowns,
    call_scores,
    evaluate,
    metrics,
    ratings_tables,
    title_scores,
    weekend_tables,
)
from lapcast.evaluation.ablation import run_ablation
from lapcast.evaluation.paper import rows as paper_rows
from lapcast.evaluation.paper.replication import (
    EVALUATION_SEASONS,
    TEST_SEASON,
    VALIDATION_SEASONS,
    PaperReplication,
)
from lapcast.evaluation.paths import score_paths
from lapcast.evaluation.result_cache import ResultCache, Tables
from lapcast.library import Library
from lapcast.training.samples import list_usable_races
from lapcast.training.workers import require_study_extra

GENERATED_NOTICE = "`lapcast study` writes this page. "
INTRODUCTIONS = {
    "scores": (
        "Scores of the in-race forecast",
        "The method is in [the models](models.md#scoring). The lookup is the baseline: it "
        "forecasts that every driver finishes in their current position."
        "\n\n![Error by lap, and calibration](scores.png)",
    ),
    "study": (
        "The study",
        "It repeats the experiments of *Lap-by-Lap Machine Learning Prediction of End-of-Race "
        "Formula 1 Points from Lap-Level Timing and Telemetry Data* on that paper's features, "
        "then tests what Lapcast's own score adds. The method is in [the "
        "models](models.md#the-study).",
    ),
    "weekend-scores": (
        "Scores of the weekend models",
        "The method is in [previews and what-ifs](weekend.md). RPS is the ranked probability "
        "score of the finishing places, and lower is better. A lookup is the baseline: how cars "
        "in the same position finished in earlier seasons.",
    ),
    "tactics-scores": (
        "Scores of the battles, the titles and the calls",
        "The method is in [strategy, battles and the title](tactics.md), and for the calls in "
        "[explanations](explanations.md). For errors and Brier scores, lower is better.",
    ),
    "ratings-scores": (
        "Scores of the ratings",
        "The method is in [driver and car ratings](ratings.md). The paper is Bell, Smith, Sabel "
        "and Jones (2016). Intervals are 95%.",
    ),
}


def write_study(
    library: Library, output_directory: Path, progress: ProgressCallback, full_grid: bool = False
) -> None:
    """Run the study and write its pages. An interrupted run resumes from the `ResultCache`.

    Args:
        library: Must hold races of every season from 2018 to 2025.
        output_directory: Receives a page for each of `INTRODUCTIONS`, and `scores.png`.
        progress: Receives each step's name and completed fraction.
        full_grid: Whether to run the paper's full hyperparameter search and full-size forests.

    Raises:
        LapcastError: If a season or the `study` extra is missing.
    """
    require_study_extra("The study", "lightgbm", "matplotlib", "sklearn")
    seasons = {key.year for key in list_usable_races(library, library.load_history())}
    if missing := sorted(set(range(2018, TEST_SEASON + 1)) - seasons):
        raise LapcastError(
            f"The study needs 2018 to 2025. Start with `lapcast fetch {missing[0]}`."
        )
    cache = ResultCache(library, progress)

    def write_page(name: str, tables: Tables) -> None:
        title, introduction = INTRODUCTIONS[name]
        write_file(
            output_directory / f"{name}.md",
            render_markdown_page(title, GENERATED_NOTICE + introduction, tables).encode(),
        )

    forecasts = cache.load_or_compute(
        "Forecasts", lambda: {"rows": evaluate.build_evaluation_rows(library, progress)}
    )
    rows = forecasts["rows"]
    job_results = cache.run_jobs(
        "Weekend models, ratings and racing sense",
        {
            "weekend": (weekend_tables.build_tables, library),
            "ratings": (ratings_tables.build_tables, library),
            "battles": (battle_scores.build_tables, library),
            "calls": (call_scores.build_tables, library),
            "titles": (title_scores.build_tables, library),
            "sense": (
                breakdowns.compute_sanity_metrics,
                library,
                ignore_progress,
                VALIDATION_SEASONS[0],
            ),
        },
    )
    reduced_inputs = cache.load_or_compute(
        "Less data", lambda: breakdowns.score_reduced_inputs(library, progress)
    )
    headline = {
        "By season": evaluate.score_seasons(rows),
        "Calibration error": evaluate.compute_calibration_errors(rows),
    }
    paths = cache.load_or_compute(
        "Paths", lambda: {"The forecast every 3 s": score_paths(library, progress)}
    )
    write_page(
        "scores",
        headline
        | paths
        | reduced_inputs
        | job_results["sense"]
        | breakdowns.build_error_tables(rows),
    )
    _write_figure(rows, output_directory / "scores.png")
    write_page("weekend-scores", job_results["weekend"])
    write_page(
        "tactics-scores", job_results["battles"] | job_results["titles"] | job_results["calls"]
    )
    write_page("ratings-scores", job_results["ratings"])
    paper = PaperReplication(
        _build_paper_rows(library, rows, progress), cache, full_grid
    ).build_tables()
    write_page("study", paper | run_ablation(library, cache))


def _build_paper_rows(
    library: Library, forecasts: pd.DataFrame, progress: ProgressCallback
) -> pd.DataFrame:
    history = library.load_history()
    keys = [
        key
        for key in list_usable_races(library, history)
        if not key.sprint and key.year <= EVALUATION_SEASONS[-1]
    ]
    races = []
    for index, key in enumerate(keys):
        progress(f"The paper's features of {key}", index / len(keys))
        races.append(paper_rows.build_race_rows(library.load_race(key), history))
    rows = paper_rows.add_last_season(
        evaluate.select_scored_rows(pd.concat(races, ignore_index=True))
    )
    key_columns = ["race", "driver", "lap"]
    return rows[rows["year"] > 2018].merge(
        forecasts[[*key_columns, "expected_points"]], "left", key_columns
    )


def _write_figure(rows: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    laps = evaluate.score_by_lap(rows)
    left.plot(laps["lap"], laps["R²"], label="Lapcast")
    left.plot(laps["lap"], laps["Lookup R²"], "--", color="grey", label="Position lookup")
    left.set(title="Accuracy by lap, from 2021", xlabel="Lap", ylabel="R²")
    right.plot([0, 1], [0, 1], "--", color="grey")
    bins = evaluate.compute_calibration(evaluate.select_scored_rows(rows)).groupby("event")
    for event in metrics.MAX_POSITION_BY_EVENT:
        right.plot("forecast", "observed", "o-", data=bins.get_group(event), label=event)
    right.set(title="Calibration, from 2021", xlabel="Chance given", ylabel="How often it happened")
    for axes in (left, right):
        axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    write_file(path, image.getvalue())


def render_markdown_page(title: str, introduction: str, tables: Mapping[str, pd.DataFrame]) -> str:
    """Render a Markdown page that has a section for each of `tables`."""
    sections = (f"## {name}\n\n{_render_table(table)}" for name, table in tables.items())
    return "\n\n".join([f"# {title}", introduction, *sections]) + "\n"


def _render_table(table: pd.DataFrame) -> str:
    header = [str(column) for column in table.columns]
    body = zip(*(_format_cells(table[column]) for column in table.columns), strict=True)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _format_cells(column: "pd.Series[Any]") -> list[str]:
    """Format `column` as text. The number of decimals depends on its largest magnitude."""
    if column.dtype.kind == "f":
        largest = column.abs().max()
        digits = 4 if largest < 0.2 else 3 if largest < 30 else 1
        column = column.map(f"{{:.{digits}f}}".format, na_action="ignore")
    return ["" if pd.isna(value) else str(value) for value in column]
