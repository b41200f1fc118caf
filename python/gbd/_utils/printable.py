"""Users' text, made safe to show. Control characters would steer a terminal, or reorder a page."""


def printable(text: str) -> str:
    """With such characters as escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    """The same, for a text of several lines."""
    return "\n".join(map(printable, text.split("\n")))
