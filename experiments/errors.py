"""The ways in which a command stops with a message and no traceback."""


class UsageError(ValueError):
    """The user's mistake: exit status 2. The message gives the cause and the remedy."""


class RunError(RuntimeError):
    """Work that began and could not finish, such as a diverged run: exit status 1."""


class BusyError(UsageError):
    """Another process is writing to that folder."""
