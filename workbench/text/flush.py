"""`workbench.FLUSH`, which an iterator of text yields to have its text so far spoken."""


class Flush(str):
    """It is an empty string, so whatever joins or counts the pieces need not know of it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "workbench.FLUSH"


FLUSH = Flush()
