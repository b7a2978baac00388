"""The ways in which a command stops with a message and no traceback."""


class UsageError(ValueError):
    """The user's mistake: exit status 2. The message gives the cause and the remedy."""


class RunError(RuntimeError):
    """Work that began and could not finish, such as a diverged run: exit status 1."""


class BusyError(UsageError):
    """Another process is writing to that folder."""


class DamagedError(UsageError):
    """A checkpoint cannot be read, or does not hold what was saved."""


class MissingError(UsageError):
    """A config names a component that cannot be found or imported here."""


class Stopped(KeyboardInterrupt):
    """A signal asked training to stop, and it has saved. The exit status is 128 plus its number."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def mistakes() -> tuple[type[Exception], ...]:
    """Returns the errors that mean a user's mistake. The libraries import JAX, so not sooner."""
    import alignment  # noqa: PLC0415
    import spatial  # noqa: PLC0415

    return UsageError, alignment.InputError, spatial.InputError
