"""Follow the live timing feed, record it and forecast the race in progress."""
