"""The client for asyncio. Each call runs on a thread, so that encoding holds up no other task."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from .client import Client
from .handle import NO_TAG
from .job import Job
from .program import SavedProgram
from .transport import Abandonment, abandonment

MOST_CALLS = 256  # Further calls wait for one of these to end.

_NOT_AWAITED = "close", "program", "save_program"
Method = Callable[..., Coroutine[Any, Any, Any]]

# The client, `meta` and `etag` of this task's last call.
_last: contextvars.ContextVar[tuple[Any, dict[str, Any]]] = contextvars.ContextVar("last")


class AsyncClient:
    """Takes what Client does, and has its methods but `program`, to be awaited.

    Cancelling a call closes its connection, which stops the server's work on it.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.blocking = Client(*arguments, **keywords)  # The handles that calls return use this.
        # The keys are process ids, since a forked child has none of its parent's threads.
        self._threads: dict[int, ThreadPoolExecutor] = defaultdict(
            functools.partial(ThreadPoolExecutor, MOST_CALLS, "linalgd")
        )

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the idle connections."""
        self.blocking.close()

    def _notes(self) -> dict[str, Any]:
        owner, notes = _last.get((None, {}))
        return notes if owner is self else {}

    @property
    def meta(self) -> dict[str, Any]:
        """The `meta` object from the reply to this task's last operation."""
        return dict(self._notes().get("meta", {}))

    @property
    def etag(self) -> str:
        """The ETag of the tensor or saved program that this task last read or wrote by name."""
        return str(self._notes().get("etag", NO_TAG))

    @property
    def url(self) -> str:
        return self.blocking.url

    @property
    def namespace(self) -> str | None:
        return self.blocking.namespace

    @property
    def instance(self) -> str | None:
        return self.blocking.instance

    async def _await(self, function: Callable[[], Any]) -> Any:
        call, notes = Abandonment(), dict(self._notes())

        def run() -> Any:
            abandonment.set(call)
            (own := vars(self.blocking._thread)).clear()
            try:
                return function()
            finally:
                notes.update(own)

        try:
            result = await asyncio.wrap_future(self._threads[os.getpid()].submit(run))
        except asyncio.CancelledError:
            call.set()
            raise
        _last.set((self, notes))
        if isinstance(result, list) and result and isinstance(result[0], Job):
            return [AsyncJob(self, job) for job in result]
        return AsyncJob(self, result) if isinstance(result, Job) else result

    @contextlib.asynccontextmanager
    async def save_program(self, name: str, **options: Any) -> AsyncIterator[SavedProgram]:
        """Use it in an `async with` block, and record the steps with the program's methods."""
        program = self.blocking.save_program(name, **options).__enter__()
        try:
            yield program
        finally:
            program._stop_recording()
        await self._await(program._finish)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Method: ...


class AsyncJob:
    """Has the methods of Job, to be awaited. Cancelling a wait leaves the job running."""

    def __init__(self, client: AsyncClient, job: Job) -> None:
        self.id, self.blocking, self._await = job.id, job, client._await

    @property
    def state(self) -> str:
        return self.blocking.state

    @property
    def progress(self) -> dict[str, Any]:
        return self.blocking.progress

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Method: ...


def _awaited(method: Callable[..., Any]) -> Method:
    @functools.wraps(method)
    async def call(self: AsyncClient | AsyncJob, /, *arguments: Any, **keywords: Any) -> Any:
        return await self._await(functools.partial(method, self.blocking, *arguments, **keywords))

    return call


for _own, _blocking in (AsyncClient, Client), (AsyncJob, Job):
    for _name, _method in inspect.getmembers(_blocking, inspect.isfunction):
        if not _name.startswith("_") and _name not in _NOT_AWAITED:
            setattr(_own, _name, _awaited(_method))
