"""The package's exception and warning types."""


class Error(Exception):
    """Bad input: the message says what was expected and what was found."""

    __module__ = "neutronkit"


class ExportWarning(UserWarning):
    """The export went through, but probably not as its author meant."""

    __module__ = "neutronkit"


class DataWarning(UserWarning):
    """A command went through, but its data or its model may not be what the user meant."""
