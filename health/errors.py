"""The one error that reaches users."""


class InputError(Exception):
    """Something the user gave is wrong. Commands print the message as one line, with no traceback, and exit 2."""
