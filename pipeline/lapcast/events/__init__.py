"""What happened in a race, from timing and race control alone. `log` is the entry point."""
