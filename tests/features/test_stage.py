import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.position_probabilities import FinishTimeDistribution

ROOT = Path(__file__).parents[2]


class Gaps(Stage):
    gap: Feature = declare("Gap", "s", "Behind the leader")


class Stops(Stage):
    stops: Feature = declare("Stops", "", "So far")


class Rows(Gaps, Stops):
    pass


def test_a_feature_is_a_column_on_the_class_and_an_array_on_an_instance():
    rows = Rows.from_stages(Stops(stops=np.array([[1], [2]])), Gaps(gap=np.array([[3], [4]])))
    assert (Rows.gap, Rows.gap.unit) == ("x_gap", "s")
    assert rows.select_timestamps(slice(1, None)).to_columns() == {"x_gap": 4, "x_stops": 2}
    assert rows.to_array().ravel().tolist() == [3, 4, 1, 2]


def test_a_stage_with_a_missing_feature_is_refused():
    with pytest.raises(KeyError, match="stops"):
        Rows.from_stages(Gaps(gap=np.zeros((1, 1))))


def test_no_two_stages_declare_the_same_name():
    names = [feature.name for feature in ModelRows.list_features()]
    assert len(names) == len(set(names))


def test_no_source_file_spells_out_a_feature_column():
    features = (*ModelRows.list_features(), *FinishTimeDistribution.list_features())
    columns = {name for feature in features for name in (feature, feature.seconds_column)}
    paths = [*ROOT.glob("pipeline/**/*.py"), *ROOT.glob("dashboard/**/*.py")]
    paths += ROOT.glob("dashboard/**/*.html")
    found = {
        path.name: columns & set(re.findall(r"\w+", path.read_text("utf-8"))) for path in paths
    }
    assert {name: literals for name, literals in found.items() if literals} == {}


def test_the_data_dictionary_is_current():
    render_page = runpy.run_path(str(ROOT / "docs" / "write_data_dictionary.py"))["render_page"]
    assert (ROOT / "docs" / "features.md").read_text("utf-8") == render_page()
