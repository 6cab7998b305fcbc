"""The Python client moves large tensors in parts, and reads replies as proxies frame them."""

import http.server
import threading
import time

import linalgd
import numpy as np
import pytest
import scipy.sparse
from linalgd import parts

from tests.http.checks import assert_nothing_left, assert_same, eventually
from tests.service import Caller, Server

X = np.arange(5003.0)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "LEAST_BYTES", 4096)
    monkeypatch.setattr(parts, "LARGEST_PART", 3001)
    monkeypatch.setattr(parts, "ASKS_FOR_BLOBS", {"Linalgd-Blob-Bytes": "4096"})


class Proxy(http.server.BaseHTTPRequestHandler):
    """Passes requests on, but gives the server's `status` to the first that `fails` picks."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        line = f"{self.command} {self.path}"
        with proxy.lock:
            proxy.seen.append(line)
            fails = proxy.fails and line.startswith(proxy.fails)
            proxy.fails = None if fails else proxy.fails
        if fails and not proxy.status:
            self.close_connection = True
            return
        headers = {k: v for k, v in self.headers.items() if k not in ("Host", "Content-Length")}
        if fails and proxy.status == "elsewhere":  # as if it had gone to another replica
            headers["Linalgd-Namespace"] = "elsewhere"
        elif fails:
            self.reply(proxy.status, {}, b"no")
            return
        reply = proxy.behind.request(self.command, self.path, body, headers)
        self.reply(reply.status, reply.headers, reply.body)

    def reply(self, status, headers, body):
        framing = "length" if status == 204 else self.server.framing
        self.send_response(status)
        for name, value in headers.items():
            if name != "Content-Length":
                self.send_header(name, value)
        if framing == "length":
            self.send_header("Content-Length", str(len(body)))
        elif framing == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            pieces = [body[at : at + 999] for at in range(0, len(body), 999)] + [b""]
            body = b"".join(b"%X;note=1\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        self.close_connection = framing == "closed"
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay


@pytest.fixture
def proxy():
    with (
        Server("--backend", "cpu") as server,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as running,
    ):
        running.behind, running.lock, running.seen = Caller(server.port), threading.Lock(), []
        running.fails, running.framing = None, "length"
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def count(proxy, start):
    return sum(line.startswith(start) for line in proxy.seen)


def test_every_kind_of_input_and_output_goes_in_parts(server, client, rng):
    def parts_so_far():
        routes = server.get("/v1/stats")["routes"]
        return np.array([routes.get(name, {}).get("count", 0) for name in ["put_blob", "get_blob"]])

    a, before = rng.integers(-9, 9, (61, 47)).astype(float), parts_so_far()
    matrix = scipy.sparse.csr_array(a)
    with linalgd.Client(server.url, namespace="test") as c:
        assert_same(c.gemm(a, a.T), a @ a.T)
        assert all(parts_so_far() > before)
        assert_same(c.add(a[::2].astype(">f4"), np.float32(1)), a[::2].astype("f4") + 1)
        assert_same(c.gemm(matrix, a.T, order="F"), a @ a.T)
        assert_same(c.concat([X, np.zeros(0), X[:1]]), np.concatenate([X, X[:1]]))
        assert_same(c.put("m", matrix).numpy().toarray(), a)
        (h := c.put("x", X)).append(X)
        with c.program() as p:
            results = p.negative(a), p.sum(X), h + 1
        assert_same(results[0].numpy(), -a)
        assert results[1].numpy() == X.sum()
        assert_same(results[2].numpy(), np.tile(X, 2) + 1)
        with pytest.raises(linalgd.Error, match="not square"):
            c.inv(a)


def test_progress_only_grows_and_ends_at_the_total(cpu_server):
    calls = []
    with linalgd.Client(cpu_server.url, progress=lambda *call: calls.append(call)) as c:
        c.negative(X)
    for direction in ["send", "receive"]:
        done, totals = zip(*(call[1:] for call in calls if call[0] == direction), strict=True)
        assert list(done) == sorted(done)
        assert done[-1] == totals[-1] > X.nbytes
        assert all(np.less(done, totals)[:-1])
    assert_nothing_left(cpu_server)


@pytest.mark.parametrize("framing", ["chunked", "closed"])
def test_a_proxy_may_frame_replies_in_other_ways(proxy, framing):
    proxy.framing = framing
    with linalgd.Client(proxy.url) as c:
        assert_same(c.negative(X), -X)
        assert count(proxy, "GET /v1/blobs") > 1
        assert c.add(1, 2) == 3
        with pytest.raises(linalgd.Error, match="not square"):
            c.inv([[1.0, 2.0]])


def test_when_a_part_fails_the_request_goes_in_one_piece_and_takes_effect_once(proxy):
    faults = [
        ("POST /v1/blobs", 404),
        ("POST /v1/blobs", 503),
        ("PUT /v1/blobs", 413),
        ("PUT /v1/blobs", None),
        ("PUT /v1/blobs", "elsewhere"),
        ("DELETE /v1/blobs", 500),
    ]
    for fault in [*faults, ("GET /v1/blobs", 502), ("POST /v1/negative", "elsewhere")]:
        with linalgd.Client(proxy.url) as c:
            proxy.fails, proxy.status = fault
            assert_same(c.negative(X), -X)
            assert proxy.fails is None
    for fault in [*faults, ("PATCH /v1/tensors", "elsewhere")]:
        with linalgd.Client(proxy.url) as c:
            h = c.put("x", [-1.0])
            proxy.fails, proxy.status = fault
            h.append(X)
            assert proxy.fails is None
            assert_same(proxy.behind.fetch("x"), np.concatenate([[-1], X]))


def test_a_change_in_parts_whose_reply_is_lost_is_not_sent_again(proxy):
    for status, error in [(None, ConnectionError), (503, linalgd.Error)]:
        with linalgd.Client(proxy.url) as c:
            proxy.fails, proxy.status, proxy.seen = "PUT /v1/tensors", status, []
            with pytest.raises(error, match="may or may not have been made"):
                c.put("x", X)
        assert count(proxy, "PUT /v1/tensors") == 1
    assert_nothing_left(proxy.behind)


def test_outputs_come_down_in_turns_so_that_none_expires(proxy):
    with linalgd.Client(proxy.url, connections=2) as c, c.program() as p:
        long, short = p.arange(20_000), p.arange(1000)
    assert (long.numpy()[-1], short.numpy()[-1]) == (19_999, 999)
    fetched = [line.split("?")[0] for line in proxy.seen if line.startswith("GET")]
    assert len(set(fetched[: len(fetched) // 2])) == 2
    assert_nothing_left(proxy.behind)


def test_an_interrupted_call_leaves_nothing_and_the_next_goes_in_parts(proxy):
    def interrupt(direction, done, _):
        if direction in at and done > 5000:
            raise KeyboardInterrupt

    with linalgd.Client(proxy.url, progress=interrupt) as c:
        for direction in "send", "receive":
            at = [direction]
            with pytest.raises(KeyboardInterrupt):
                c.negative(X)
            assert_nothing_left(proxy.behind)
        at, proxy.seen = [], []
        assert_same(c.negative(X), -X)
    assert count(proxy, "POST /v1/blobs") == 1


@pytest.mark.parametrize(("connections", "rows"), [(1, 1), (1, 20_000), (4, 20_000)])
def test_a_progress_callback_that_fails_repeats_no_change(proxy, connections, rows):
    def report(_, done, total):
        if fails and done == total:
            raise BrokenPipeError

    with linalgd.Client(proxy.url, progress=report, connections=connections) as c:
        fails = False
        h, fails = c.put("x", [0.0]), True
        with pytest.raises(BrokenPipeError):
            h.append(np.ones(rows))
    eventually(lambda: count(proxy, "PATCH"))
    time.sleep(0.1)  # for a second one to arrive
    assert count(proxy, "PATCH") == 1


def test_one_connection_means_no_parts(proxy):
    with linalgd.Client(proxy.url, connections=1) as c:
        assert_same(c.negative(X), -X)
    assert proxy.seen == ["POST /v1/negative"]
    with pytest.raises(ValueError, match="1 or more"):
        linalgd.Client(proxy.url, connections=0)


def test_text_cannot_become_a_header_or_a_second_request(cpu_server):
    with linalgd.Client(cpu_server.url, namespace="a\r\nX-Request-Id: b") as c:
        with pytest.raises(ValueError, match="control character"):
            c.add(1, 2)
        with pytest.raises(ValueError, match="quoted path"):
            c.request("GET", "/healthz HTTP/1.1\r\n\r\nGET /readyz")
