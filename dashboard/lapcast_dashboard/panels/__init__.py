"""The panels of the race screen. Each renders a `LapSnapshot`, in both live and replay."""
