"""Lapcast's table and chart in your own app: `streamlit run docs/streamlit_app.py`."""

import streamlit as st

import lapcast

COLUMNS = ["p_win", "p_podium", "p_points", "expected_points"]

load_race = st.cache_resource(lapcast.load)
plot_forecast = st.cache_data(lapcast.plot_forecast)

name = st.text_input("Race", "demo", help="Such as 2025-australia, after `lapcast fetch`")
try:
    race = load_race(name)
except lapcast.LapcastError as error:
    st.error(str(error))
    st.stop()

st.title(race.name)
laps = range(race.laps["lap"].max() + 1)
lap = st.select_slider("Lap", laps, value=len(laps) // 2)
column = st.radio("Chart", COLUMNS, horizontal=True)

figure = plot_forecast(name, column)
st.plotly_chart(figure.add_vline(lap, line_dash="dot", line_color="grey"))

table = lapcast.forecast(race, lap, explain=True)
percent = st.column_config.NumberColumn(format="percent")
st.dataframe(
    table.filter(["position", "driver", *COLUMNS, "sentence"]),
    column_config=dict.fromkeys(COLUMNS[:3], percent),
    hide_index=True,
)
