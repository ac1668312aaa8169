"""The track map against F1's own positions."""

from lapcast.evaluation.track_accuracy import measure_errors, summarize_errors


def test_the_map_is_near_the_real_positions(f1_data_directory, history):
    errors = measure_errors(f1_data_directory / "feeds" / "2026-china-sprint", history, 7.0)
    summary = summarize_errors(errors)
    assert summary.loc["green", "samples"] > 4000
    assert summary.loc["green", ["replay median", "live median"]].max() < 25
    assert summary.loc["green", ["replay 95%", "live 95%"]].max() < 200
    assert summary.loc["neutralised", ["replay median", "live median"]].max() < 125
