"""The race model and its derived state: timing, pit stops, tyres, race control and rules."""
