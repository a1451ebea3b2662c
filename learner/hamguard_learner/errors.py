"""The exceptions that are meant for a person to read."""


class HamguardError(Exception):
    """Something the user can put right. The message names the cause and is shown without a traceback."""


class NotFound(HamguardError):
    """No such verdict, sample, model or rule."""
