"""How a parser says that a cell does not fit its column."""


class Misfit(Exception):
    """Its text is the reject's reason. Rejects are grouped by reason, so it never holds the value."""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
