"""The error that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DualiqError(ValueError):
    """A problem with the user's input. The message names its cause."""


def unknown(kind: str, name: object, known: Iterable[str]) -> DualiqError:
    """The error for a name that is not among the known ones."""
    known = list(known)
    close = get_close_matches(str(name), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choices = ", ".join(known[:40]) + (", ..." if len(known) > 40 else "")
    return DualiqError(f"unknown {kind} {name!r}.{hint} Choices: {choices or 'none'}.")


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Start the message of any `DualiqError` raised inside with what it is about."""
    try:
        yield
    except DualiqError as error:
        raise DualiqError(f"{subject}: {error}") from error.__cause__
