"""The rules that combine several copies of a race or of the history."""
