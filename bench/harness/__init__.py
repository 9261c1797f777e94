"""Starts the rig and the proxies, measures them in turns, and reports the results."""


class Failure(Exception):
    """A run that cannot go on, or whose figures must not be used."""
