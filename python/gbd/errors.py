"""The errors that users cause and can mend. The command line prints them as one line."""

from gbd._utils.printable import printable_lines


class GbdError(ValueError):
    """Base of gbd's own errors."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())  # it may quote a file's name


class DataError(GbdError):
    """Data that is malformed, ambiguous, unsupported or past a limit."""


class SettingError(GbdError):
    """A name or a value that no method accepts, or that does not suit the data."""
