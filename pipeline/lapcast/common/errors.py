"""The user-facing exception and warning classes."""


class LapcastError(Exception):
    """An error whose message gives the user the cause and the corrective action."""


class DataNote(UserWarning):
    """A warning about a result, such as the inputs that were missing from a forecast."""
