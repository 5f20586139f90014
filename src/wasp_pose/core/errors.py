"""The one exception that users are meant to see."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# A URL's scheme, and the rest of it. As a `Path`, a URL keeps only one of its two slashes.
URL = re.compile(r"([A-Za-z][\w+.:-]+:/+)(.*)", re.DOTALL)
URL_IN_TEXT = re.compile(r"\b(?!models:)[A-Za-z][\w+.-]+:/\S*@\S*")  # an alias is no secret
# People also paste passwords that hold a /, a ? or a #.
CREDENTIALS = re.compile(r"[^/:]*:.*@|[^/?#]*@", re.DOTALL)
# `a:12/b@c` is either a password and a host, or a port and a path, which may hold a secret too.
PORT_OR_PASSWORD = re.compile(r"[^/:]*:\d+[/?#].*@", re.DOTALL)


class UserError(Exception):
    """A mistake that the user can put right. Its message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(message: str) -> str:
    """Any message can hold a URL, since one may be given in place of any path."""
    return URL_IN_TEXT.sub(lambda url: without_credentials(url[0]), message)


def without_credentials(source: str) -> str:
    """A path as it is, or a URL without its `user:password@`. In doubt, only its scheme is left."""
    if not (url := URL.fullmatch(source)):
        return source
    scheme, rest = url.groups()
    if PORT_OR_PASSWORD.match(rest):
        return f"{scheme}..."
    if credentials := CREDENTIALS.match(rest):
        return scheme + rest[credentials.end() :]
    return scheme + without_passwords(rest)  # its path or its query may hold another URL


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `wrong`, or else all of them."""
    names = list(valid)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
