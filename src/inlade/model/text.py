"""Keeps users' text from steering a terminal, a log or a mail's header."""


def printable(text: str) -> str:
    """The text on one line, with control and invisible characters spelt as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
