"""What a request does to the things that a server keeps, however it is written."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote

from .remote import Remote

_STORED_ROUTE = re.compile(r"/v1/(tensors|modules)(/.*)?", re.DOTALL)
_COMPUTING_ROUTE = re.compile(r"/v1/(\w+|memory/trim)")


@dataclass(frozen=True)
class Effects:
    uses_stored: bool  # it reads or changes tensors or modules, and so belongs to a namespace
    changes: bool  # it may change them, and so must not be done twice


def _has_reference(item: Any) -> bool:
    if isinstance(item, dict):
        return "ref" in item or any(map(_has_reference, item.values()))
    if isinstance(item, list | tuple):
        return any(map(_has_reference, item))
    return isinstance(item, Remote)


def effects_of(method: str, target: str, body: Any) -> Effects:
    """A request counts as a change unless it is known to be none.

    Even a PUT does, since doing it again could undo another client's later write. So does a launch,
    whose kernel may write its module's variables.
    """
    path, _, query = target.partition("?")
    # The server decodes the path, and a proxy may tidy it.
    path = posixpath.normpath("/" + unquote(path).lstrip("/"))
    stores = "store" in parse_qs(query, keep_blank_values=True) or (
        isinstance(body, dict) and bool(body.get("store"))
    )
    about_stored = bool(_STORED_ROUTE.fullmatch(path))
    computes = method == "POST" and bool(_COMPUTING_ROUTE.fullmatch(path)) and not about_stored
    return Effects(
        uses_stored=about_stored or stores or _has_reference(body),
        changes=stores or not (computes or method in ("GET", "HEAD", "OPTIONS")),
    )
