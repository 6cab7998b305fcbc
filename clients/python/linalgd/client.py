"""The client: operations as methods, stored tensors, and any other route."""

from __future__ import annotations

import os
import ssl
import threading
from functools import partial
from typing import Any

from .applying import map_inputs
from .connection import Progress, Request
from .effects import Effects, effects_of
from .errors import warn
from .handle import NO_TAG, Handle, preconditions, query_text, stored_path, tensor_path
from .job import Job, job_path
from .parts import Transfer
from .program import Program, SavedProgram, Value, recording
from .session import Session
from .tables import Columns, File, as_list, columns_text, is_data_frame, open_file
from .transport import Meter, Transport
from .wire import FRAME, Frame, as_tensor, outputs_from_reply


class Client(Session):
    """Calls a server's operations as methods. Threads may share a client.

    `retries` is how many times a request is repeated after a 503, provided that repeating it cannot
    apply a change twice. `timeout` is how many seconds the network may be silent. `progress` is a
    callback, or True to print a line on standard error during long transfers. `connections` is how
    many connections one call may use for large arrays.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8080",
        api_key: str | None = None,
        namespace: str | None = None,
        *,
        retries: int = 5,
        timeout: float | None = None,
        progress: Progress | bool = False,
        tls: ssl.SSLContext | str | os.PathLike[str] | None = None,
        connections: int = 4,
    ) -> None:
        trust = (
            ssl.create_default_context(cafile=tls) if isinstance(tls, str | os.PathLike) else tls
        )
        self._transport = Transport(url, trust, timeout, retries, connections)
        self._progress = progress
        self._headers = {"Accept": FRAME, "Content-Type": FRAME}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"
        self.url, self.namespace = url.rstrip("/"), namespace
        # The Linalgd-Instance header of the last reply that involved stored tensors or modules.
        self.instance: str | None = None
        self._thread = threading.local()
        self._tape: Any = None  # This is linalgd.xp's.
        options = {"retries": retries, "timeout": timeout, "progress": progress, "tls": tls}
        options["connections"] = connections
        self._again = partial(Client, url, api_key, namespace, **options)  # type: ignore[arg-type]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()

    def __repr__(self) -> str:
        return f"<linalgd.Client {self.url}{f' in {self.namespace}' if self.namespace else ''}>"

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the idle connections."""
        self._transport.close()

    @property
    def meta(self) -> dict[str, Any]:
        """The `meta` object from the reply to this thread's last operation."""
        return getattr(self._thread, "meta", {})

    @property
    def etag(self) -> str:
        """The ETag of the tensor or saved program that this thread last read or wrote by name."""
        return getattr(self._thread, "etag", NO_TAG)

    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Any:
        """Calls any JSON route. The body may contain arrays, and tensors are returned as arrays."""
        if method != "GET" and self._program():
            raise RuntimeError("a program only records operations; do this outside its block")
        is_job = any(name.lower() == "prefer" for name in headers or ())
        effects = Effects(True, True) if is_job else effects_of(method, path, body)
        frame = None if body is None or isinstance(body, File) else Frame(body, self.tensor_json)
        request = self._request(method, path, effects)
        request.headers |= headers or {}
        request.pieces = [frame.head, *frame.raw] if frame else []
        if isinstance(body, File):
            request.pieces, request.headers["Content-Type"] = [body.content], body.media_type
        response, content = Transfer(self._transport, request).run(frame)
        if effects.uses_stored:
            self.instance = response.headers["linalgd-instance"]
        if "etag" in response.headers:
            self._thread.etag = response.headers["etag"]
        return content

    def _request(self, method: str, path: str, effects: Effects) -> Request:
        headers = dict(self._headers)
        # The header is left out where possible, so that a load balancer may choose any replica.
        if self.namespace or effects.uses_stored:
            headers["Linalgd-Namespace"] = self.namespace or "default"
        progress = Meter() if self._progress is True else self._progress or None
        return Request(method, path, headers, [], effects.changes, progress)

    def call(self, op: str, /, **fields: Any) -> dict[str, Any]:
        """Calls an operation by name, with fields in the server's form. Returns all its outputs."""
        return self._outputs(self.request("POST", f"/v1/{op}", fields))

    def _outputs(self, outputs: dict[str, Any]) -> dict[str, Any]:
        self._thread.meta = outputs.pop("meta", {})
        for warning in self.meta.get("warnings", ()):
            warn(warning)
        return {k: self._handle(v) if isinstance(v, dict) else v for k, v in outputs.items()}

    def submit(self, op: str, /, **fields: Any) -> Job:
        """Like `call`, but returns at once with a job, which runs whether or not this client stays.

        `op` may also be "programs/NAME". To submit a recorded program, see `program`.
        """
        return Job(self, self.request("POST", f"/v1/{op}", fields, {"Prefer": "respond-async"}))

    def job(self, job_id: str) -> Job:
        """Finds a job of this key's name and namespace, whichever process submitted it."""
        return Job(self, self.request("GET", job_path(job_id)))

    def jobs(self) -> list[Job]:
        """Returns up to 10,000 of the namespace's jobs, the unfinished ones first."""
        return [Job(self, each) for each in self.request("GET", "/v1/jobs?limit=10000")["jobs"]]

    def _poll(self, path: str, seconds: float, timeout: float) -> dict[str, Any]:
        request = self._request("GET", f"{path}?wait_s={seconds:.3f}", Effects(True, False))
        request.progress, request.timeout = None, timeout
        response = self._transport.send(request, retries=0)
        return outputs_from_reply(response.headers, response.body)

    def _fetch_outputs(self, path: str, may_retry: bool) -> dict[str, Any]:
        request = self._request("GET", path, Effects(True, False))
        response = self._transport.send(request, None if may_retry else 0)
        return self._outputs(outputs_from_reply(response.headers, response.body))

    def _shows_progress(self) -> bool:
        return self._progress is True

    def program(self, *, submit: bool = False, **common: Any) -> Program:
        """Returns a Program to use in a with block.

        Inside the block, this client's operations and its handles' operators are recorded. When the
        block ends, they are sent as one request. With `submit`, that makes the program's `job`.
        """
        return Program(self, common, self.submit if submit else None)

    def save_program(
        self,
        name: str,
        *,
        batch: bool = False,
        ttl_s: float | None = None,
        persist: bool | None = None,
        **common: Any,
    ) -> SavedProgram:
        """Like `program`, but what the block records is saved under `name`, and not run.

        `batch` promises that row i of each output depends only on row i of the arguments.
        """
        path = stored_path("programs", name, ttl_s=ttl_s, persist=persist)
        return SavedProgram(self, common | {"batch": batch}, path)

    def call_program(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Runs a saved program on its arguments and any common fields. Returns its outputs."""
        plain = (str, dict, type(None))
        body = {k: x if isinstance(x, plain) else self.tensor_json(x) for k, x in fields.items()}
        return self.call(stored_path("programs", name).removeprefix("/v1/"), **body)

    def programs(self) -> dict[str, dict[str, Any]]:
        """Returns the `arguments` and `outputs` of each saved program of the namespace."""
        return {each.pop("name"): each for each in self.request("GET", "/v1/programs")["programs"]}

    def delete_program(self, name: str) -> None:
        self.request("DELETE", stored_path("programs", name))

    def put(
        self,
        name: str,
        x: Any,
        *,
        ttl_s: float | None = None,
        persist: bool | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
        columns: Columns | None = None,
        **table: Any,
    ) -> Handle:
        """Stores a tensor, a data frame, or the file at a path, under `name`.

        If `x` is a handle, the server makes a shallow copy. `if_match` is an `etag` that the name
        must still have. With `if_none_match="*"`, the name must be new. Otherwise the Error is
        `precondition_failed`. `columns` picks those of a data frame by label, or those of a table
        by name or by number from 1. A table takes its other options too, such as `empty`.
        """
        names = None
        if isinstance(x, str | os.PathLike):
            body, table["columns"] = (
                open_file(x),
                None if columns is None else columns_text(columns),
            )
        elif table or not (columns is None or is_data_frame(x)):
            raise TypeError(f"{next(iter(table), 'columns')} is no option of put for this x")
        else:
            if is_data_frame(x):
                names = list(x.columns) if columns is None else as_list(columns)
                x = x if columns is None else x[names[0] if len(names) == 1 else names]
            body = self.tensor_json(x)
        path = tensor_path(name, ttl_s=ttl_s, persist=persist, **table)
        reply = self._store(path, body, preconditions(if_match, if_none_match))
        return self._handle(reply | ({"columns": list(map(str, names))} if names else {}))

    def put_all(
        self,
        path: str | os.PathLike[str],
        prefix: str = "",
        *,
        ttl_s: float | None = None,
        persist: bool | None = None,
    ) -> dict[str, Handle]:
        """Stores each tensor of an archive, such as .npz or safetensors, as `prefix` and its name.

        It stores all of them or none.
        """
        query = query_text({"prefix": prefix, "ttl_s": ttl_s, "persist": persist})
        reply = self._store(f"/v1/tensors?{query}", open_file(path), {})
        return {each["ref"]: self._handle(each) for each in reply["tensors"]}

    def _store(self, path: str, body: Any, headers: dict[str, str]) -> dict[str, Any]:
        reply: dict[str, Any] = self.request("PUT", path, body, headers)
        for warning in reply.get("warnings", ()):
            # The handle's `columns` shows an ordinary header.
            if warning["code"] != "header_skipped" or "columns" not in reply:
                warn(warning)
        return reply

    def get(self, name: str) -> Any:
        return self.request("GET", tensor_path(name))

    def delete(self, name: str, *, if_match: str | None = None) -> None:
        self.request("DELETE", tensor_path(name), None, preconditions(if_match))

    def tensors(self) -> dict[str, Handle]:
        """Returns a handle for each stored tensor of the namespace."""
        pages = [self.request("GET", "/v1/tensors")]
        while "next" in pages[-1]:
            pages.append(self.request("GET", f"/v1/tensors?after={pages[-1]['next']}"))
        return {each["ref"]: self._handle(each) for page in pages for each in page["tensors"]}

    def tensor_json(self, x: Any) -> Any:
        """Converts any tensor argument to the form that `request` takes in a body."""
        if isinstance(x, Value):
            return self.tensor_json(x.numpy() if x.key in x.program.results() else x.handle)
        if not isinstance(x, Handle):
            return as_tensor(x)
        if x.client._scope() != self._scope():
            raise ValueError(f"{x} is of another server, key or namespace than this client")
        return {"ref": x.name}

    def _scope(self) -> tuple[str, str, str | None]:
        return self.url, self.namespace or "default", self._headers.get("Authorization")

    def _handle(self, reference: dict[str, Any]) -> Handle:
        shape, columns = tuple(reference["shape"]), reference.get("columns")
        return Handle(self, reference["ref"], reference["dtype"], shape, columns)

    def _program(self) -> Program | None:
        program = recording.get()
        return (
            program
            if program and program.is_open and program.client._scope() == self._scope()
            else None
        )

    def _apply(
        self, op: str, inputs: dict[str, Any], parameters: dict[str, Any], outputs: tuple[str, ...]
    ) -> list[Any]:
        if program := self._program():
            return program._apply(op, inputs, parameters, outputs)
        results = self.call(op, **map_inputs(self.tensor_json, inputs), **parameters)
        return [results.get(name) for name in outputs]
