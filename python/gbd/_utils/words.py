"""Parts of messages."""

import difflib
from collections.abc import Iterable


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest valid choice, or else all of them."""
    lowered = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"; did you mean {lowered[nearest[0]]!r}?"
    return f"; choose from {', '.join(lowered.values())}" if lowered else ""
