"""Errors that the user is shown as one message, with no traceback."""


class InputError(Exception):
    """Bad input, found before any training. The message says where, what, and what to do."""


class Stopped(KeyboardInterrupt):
    """A signal stopped the work, which can be resumed."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_code = 128 + signal_number


class DiskFullError(Exception):
    """The workspace has no room left. All finished work is intact."""
