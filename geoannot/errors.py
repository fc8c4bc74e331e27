"""The errors that a user can correct.

Any other exception is a bug and stops the command, with one exception: a bug raised while reading one
source skips that source with the problem code ``bug`` and logs the traceback, so that one unusual upload
cannot block a campaign.
"""


class GeoannotError(Exception):
    """The command has no result. The message gives the cause and the remedy. Exit status 1."""


class UsageError(GeoannotError):
    """An option, a job file or a path is invalid. Exit status 2."""


class RideError(GeoannotError):
    """One file or recording cannot be used. A run counts it by `code` and continues."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
