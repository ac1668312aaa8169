"""Pit-lane visits, tyre changes, pit loss and compulsory stops."""
