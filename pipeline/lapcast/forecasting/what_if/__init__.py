"""What-ifs: each edits the race state, which the one forecaster then forecasts."""
