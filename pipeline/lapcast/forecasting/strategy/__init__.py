"""The one model of strategy: each car's plans, their probabilities and their cost in time."""
