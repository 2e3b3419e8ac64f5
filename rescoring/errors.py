"""The one error that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message is one line: `file:line: cause; remedy`."""
