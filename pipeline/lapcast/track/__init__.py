"""The track map: a reference lap of the circuit, and each car's progress around it."""
