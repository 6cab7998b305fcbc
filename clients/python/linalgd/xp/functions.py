"""Turns a Python function into saved programs, one for each signature that it is called with."""

from __future__ import annotations

import functools
import inspect
import re
import secrets
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..client import Client
from ..errors import Error
from ..handle import stored_path
from .arrays import Array
from .creation import asarray, device_among
from .device import as_device, tape_of
from .dtypes import DType
from .errors import ArgumentError, KindError, error_of
from .evaluation import SMALL_BYTES, adopt, explain, issue_warnings, operand
from .graph import Node, Writer, pending_steps, step_at, tracing
from .lease import URGENT_BYTES, Stored
from .recording import innermost
from .shapes import Shape
from .tracing import argument, contents, leaves, map_leaves, require_device, traced, with_leaves

MOST_SIGNATURES = 128  # A function forgets the one that it has used least lately.
MANY_ROWS = 10**7 + 19

Signature = dict[str, tuple[DType, Shape, bool]]  # The bool is whether it is a Python float.


def _is_setting(value: Any) -> bool:
    """Such an argument is part of the trace, and not of the call."""
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return value is None or isinstance(value, int | str | type | np.dtype) or callable(value)


class _Traced:
    """What a function recorded. The nodes that it closes over keep their values."""

    def __init__(self, call: Callable[..., Any], client: Client, signature: Signature) -> None:
        with traced(client, True) as trace:
            self.arguments = {}
            for name, (dtype, shape, is_weak) in signature.items():
                self.arguments[name] = node = argument(trace, name, dtype, shape)
                node.is_weak = is_weak
            arrays = {name: Array(node) for name, node in self.arguments.items()}
            returned = call(arrays)
            self.results = [asarray(x)._node for x in leaves(returned)]
            innermost(self.results)
        for name, x in arrays.items():
            if x._own is not self.arguments[name]:
                raise ArgumentError(f"the function changes {name} in place; return the new value")
        if not self.results:
            raise KindError("the function returns no array")
        self.form = map_leaves(lambda _: 0, returned)
        self.steps, self.constants = contents(trace, self.results)

    def definition(
        self, arguments: list[str], outputs: list[str], constant: Callable[[Node], Any]
    ) -> dict[str, Any]:
        writer = Writer(names=dict(zip(self.arguments.values(), arguments, strict=True)))
        steps = writer.write(self.steps)
        results = {key: writer.variable(x) for key, x in zip(outputs, self.results, strict=True)}
        inputs = {name: constant(node) for name, node in writer.inputs.items()}
        body = {"arguments": arguments, "inputs": inputs, "steps": steps, "outputs": results}
        return body | {"promotion": "standard"}

    def output_names(self) -> list[str]:
        keys = (
            sorted(self.form) if isinstance(self.form, dict) else getattr(self.form, "_fields", ())
        )
        if len(keys) == len(self.results):
            return [str(key) for key in keys]
        count = len(self.results)
        return ["result"] if count == 1 else [f"result_{i}" for i in range(count)]

    def fingerprint(self) -> Any:
        """This is equal for two traces that compute the same, and tells no shapes by itself."""
        writer = Writer(names={node: name for name, node in self.arguments.items()})
        steps = writer.write(pending_steps(self.results))
        results = [writer.variable(node) for node in self.results]
        sources = [
            (x.dtype, x.shape, x.host.tobytes()) if type(x.host) is np.ndarray else x
            for x in writer.inputs.values()
        ]
        return steps, results, sources


def _with_rows(shape: Shape, old: int | None, new: int) -> Shape:
    return (new, *shape[1:]) if shape[:1] == (old,) else shape


def _free_length(
    call: Callable[..., Any], client: Client, signature: Signature, trace: _Traced
) -> int | None:
    """Returns the arguments' number of rows, if the trace does not seem to depend on it.

    A trace holds whatever the function made of that number, so it is traced with others too. One
    more row comes first, and so spares a loop over the rows from running for long.
    """
    rows, own = next((s[0] for _, s, _ in signature.values() if s), 0), trace.fingerprint()
    for count in (rows + 1, 1, MANY_ROWS):
        other = {k: (t, _with_rows(s, rows, count), w) for k, (t, s, w) in signature.items()}
        try:
            if _Traced(call, client, other).fingerprint() != own:
                return None
        except Exception:
            if count > 1:  # What is refused for one row is refused by the server too.
                return None
    return rows


def _conversion(name: str, dtype: DType) -> dict[str, Any]:
    """Gives an argument the traced type. Floats are refused where integers were traced."""
    if dtype.kind in "iu":
        return {"op": "bitwise_or", "a": f"${name}", "b": np.zeros((), dtype), "as": name}
    return {"op": "astype", "x": f"${name}", "dtype": dtype.name, "as": name}


def _publish(client: Client, name: str, batch: bool, trace: _Traced, free: int | None) -> None:
    """Saves a program that outlives this process, with copies of the arrays that it closes over.

    The arguments whose first length is `free` may have any.
    """
    path, prefix = stored_path("programs", name), f"xp.{name[:90]}."
    copies: list[str] = []

    def constant(node: Node) -> Any:
        if node.host is not None and node.nbytes <= SMALL_BYTES:
            return node.host
        copies.append(f"{prefix}{secrets.token_hex(8)}")
        return {"ref": Array(node).store(copies[-1]).name}

    unused = copies
    try:
        definition = trace.definition(list(trace.arguments), trace.output_names(), constant)
        steps = [_conversion(key, x.dtype) for key, x in trace.arguments.items()]
        shapes = {key: _with_rows(x.shape, free, -1) for key, x in trace.arguments.items()}
        definition |= {"steps": steps + definition["steps"], "shapes": shapes, "batch": batch}
        earlier = _references(client, path)
        unused = []  # Unless the server refuses, the program may be saved whatever else happens.
        client.request("PUT", path, definition)
        unused = [each for each in earlier if each.startswith(prefix)]
    except Error as error:
        if error.code != "http_error":  # That one is a proxy's, and no refusal.
            unused = copies
        raise
    finally:
        if unused:
            client.request("POST", "/v1/tensors", {"delete": unused})


def _references(client: Client, path: str) -> list[str]:
    try:
        inputs = client.request("GET", path).get("inputs") or {}
    except Error as error:
        if error.code != "not_found":
            raise
        return []
    return [x["ref"] for x in inputs.values() if isinstance(x, dict) and "ref" in x]


class _Saved:
    """A trace as this process calls it. The program expires, and is then saved again."""

    def __init__(self, client: Client, trace: _Traced, batch: bool) -> None:
        self.client, self.trace, self.batch = client, trace, batch
        self.name, self.is_saved = tape_of(client).lease.new_name(), False
        self.arguments = [f"in{i}" for i in range(len(trace.arguments))]
        self.outputs = [f"out{i}" for i in range(len(trace.results))]

    def _post(self, body: dict[str, Any]) -> Any:
        if self.is_saved:
            try:
                return self.client.request("POST", f"/v1/programs/{self.name}", body)
            except Error as error:
                if error.code != "not_found":
                    raise
        definition = self.trace.definition(self.arguments, self.outputs, operand)
        path = stored_path("programs", self.name, ttl_s=tape_of(self.client).lease.ttl)
        self.client.request("PUT", path, definition | {"batch": self.batch})
        self.is_saved = True
        return self.client.request("POST", f"/v1/programs/{self.name}", body)

    def call(self, nodes: list[Node], from_host: bool) -> Any:
        tape = tape_of(self.client)
        if not from_host and any(node.step or not node.stored for node in nodes if node.shape):
            tape.evaluate(nodes)
        elif unknown := [node for node in nodes if node.step]:
            tape.evaluate(unknown)
        results = [Node(self.client, x.dtype, x.shape) for x in self.trace.results]
        # The server joins only the calls that store nothing.
        stored = [
            Stored(tape.lease, 0) if x.shape and not (self.batch and from_host) else None
            for x in results
        ]
        body = dict(zip(self.arguments, map(operand, nodes), strict=True))
        body["store"] = {k: x.destination for k, x in zip(self.outputs, stored, strict=True) if x}
        tape.lease.delete_dropped(URGENT_BYTES)
        try:
            reply = self._post(body)
        except Error as error:
            step, problem = step_at(self.trace.steps, error.problem), explain(error.problem)
            raise error_of(step.blame(problem) if step else problem) from None
        for key, node, place in zip(self.outputs, results, stored, strict=True):
            adopt(node, place, reply[key])
        issue_warnings(self.trace.steps, reply["meta"])
        return with_leaves(self.trace.form, [Array._unlisted(node) for node in results])


class Function:
    def __init__(self, f: Callable[..., Any], name: str | None, batch: bool) -> None:
        if name is not None and not re.fullmatch(r"[\w-][\w.-]{0,127}", name, re.ASCII):
            raise ArgumentError(f"the name is {name!r}, and must be 1 to 128 of A-Z a-z 0-9 . _ -")
        self._f, self._name, self._batch = f, name, batch
        self._parameters, self._lock = inspect.signature(f), threading.Lock()
        self._saved: dict[Hashable, _Saved] = {}
        functools.update_wrapper(self, f)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._f, self._name, self._batch)

    def _prepare(self, call: Callable[..., Any], client: Client, signature: Signature) -> _Saved:
        trace = _Traced(call, client, signature)
        free = _free_length(call, client, signature, trace) if self._name else None
        if trace.constants:
            tape_of(client).evaluate(trace.constants)
        if self._name:
            _publish(client, self._name, self._batch, trace, free)
        return _Saved(client, trace, self._batch)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if tracing.get():
            return self._f(*arguments, **keywords)
        bound = self._parameters.bind(*arguments, **keywords)
        given: dict[str, Any] = {}

        def each(visit: Callable[[str, Any], Any]) -> inspect.BoundArguments:
            """Visits every argument, and every item of one that is a tuple or a dict."""

            def within(name: str, value: Any) -> Any:
                if isinstance(value, dict):
                    return {key: within(f"{name}_{key}", item) for key, item in value.items()}
                if isinstance(value, tuple) and not _is_setting(value):
                    items = [within(f"{name}_{i}", item) for i, item in enumerate(value)]
                    return getattr(type(value), "_make", tuple)(items)
                return visit(name, value)

            visited: Any = {name: within(name, x) for name, x in bound.arguments.items()}
            return inspect.BoundArguments(self._parameters, visited)

        def note(name: str, value: Any) -> None:
            if name in given:
                raise ArgumentError(f"two of the function's arguments would be called {name}")
            given[name] = value

        def call(arrays: dict[str, Array]) -> Any:
            replaced = each(arrays.get)
            return self._f(*replaced.args, **replaced.kwargs)

        each(note)
        client = as_device(device_among(*given.values()))
        tensors = {name: x for name, x in given.items() if not _is_setting(x)}
        nodes = {
            name: (x if type(x) is Array else asarray(x, device=client))._node
            for name, x in tensors.items()
        }
        require_device(client, nodes.values())
        signature = {k: (x.dtype, x.shape, type(given[k]) is float) for k, x in nodes.items()}
        settings = [(name, type(x), x) for name, x in given.items() if name not in tensors]
        key = tape_of(client), *signature.items(), *settings
        with self._lock:
            saved = self._saved.pop(key, None) or self._prepare(call, client, signature)
            self._saved[key] = saved
            if len(self._saved) > MOST_SIGNATURES:
                del self._saved[next(iter(self._saved))]
        return saved.call(list(nodes.values()), device_among(*given.values()) is None)


def function(f: Any = None, name: str | None = None, batch: bool = False) -> Any:
    """Returns a function that runs `f` as a saved program. It traces `f` anew for new shapes.

    With `name`, the first call also saves a program by that name, which any language can call.
    `batch` promises that row i of each result depends only on row i of the arguments.
    """
    return Function(f, name, batch) if f else functools.partial(function, name=name, batch=batch)
