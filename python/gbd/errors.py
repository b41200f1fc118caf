"""The errors that users cause and can mend. The command line prints them as one line."""


class GbdError(ValueError):
    """Base of gbd's own errors."""


class DataError(GbdError):
    """Data that is malformed, ambiguous, unsupported or past a limit."""


class SettingError(GbdError):
    """A name or a value that no method accepts, or that does not suit the data."""
