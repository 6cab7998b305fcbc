"""Prepares files and data frames for storing. The server reads the files."""

import csv
import io
import mmap
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Columns = str | int | Iterable[str | int]

_MEDIA_TYPES = {".csv": "text/csv", ".tsv": "text/tab-separated-values"}


@dataclass
class File:
    """A request's body that is a file's bytes."""

    media_type: str
    content: memoryview


def open_file(name: str | os.PathLike[str]) -> File:
    """Maps a file, so that it is not held in memory. A pipe is read."""
    path = Path(name).expanduser()
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else file.read()
    media_type = _MEDIA_TYPES.get(path.suffix.lower(), "application/octet-stream")
    return File(media_type, memoryview(content))


def as_list(columns: Columns) -> list[str | int]:
    return [columns] if isinstance(columns, str | int) else list(columns)


def columns_text(columns: Columns) -> str:
    """Writes a list as the query parameter `columns`. A string is that already."""
    if isinstance(columns, str):
        return columns
    csv.writer(text := io.StringIO(), lineterminator="").writerow(as_list(columns))
    return text.getvalue()


def is_data_frame(x: Any) -> bool:
    return hasattr(x, "columns") and hasattr(x, "dtypes")
