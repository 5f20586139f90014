"""The one exception that users are meant to see."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# The `user:password@` of a URL, which as a `Path` has one slash. Digits and then a slash are a
# port, and a model's alias is no secret.
CREDENTIALS = re.compile(r"\b(?!models:)([A-Za-z][\w+.-]+:/+)[^\s/:]*:(?!\d+/)\S*@")


class UserError(Exception):
    """A mistake that the user can put right. Its message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(message: str) -> str:
    """Any message can hold a URL, since one may be given in place of any path."""
    return CREDENTIALS.sub(r"\1", message)


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `wrong`, or else all of them."""
    names = list(valid)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
