"""Errors whose message is written for the user, and is shown without a traceback."""


class StreamcpError(Exception):
    """The command cannot go on; the message names the cause and what would work."""


class InputError(StreamcpError, ValueError):
    """A setting, an argument or a data file is wrong, and running again will not help."""


class BrokerError(StreamcpError):
    """Kafka cannot be used right now; trying again may help."""
