"""Writes the Model page's `scores.json` to the model directory."""

import json

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.progress import ProgressCallback
from lapcast.common.storage import write_file
from lapcast.evaluation import evaluate
from lapcast.evaluation.metrics import FIRST_SEASON
from lapcast.evaluation.paths import score_paths
from lapcast.library import Library
from lapcast.training.samples import list_usable_races

FORMAT_VERSION = 1


def write_scores(library: Library, progress: ProgressCallback) -> None:
    """Write `scores.json`, unless `library` has no usable Grand Prix from `FIRST_SEASON` on."""
    keys = list_usable_races(library, library.load_history())
    if not any(key.year >= FIRST_SEASON and not key.sprint for key in keys):
        return
    summary = evaluate.build_summary_tables(
        library, evaluate.build_evaluation_rows(library, progress)
    )
    summary["paths"] = score_paths(library, progress)
    tables = {
        name: json.loads(table.to_json(orient="records", double_precision=4))
        for name, table in summary.items()
    }
    text = json.dumps({"format": FORMAT_VERSION, "tables": tables}) + "\n"
    write_file(MODEL_DIRECTORY / "scores.json", text.encode())
