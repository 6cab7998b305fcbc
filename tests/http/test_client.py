"""The Python client, against the real server."""

import contextlib
import contextvars
import http.server
import operator
import os
import pickle
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import linalgd
import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import assert_same, eventually, samples
from tests.service import Server, decode

A, B = np.array([[2.0, 1], [0, 4]]), np.array([4.0, 8])


def connect(server, *arguments, **options):
    return linalgd.Client(server.url, *arguments, **options)


@pytest.fixture
def c(server, client):
    with connect(server, namespace="test") as connected:
        yield connected


def test_every_operation_gives_its_example_alone_and_in_a_program(server, c):
    posts = [item.get("post", {}) for item in server.get("/openapi.json")["paths"].values()]
    for about in (post for post in posts if "x-example-result" in post):
        op, fields = (
            about["operationId"],
            about["requestBody"]["content"]["application/json"]["example"],
        )
        fields.pop("encoding", None)
        wanted = server.call(op, **fields)
        fields |= {
            name: np.array(x, float)
            for name, x in fields.items()
            if "NaN" in str(x) or "Inf" in str(x)
        }
        with c.program() as p:
            recorded = getattr(p, op)(**fields)
        for got in [getattr(c, op)(**fields), recorded]:
            outputs = got._asdict() if isinstance(got, tuple) else {"result": got}
            assert {name for name, x in outputs.items() if x is not None} == wanted.keys() - {
                "meta"
            }
            for name in wanted.keys() - {"meta"}:
                x = outputs[name].numpy() if got is recorded else outputs[name]
                values = x.data if scipy.sparse.issparse(x) else x
                np.testing.assert_allclose(
                    values, decode(wanted[name].get("values", wanted[name])), err_msg=op
                )


def test_arrays_of_any_type_and_layout_come_back_the_same(c):
    x = np.arange(24).reshape(2, 3, 4)
    for dtype in ["bool", "int8", "uint64", "float16", "float32", ">f8", "complex64"]:
        y = x.astype(dtype)
        for view in [y, y.T, y[:, ::-1, ::2], y[:0], y[0, 0, 0], np.broadcast_to(y[0], (2, 3, 4))]:
            got = c.put("x", view).numpy()
            assert_same(got, np.asarray(view, y.dtype.newbyteorder("=")))
            assert got.flags.writeable
    assert_same(c.transpose(x, order="F"), x.T)
    assert np.array_equal(c.astype(x, "bfloat16"), x)
    for bad in [np.array(["a"]), np.ma.array([1, 2], mask=[0, 1]), object()]:
        with pytest.raises(TypeError):
            c.abs(bad)


def test_pythons_and_numpys_values_are_parameters(c):
    assert_same(c.multiply(np.float32([1]), 0.5), np.float32([0.5]))
    assert c.maximum(-np.inf, -float("inf")) == -np.inf
    assert c.astype(1, "f4").dtype == np.float32
    assert c.norm(B, ord=np.inf) == 8
    assert_same(c.full((np.int64(1),), dtype=np.complex64, value=2j), np.complex64([2j]))
    assert_same(c.slice(A, np.s_[::-1, np.int8(1)]), A[::-1, 1])
    assert c.svd(A, vectors=np.False_).u is None
    assert c.meta["backend"] in ("cpu", "cuda")


def test_sparse_matrices_go_both_ways(c):
    for form in ["csr", "csc", "coo", "dia", "dok"]:
        a = scipy.sparse.csr_matrix(A).asformat(form)
        assert_same(c.gemm(a, B), A @ B)
        assert_same(c.put("a", a).numpy().toarray(), A)


def test_a_handle_is_any_input_and_edits_its_tensor(server, c):
    h = c.put("a", A, ttl_s=60)
    assert (h.name, h.dtype, h.shape) == ("a", "float64", (2, 2))
    x = c.solve(h, B, store="x")
    assert_same(h @ x, B)
    assert_same(A @ x, B)
    assert_same(h[1], A[1])
    h.append([[5, 6]])
    h.write([7], at=(2, 1))
    assert h.shape == (3, 2)
    assert np.asarray(c.put("copy", h))[2].tolist() == [5, 7]
    x.delete()
    assert list(c.tensors()) == ["a", "copy"]
    for other in [connect(server, namespace="other"), connect(server, "key", "test")]:
        with pytest.raises(ValueError, match="another server, key or namespace"):
            other.abs(h)
    for misleading in [lambda: h == A, lambda: h != A, lambda: operator.iadd(h, 1)]:
        with pytest.raises(TypeError):
            misleading()
    assert_same(pickle.loads(pickle.dumps(h))[0], A[0])
    assert c.instance == server.request("GET", "/healthz").headers["Linalgd-Instance"]
    nested = {"steps": [{"op": "gemm", "a": scipy.sparse.eye_array(3), "b": h, "as": "x"}]}
    assert_same(
        c.call("program", **nested, outputs={"x": "$x"})["x"], scipy.sparse.eye_array(3) @ h
    )


def test_listing_follows_the_pages(cpu_server):
    with connect(cpu_server, namespace="many") as c:
        with c.program() as p:
            for number in range(1001):
                p.input(number).store(f"T{number}")
        assert len(c.tensors()) == 1001
        c.request("DELETE", "/v1/tensors?all=true")


def test_a_program_is_one_request(server, c):
    def requests():
        return sum(n for key, n in samples(server).items() if key[0] == "requests_total")

    h, changing, before = c.put("a", A), B.copy(), requests()
    with c.program(timeout_ms=10_000) as p:
        gram = (h.T @ h).store("gram")
        x = c.solve(gram, changing @ h).fetch()
        changing[:] = 0
        y = abs(-((1 - x) ** 2) / 4 + 2**x * B - 1 / x)[::-1]
        values = p.eigh(gram, vectors=False)
        r = p.qr(h, mode="r", store={"r": "r"}).r
    assert requests() == before + 2  # with the first count
    np.testing.assert_allclose(x.numpy(), [1, 2])
    np.testing.assert_allclose(y.numpy(), [31.25, 7])
    np.testing.assert_allclose(values.eigenvalues, np.linalg.eigvalsh(A.T @ A))
    assert_same(gram.handle.numpy(), A.T @ A)
    assert_same(abs(r), A)
    with pytest.raises(LookupError, match="fetch"):
        gram.numpy()


def test_a_program_sees_its_own_stores_and_ends_with_its_block(server, c):
    h = c.put("w", B)
    with connect(server, namespace="test") as twin, twin.program():
        for _ in range(3):
            (h + 1).store("w")
        z, task = h * 10, contextvars.copy_context()
    assert_same(z.numpy(), 10 * (B + 3))
    assert_same(task.run(lambda: h + 0), B + 3)


def test_a_program_that_fails_does_nothing(c):
    h = c.put("a", A)
    for body, error, says in [
        (lambda x: x @ np.ones(3), linalgd.Error, "/steps/1"),
        (lambda x: x.numpy(), RuntimeError, "once its with block"),
        (lambda x: c.put("b", A), RuntimeError, "outside its block"),
        (lambda x: c.program().__enter__(), RuntimeError, "inside another"),
        (lambda x: c.svd(x, store="s"), ValueError, "'vh'"),
        (list, TypeError, "not iterable"),
    ]:
        with pytest.raises(error, match=says), c.program():
            body((h + 1).store("b"))
    assert list(c.tensors()) == ["a"]
    assert_same(h + 1, A + 1)


def test_errors_and_warnings_have_their_codes(c):
    with pytest.raises(linalgd.Error, match="singular_matrix") as raised:
        c.solve(0 * A, B)
    copied = pickle.loads(pickle.dumps(raised.value))
    assert (copied.code, copied.status) == ("singular_matrix", 422)
    with pytest.raises(linalgd.Error, match="did you mean 'assume'"):
        c.solve(A, B, asume="lower")
    with pytest.raises(linalgd.Error, match="name"):
        c.put("../a?b", A)
    with pytest.warns(linalgd.ServerWarning) as caught:
        c.solve(np.diag([1, 1e-20]), B)
    assert (caught[0].message.code, caught[0].filename) == ("ill_conditioned", __file__)


def test_a_large_array_is_not_copied_and_its_progress_is_told(server):
    x, told = np.ones((2048, 1024)), []
    with connect(server, progress=lambda *report: told.append(report)) as c:
        tracemalloc.start()
        for view in [x, x.T]:
            assert c.negative(view).shape == view.shape
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert x.nbytes < peak < 1.05 * x.nbytes
    for direction in ["send", "receive"]:
        reports = [report[1:] for report in told[: len(told) // 2] if report[0] == direction]
        assert len(reports) > 4
        assert reports == sorted(reports)
        assert reports[-1][0] == reports[-1][1] > x.nbytes


def test_the_meter_shows_only_long_transfers(capsys):
    meter = linalgd.transport.Meter()
    for pause, shown in [(0, ""), (0.6, "\rlinalgd: send 2 of 2 MB\n")]:
        meter("send", 0, 2_000_000)
        time.sleep(pause)
        meter("send", 2_000_000, 2_000_000)
        assert capsys.readouterr().err == shown


def test_threads_share_a_client_and_its_connections():
    with (
        Server("--backend", "cpu", env={"LINALGD_API_KEY": "k"}) as server,
        connect(server, "k") as c,
    ):
        h = c.put("a", A)

        def work(number):
            with c.program() if number % 2 else contextlib.nullcontext():
                result = h * number
            assert_same(np.asarray(result), A * number)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(200)))
        eventually(lambda: 2 <= samples(server)["connections",] <= 5)
        with pytest.raises(linalgd.Error, match="unauthenticated"):
            connect(server, "wrong").abs(np.ones(5_000_000))


def test_a_forked_child_leaves_its_parents_connection_alone(cpu_server):
    with connect(cpu_server) as c, warnings.catch_warnings(action="ignore"):
        c.abs(1)
        child = os.fork()
        right = False
        try:
            right = all(c.abs(-child - number) == child + number for number in range(200))
        finally:
            if child == 0:
                os._exit(not right)
        assert right
        assert os.waitpid(child, 0)[1] == 0


def test_it_outlives_a_restart_and_waits_out_a_full_server():
    with Server("--backend", "cpu") as first:
        c = connect(first)
        c.put("x", 1)
    flags = "--backend", "cpu", "--listen", f"127.0.0.1:{first.port}", "--max-connections", "1"
    with Server(*flags) as second, c:
        c.put("x", 1).write(2)
        with pytest.raises(linalgd.Error, match="overloaded"):
            connect(second, retries=0).abs(1)
        threading.Timer(0.3, c.close).start()
        began = time.monotonic()
        with connect(second) as patient:
            assert patient.get("x") == 2
        assert time.monotonic() > began + 1


def test_a_proxys_errors_are_errors_too_and_pauses_grow(monkeypatch):
    seen, pauses = [], []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Linalgd-Namespace"]))
            self.send_error(503)

    monkeypatch.setattr(time, "sleep", pauses.append)
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        c = linalgd.Client(f"http://127.0.0.1:{proxy.server_port}/prefix/", retries=2)
        for x in [1, {"ref": "x"}]:
            with pytest.raises(linalgd.Error, match="http_error: 503"):
                c.abs(x)
        proxy.shutdown()
    assert seen == [("/prefix/v1/abs", None)] * 3 + [("/prefix/v1/abs", "default")] * 3
    assert 1 <= pauses[0] <= 1.5 < 2 <= pauses[1] <= 3


def test_lists_of_tensors_comparisons_and_names_of_steps(c):
    x = np.array([1.0, 8.0])
    h = c.put("x", x)
    assert_same(c.stack([h, x, [0, 1]]), np.stack([x, x, [0, 1]]))
    with c.program() as p:
        steps = [p.log2(h) if i == 1 else p.log(h) for i in range(22)]
        both = p.concat([steps[1], steps[21], x])
        mask = ~((h > 2) & (h % 2 <= 0)) | (h // 9 + 1 < 1)
    np.testing.assert_allclose(both.numpy(), np.r_[np.log2(x), np.log(x), x])
    assert mask.numpy().tolist() == [True, False]


def test_lists_of_integers_arrive_whole(c):
    ids = [[2**63 + 1, 2**53 + 1]]
    assert_same(c.take(ids, [0]), np.array(ids, "uint64"))
    assert c.take(ids, []).shape == (0, 2)
    with pytest.raises(OverflowError):
        c.sort([2**63 + 1, -1])


def test_a_recorded_loop(c):
    m = c.put("m", [[0.5, 0.25], [0.25, 0.5]])
    with c.program() as p:
        with p.repeat(1000, x=np.zeros(2), steps=0) as loop:
            before = loop.x
            loop.x = m @ loop.x + 1
            with p.repeat(3, n=loop.steps) as inner:
                inner.n += 1
            loop.steps = inner.n
            history, passes = loop.collect(before), loop.collect(loop.index)
            loop.until(p.norm(loop.x - before) < 1e-9)
        doubled = 2 * loop.x
    count = loop.iterations.numpy()
    assert 50 < count < 100
    assert loop.steps.numpy() == 3 * count
    assert history.numpy()[:2].tolist() == [[0, 0], [1, 1]]
    assert np.array_equal(passes.numpy(), np.arange(count))
    np.testing.assert_allclose(doubled.numpy(), 8, 1e-8)


def test_mistakes_with_a_loop(c):
    with c.program() as p:
        with p.repeat(2, x=1) as loop:
            inside = loop.x + 1
            with pytest.raises(AttributeError, match="not carried"):
                loop.y = inside
            with pytest.raises(RuntimeError, match="carries or collects"):
                inside.fetch()
        with pytest.raises(RuntimeError, match="carries or collects"):
            p.abs(inside)
        with pytest.raises(RuntimeError, match="inside the loop"):
            loop.until(inside)
    assert loop.x.numpy() == 1


def test_a_saved_program(c):
    log = c.put("log", np.zeros((0, 2)))
    with c.save_program("best") as p:
        best = p.topk(p.argument("x"), p.argument("k"))
        p.output(values=best.values)
        p.concat(log, p.reshape(best.values[:2], [1, 2])).store("log")
    assert c.programs()["best"]["arguments"] == ["x", "k"]
    for k in 2, np.int64(3):
        assert c.call_program("best", x=[1, 5, 3], k=k)["values"].tolist() == [5, 3, 1][:k]
    assert c.get("log").tolist() == [[5, 3]] * 2
    c.delete_program("best")
    assert c.programs() == {}


def test_a_program_keeps_handles_sparse(c):
    k = c.sparse([0, 1, 0], [1, 0, 1], [2, 7, 3], shape=[2, 2], store="k")
    with c.program(keep_sparse=True) as p:
        a = (k + k.T) * 2 - p.eye(2)
    assert a.numpy().toarray().tolist() == [[-1, 24], [24, -1]]
