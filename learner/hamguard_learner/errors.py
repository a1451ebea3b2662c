"""The one exception that is meant for a person to read."""


class HamguardError(Exception):
    """Something the user can put right. The message names the cause and is shown without a traceback."""
