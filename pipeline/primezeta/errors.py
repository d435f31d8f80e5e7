"""The errors that primezeta raises on purpose. The command line prints them without a traceback."""


class PrimezetaError(Exception):
    """Base class; `exit_status` is what the command line exits with."""

    exit_status = 2


class InputError(PrimezetaError, ValueError):
    """A setting or a file cannot be used."""


class DamagedFileError(InputError):
    """A file is missing, or is not the one that its checksum describes."""


class WriteError(PrimezetaError, OSError):
    """A file could not be written, as when the disk is full."""


class VerificationError(PrimezetaError):
    """The input was readable, and differs from what it should be."""

    exit_status = 1


class CodebookWarning(UserWarning):
    """The table is valid, but something about it or its data may not be what was meant."""
