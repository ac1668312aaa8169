"""Attribution of forecasts and their changes to racing reasons, and the text that describes them.

`table` is always an explained table from `Forecaster.forecast_laps`. No function reads a lap later
than the requested ones.
"""
