"""Jobs and conditional writes through the Python client."""

import contextlib
import socket
import threading

import linalgd
import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import sparse
from tests.http.team import counting, start
from tests.service import Server

A = np.array([[4.0, 1], [1, 3]])


@pytest.fixture
def alone():
    with Server("--backend", "cpu") as server:
        yield server
        server.request("DELETE", "/v1/callers/default")


@pytest.fixture
def c(alone):
    with linalgd.Client(alone.url) as client:
        yield client


def test_a_job_is_found_again_by_its_id(c):
    job = c.submit("solve", a=c.put("a", A), b=np.array([5.0, 4]))
    assert np.allclose(job.result()["result"], 1)
    assert (job.state, c.meta["factorization"]) == ("succeeded", "computed")
    with linalgd.Client(c.url) as other:
        assert np.allclose(other.job(job.id).result()["result"], 1)
        assert [each.id for each in other.jobs()] == [job.id]
    assert c.submit("abs", x=A, store="x").result()["result"].shape == (2, 2)
    assert not job.cancel()
    job.delete()
    with pytest.raises(linalgd.Error, match="not_found"):
        c.job(job.id)
    with pytest.raises(linalgd.Error, match="singular_matrix at /a"):
        c.submit("inv", a=0 * A).result()


def test_large_inputs_go_in_parts(c):
    x = np.arange(3e6)
    assert np.array_equal(c.submit("negative", x=x).result()["result"], -x)


def test_a_recorded_program_is_submitted(c):
    with c.program(submit=True) as p:
        with p.repeat(1000, x=np.zeros(2)) as loop:
            loop.x = loop.x + 1
        p.output(total=loop.x)
        twice = (2 * loop.x).store("twice")
    assert c.job(p.job.id).result()["total"].tolist() == loop.x.numpy().tolist() == [1000] * 2
    assert twice.handle.numpy().tolist() == [2000] * 2


@pytest.mark.parametrize(
    "accept", ["application/json", "application/x-npy", "text/x-matrix-market"]
)
def test_a_job_that_another_program_submitted_is_read(alone, c, accept):
    for x in [A, A.tolist(), {"dtype": "complex128", "data": [[[1, 2]]], "shape": [1, 1]}]:
        path = start(alone, "negative", {"Accept": accept}, x=x)
        got = c.job(path.split("/")[-1]).result()["result"]
        assert np.array_equal(got, [[-1 - 2j]] if isinstance(x, dict) else -A)
    path = start(alone, "negative", x=sparse(scipy.sparse.csr_array(A)), keep_sparse=True)
    assert np.array_equal(c.job(path.split("/")[-1]).result()["result"].toarray(), -A)


def test_waiting_shows_a_bar_and_a_timeout_leaves_the_job_running(c, capsys):
    job, seen = c.submit("program", **counting()), []
    for progress in [None, lambda job: seen.append(job.progress["iteration"])]:
        with pytest.raises(TimeoutError, match="still running"):
            job.wait(0.6, progress)
    assert 0 < seen[0] < seen[-1]
    assert capsys.readouterr().err == ""
    with pytest.raises(TimeoutError):
        job.result(0.3, progress=True)
    assert "running   [........................]   0% iteration" in capsys.readouterr().err
    assert job.cancel()
    with pytest.raises(linalgd.Error, match="cancelled"):
        job.result()


def test_waiting_outlasts_a_proxy_that_cuts_every_long_connection(alone):
    def relay(near):
        with near, socket.create_connection(("127.0.0.1", alone.port)) as far:
            far.settimeout(0.2)
            with contextlib.suppress(OSError):
                while request := near.recv(1 << 16):
                    far.sendall(request)
                    near.sendall(far.recv(1 << 16))
            cuts.append(near)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[proxy.accept()[0]], daemon=True).start()

    cuts = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=serve, daemon=True).start()
        with linalgd.Client(f"http://127.0.0.1:{proxy.getsockname()[1]}") as c:
            job = c.submit("program", **counting(timeout_ms=1500))
            assert job.wait().state == "failed"
    assert len(cuts) > 2


def test_conditional_writes(c):
    h = c.put("x", [1.0], if_none_match="*")
    first = c.etag
    h.append([2], if_match=first)
    for change in [
        lambda: c.put("x", 0, if_none_match="*"),
        lambda: c.put("x", 0, if_match=first),
        lambda: h.write([0], if_match=first),
        lambda: h.delete(if_match=first),
        lambda: c.put("x", 0, if_match=linalgd.Client(c.url).etag),
        lambda: c.put("x", 0, if_match=linalgd.AsyncClient(c.url).etag),
    ]:
        with pytest.raises(linalgd.Error, match="precondition_failed"):
            change()
    assert c.get("x").tolist() == [1, 2]
    c.delete("x", if_match=c.etag)
