"""A handle of a stored tensor."""

from dataclasses import dataclass, field
from typing import Any, NoReturn
from urllib.parse import quote, urlencode

from .remote import Remote
from .session import Session


def query_text(query: dict[str, Any]) -> str:
    return urlencode({key: value for key, value in query.items() if value is not None})


def stored_path(kind: str, name: str, **query: Any) -> str:
    return f"/v1/{kind}/{quote(name, safe='')}?{query_text(query)}"


def tensor_path(name: str, **query: Any) -> str:
    return stored_path("tensors", name, **query)


# The tag before any is known. It matches nothing, where None would leave a write unguarded.
NO_TAG = '""'


def preconditions(if_match: str | None, if_none_match: str | None = None) -> dict[str, str]:
    headers = {"If-Match": if_match, "If-None-Match": if_none_match}
    return {name: tags for name, tags in headers.items() if tags is not None}


@dataclass(eq=False)
class Handle(Remote):
    """Refers to a stored tensor by name. Changes made elsewhere do not update dtype and shape."""

    client: Session = field(repr=False)
    name: str
    dtype: str
    shape: tuple[int, ...]
    # The names of the columns, if `put` made this handle from a table or a data frame.
    columns: list[str] | None = field(default=None, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> Any:
        """Downloads the tensor."""
        return self.client.get(self.name)

    def _refuse_in_place(self, other: Any) -> NoReturn:
        raise TypeError("that would not change the stored tensor; use an operation with store=")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _refuse_in_place
    __ifloordiv__ = __imod__ = __iand__ = __ior__ = __ixor__ = _refuse_in_place

    def _patch(self, tile: Any, if_match: str | None, **query: Any) -> None:
        path, body = tensor_path(self.name, **query), self.client.tensor_json(tile)
        self.shape = tuple(
            self.client.request("PATCH", path, body, preconditions(if_match))["shape"]
        )

    def write(
        self, tile: Any, at: tuple[int, ...] | None = None, *, if_match: str | None = None
    ) -> None:
        """Overwrites a block of the tensor. The block starts at index `at`, by default zeros."""
        self._patch(tile, if_match, at=",".join(map(str, at)) if at else None)

    def append(self, rows: Any, *, if_match: str | None = None) -> None:
        self._patch(rows, if_match, append=True)

    def delete(self, *, if_match: str | None = None) -> None:
        self.client.delete(self.name, if_match=if_match)
