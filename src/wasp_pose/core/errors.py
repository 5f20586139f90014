"""The one exception that users are meant to see."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# What stands before the @ of a URL, which as a `Path` has one slash. A model's alias is no secret.
CREDENTIALS = re.compile(r"\b(?!models:)([A-Za-z][\w+.-]+:/+)[^\s/:]*:\S*@")


class UserError(Exception):
    """A mistake that the user can put right. Its message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(CREDENTIALS.sub(r"\1", message))  # a URL may be given in place of any path


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `wrong`, or else all of them."""
    names = list(valid)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
