"""The commands `train`, `evaluate`, `study` and `benchmark`."""

from argparse import Namespace

import lapcast
from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.library import Library
from lapcast.training.workers import configure_workers
from lapcast_dashboard.cli.output import emit_table, print_notes, show_progress


def run_train(args: Namespace) -> None:
    """Rebuild the models and their stored scores from the library."""
    from lapcast.evaluation.scores_file import write_scores
    from lapcast.training.train import rebuild_models

    library = Library()
    with configure_workers(args.scheduler), show_progress() as progress:
        rebuild_models(library, progress)
        write_scores(library, progress)
    print(f"Wrote the models to {MODEL_DIRECTORY}.")


def run_evaluate(args: Namespace) -> None:
    """Score the models on the library, or with `--against` compare them with a forecast file."""
    from lapcast.evaluation import evaluate
    from lapcast.evaluation.paths import score_paths

    if args.against:
        with print_notes():
            table = lapcast.score(args.against)
        emit_table(table, args.out)
        return
    with configure_workers(None), show_progress() as progress:
        rows = evaluate.build_evaluation_rows(Library(), progress)
        path_scores = score_paths(Library(), progress)
    emit_table(evaluate.score_seasons(rows), args.out)
    print("\nCalibration error")
    emit_table(evaluate.compute_calibration_errors(rows), None)
    print("\nThe forecast every 3 s")
    emit_table(path_scores, None)


def run_study(args: Namespace) -> None:
    """Run the experiments, and write their results to `--docs`."""
    from lapcast.evaluation.study import write_study

    with configure_workers(args.scheduler), show_progress() as progress:
        write_study(Library(), args.docs, progress, args.full_grid)
    print(f"Wrote the study to {args.docs}.")


def run_benchmark(args: Namespace) -> None:
    """Time the areas in `--only`, and print or write the table."""
    from lapcast_dashboard.benchmarks.timing import run_benchmarks

    with show_progress() as progress:
        table = run_benchmarks(Library(), args.data, args.only, progress)
    emit_table(table, args.out)
