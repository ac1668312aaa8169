"""The page's chart outside the page: `plot_forecast` and the example app."""

from pathlib import Path

import pytest
from plotly import graph_objects
from streamlit.testing.v1 import AppTest

import lapcast

APP_PATH = Path(__file__).parents[2] / "docs" / "streamlit_app.py"


@pytest.mark.parametrize(("column", "factor"), [("p_podium", 100), ("expected_points", 1)])
def test_a_line_has_the_forecast_of_each_lap(column, factor):
    figure = lapcast.plot_forecast("demo", column)
    assert isinstance(figure, graph_objects.Figure)
    winner = lapcast.forecast("demo", 58)["driver"][0]
    (line,) = figure.select_traces({"name": winner})
    for lap in (0, 30, 58):
        expected = lapcast.forecast("demo", lap).set_index("driver").loc[winner, column]
        assert line.y[lap] == pytest.approx(factor * expected, abs=0.01)
    assert "SC" in [shape.label.text for shape in figure.layout.shapes]


def test_the_example_app_shows_the_selected_lap_or_an_error():
    app = AppTest.from_file(str(APP_PATH), default_timeout=120).run()
    assert not app.exception
    assert len(app.get("plotly_chart")) == 1
    assert app.dataframe[0].value["sentence"].str.len().min() > 10
    app.select_slider[0].set_value(0).run()
    expected = lapcast.forecast("demo", 0)["p_win"].tolist()
    assert app.dataframe[0].value["p_win"].tolist() == pytest.approx(expected)
    app.text_input[0].set_value("2024-1").run()
    assert not app.exception
    assert "2024" in app.error[0].value
