class BatonError(Exception):
    """The base of Baton's errors.

    It is raised itself for what trying again will not cure, such as a wrong
    token. A bad name or option is a ValueError.
    """


class BusyError(BatonError):
    """The store answered, and the name is taken."""


class LostError(BatonError):
    """A lease ended before it was released, so another holder may have started."""


class UnavailableError(BatonError):
    """The gateway or the store did not answer. This says nothing of who holds the name."""
