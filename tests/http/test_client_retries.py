"""The Python client never makes a change twice, whatever a proxy does to the reply."""

import http.server
import json
import socket
import struct
import threading
import time

import linalgd
import numpy as np
import pytest

from tests.service import Caller

PROBLEM = {"Content-Type": "application/problem+json"}
INSTANCE = {"Linalgd-Instance": "0123"}
NOT_READY = json.dumps({"status": 503, "code": "not_ready", "detail": "try again"}).encode()
PROXY_503S = {
    "plain 503": ({"Content-Type": "text/html"}, b"<h1>No server</h1>"),
    "503 like a problem": (PROBLEM, NOT_READY),
    "503 over a success": (INSTANCE | {"Content-Type": "application/json"}, NOT_READY),
}
X = {"ref": "x"}


class Proxy(http.server.BaseHTTPRequestHandler):
    """Passes each request on. The server's `faults` say what becomes of the next ones' replies."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def relay(self):
        fault = self.server.faults.pop() if self.server.faults else None
        self.server.seen.append(self.headers["Linalgd-Namespace"])
        if fault == "reset early":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if fault == "linalgd's 503":
            self.reply(503, PROBLEM | INSTANCE, NOT_READY)
            return
        headers = {name: self.headers[name] for name in ["Accept", "Content-Type"]}
        reply = self.server.behind.request(self.command, self.path, body, headers)
        if fault == "drop":
            self.close_connection = True
        elif fault:
            self.reply(503, *PROXY_503S[fault])
        else:
            self.reply(reply.status, dict(reply.headers), reply.body)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay


@pytest.fixture(scope="module")
def proxy(cpu_server):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as running:
        running.behind = Caller(cpu_server.port, "retries")
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()
        running.behind.request("DELETE", "/v1/tensors?all=true")


@pytest.fixture
def c(proxy, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with linalgd.Client(f"http://127.0.0.1:{proxy.server_port}", connections=1) as client:
        yield client


def prepare(proxy, c, fault):
    """Stores x, which leaves a kept connection, and sets the next request's fault."""
    proxy.faults, proxy.seen = [], []
    c.put("x", [1.0])
    proxy.faults, proxy.seen = [fault], []


def add_in_a_program(c):
    with c.program() as p:
        p.add(X, 1).store("x")


def add_with_query(query):
    return lambda c: c.request("POST", f"/v1/add?{query}", {"a": X, "b": 1})


# Each with what x holds after it is done once.
CHANGES = {
    "store": (lambda c: c.add(X, 1, store="x"), [2]),
    "store map": (lambda c: c.call("add", a=X, b=1, store={"result": "x"}), [2]),
    "query": (add_with_query("store=x"), [2]),
    "encoded query": (add_with_query("order=C&%73t%6Fre=x"), [2]),
    "query in call": (lambda c: c.call("add?store=x", a=X, b=1), [2]),
    "query without a ref": (lambda c: c.call("add?store=x", a=[1], b=1), [2]),
    "program": (add_in_a_program, [2]),
    "put": (lambda c: c.put("x", [2]), [2]),
    "patch": (lambda c: c.request("PATCH", "/v1/tensors/x?append=true", [2]), [1, 2]),
    "post": (lambda c: c.request("POST", "/v1/tensors/x?append=true", [2]), [1, 2]),
    "encoded path": (lambda c: c.request("POST", "/v1/%74ensors%2Fx?append=true", [2]), [1, 2]),
    "delete": (lambda c: c.delete("x"), None),
    "delete all": (lambda c: c.request("DELETE", "/v1/tensors?all=true"), None),
}
MODULE_CHANGES = {
    "upload": lambda c: c.request("PUT", "/v1/modules/m", {"source": ""}),
    "launch": lambda c: c.call("modules/m/kernel", args=[], launch={"cells": 1}),
    "delete": lambda c: c.request("DELETE", "/v1/modules/m"),
}
# Each with the namespace that it is sent with.
READS = {
    "operation": (lambda c: c.add(1, 1), None),
    "program": (lambda c: c.call("program", inputs={"a": 1}, outputs={"a": "$a"}, store={}), None),
    "query": (lambda c: c.call("add?order=C", a=1, b=1), None),
    "trim": (lambda c: c.request("POST", "/v1/memory/trim"), None),
    "stats": (lambda c: c.request("GET", "/v1/stats"), None),
    "ref": (lambda c: c.add(X, 1), "default"),
    "get": (lambda c: c.get("x"), "default"),
    "list": (lambda c: c.request("GET", "/v1/%74ensors"), "default"),
}


def value_of_x(proxy):
    return proxy.behind.fetch("x").tolist() if proxy.behind.locations() else None


def values_after_lost_replies(proxy, c, change):
    for fault in ["drop", *PROXY_503S]:
        prepare(proxy, c, fault)
        error = ConnectionError if fault == "drop" else linalgd.Error
        with pytest.raises(error, match="may or may not have been made") as raised:
            change(c)
        assert fault == "drop" or raised.value.code == "http_error"
        assert proxy.seen == ["default"], fault
        yield value_of_x(proxy)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_sent_again_only_after_linalgds_own_503(proxy, c, name):
    change, wanted = CHANGES[name]
    assert list(values_after_lost_replies(proxy, c, change)) == [wanted] * 4
    prepare(proxy, c, "linalgd's 503")
    change(c)
    assert (proxy.seen, value_of_x(proxy)) == (["default"] * 2, wanted)


@pytest.mark.parametrize("name", MODULE_CHANGES)
def test_modules_and_launches_are_changes(proxy, c, name):
    assert list(values_after_lost_replies(proxy, c, MODULE_CHANGES[name])) == [[1]] * 4


@pytest.mark.parametrize("name", READS)
def test_what_changes_nothing_is_always_sent_again(proxy, c, name):
    read, namespace = READS[name]
    for fault in ["drop", "linalgd's 503", *PROXY_503S]:
        prepare(proxy, c, fault)
        read(c)
        assert proxy.seen == [namespace] * 2, fault


def test_a_change_that_had_not_all_left_is_sent_again(proxy, c):
    rows = np.zeros(4_000_000)  # more than the sockets hold
    prepare(proxy, c, "reset early")
    assert c.request("PATCH", "/v1/tensors/x?append=true", rows)["shape"] == [len(rows) + 1]
    assert len(proxy.seen) == 2
