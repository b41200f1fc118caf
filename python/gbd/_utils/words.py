"""Parts of messages."""

import difflib
from collections.abc import Iterable, Sequence


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest valid choice, or else all of them."""
    lowered = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"; did you mean {lowered[nearest[0]]!r}?"
    return f"; choose from {', '.join(lowered.values())}" if lowered else ""


def abridged(names: Sequence[str], most: int) -> str:
    """The names with commas between them. Of more than `most`, those in the middle are only counted."""
    if len(names) <= most:
        return ", ".join(names)
    half = most // 2
    return ", ".join([*names[:half], f"… {len(names) - 2 * half:,} more …", *names[-half:]])
