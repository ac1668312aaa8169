"""The race simulator, which runs from the starting grid, and the demo race."""
