"""The preload library sends only what it should, and goes on whatever the server does."""

import signal
import socket
import time

import pytest

from tests.c.harness import Relay, Session, done_remotely
from tests.http.test_access import make_certificate
from tests.service import Server
from tests.tools import free_ports

SETUP = """
import os, signal, time, numpy as np, numpy.random
def solve(n=200, seed=0):
    a, x = np.random.default_rng(seed).standard_normal((n, n)) + n * np.eye(n), np.arange(n)
    assert abs(np.linalg.solve(a, np.einsum("ij,j", a, x)) - x).max() < 1e-9
"""
UNUSABLE = "linalgd: calls cannot be sent"


def assert_falls_back(session, says):
    """With one line, and then without waiting."""
    (line,) = session.run("solve()")
    assert line.startswith(UNUSABLE)
    assert says in line
    start = time.monotonic()
    assert session.run("for n in range(1, 50): solve(n)") == []
    assert time.monotonic() - start < 2


def quiet(url, **variables):
    return Session(url, SETUP, LINALGD_TRACE="", **variables)


def test_without_a_url_it_does_nothing():
    with Session("", SETUP) as session:
        assert session.run("solve(); assert 'libcurl' not in open('/proc/self/maps').read()") == []


def test_min_side_is_the_threshold(cpu_server):
    with Session(cpu_server.url, SETUP, LINALGD_MIN_SIDE="20") as session:
        assert session.run("solve(19); np.ones((99, 19)) @ np.ones((19, 99))") == []
        (line,) = session.run("solve(20)")
        assert line.startswith("linalgd: dgesv of side 20 ")


def test_a_bad_min_side_is_named(cpu_server):
    with Session(cpu_server.url, SETUP, LINALGD_MIN_SIDE="1k") as session:
        session.run("solve()")
        (line,) = session.log.read_text().splitlines()
        assert 'LINALGD_MIN_SIDE is "1k"' in line


def test_small_calls_do_not_even_connect(cpu_server):
    with Relay(cpu_server) as relay, Session(relay.url, SETUP, LINALGD_MIN_SIDE="") as session:
        assert session.run("for n in range(1, 300, 7): solve(n)") == []
        assert relay.sockets == []


def test_an_absent_server():
    with quiet(f"http://127.0.0.1:{free_ports(1)[0]}") as session:
        assert_falls_back(session, "connection_failed")


def test_a_url_with_no_scheme(cpu_server):
    with quiet(f"127.0.0.1:{cpu_server.port}") as session:
        assert_falls_back(session, "http://")


def test_a_server_that_never_answers():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        quiet(f"http://127.0.0.1:{silent.getsockname()[1]}") as session,
    ):
        assert_falls_back(session, "timed_out")


def test_keys_and_tls(tmp_path):
    with Server("--backend", "cpu", *make_certificate(tmp_path), env={"LINALGD_API_KEY": "k"}) as s:
        url, trust = s.url.replace("http", "https"), {"LINALGD_CA_FILE": str(tmp_path / "cert")}
        with Session(url, SETUP, LINALGD_API_KEY="k", **trust) as session:
            assert done_remotely(session.run("solve()")) == {"dgesv": 1}
        with quiet(url, LINALGD_API_KEY="wrong", **trust) as session:
            assert_falls_back(session, "unauthenticated")
        with quiet(url, LINALGD_API_KEY="k") as session:
            assert_falls_back(session, "certificate")


def cut_short():
    passed = 0

    def spoil(data):
        nonlocal passed
        passed += len(data)
        return data if passed < 200_000 else None

    return spoil


SPOILERS = {
    "connection_failed": cut_short,
    "wrong type or shape": lambda: lambda data: data.replace(b"[200, 200]", b"[100, 400]"),
    "does not lie in": lambda: lambda data: data.replace(b"[200, 200]", b"[900, 900]"),
    "not linalgd": lambda: lambda data: data.replace(b"Linalgd-Instance", b"Another-Instance"),
}


@pytest.mark.parametrize("says", SPOILERS)
def test_a_spoilt_reply_leaves_the_inputs_untouched(cpu_server, says):
    with Relay(cpu_server) as relay, quiet(relay.url) as session:
        assert session.run("solve()") == []
        relay.spoil = SPOILERS[says]()
        assert_falls_back(session, says)


def test_a_server_that_hangs_in_a_call_is_given_up_and_one_that_returns_is_used_again():
    with Server("--backend", "cpu") as server, Session(server.url, SETUP) as session:
        session.run("solve()")
        server.process.send_signal(signal.SIGSTOP)
        try:
            failure, trace = session.run("solve()")
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert failure.startswith(UNUSABLE)
        assert "runs locally" in trace
        assert session.run("solve()") == []
        assert done_remotely(session.run("time.sleep(15); solve()")) == {"dgesv": 1}


def test_a_call_that_is_too_large_keeps_only_its_like_local():
    with Server("--backend", "cpu", "--max-body", "100K") as server:  # noqa: SIM117
        with Session(server.url, SETUP) as session:
            notice, _ = session.run("solve(600)")
            assert "too large" in notice
            assert session.run("solve(600); solve(700)") == []
            assert done_remotely(session.run("solve(50)")) == {"dgesv": 1}


def test_a_factor_that_the_server_refuses_keeps_only_that_call_local(cpu_server):
    code = """
from scipy.linalg.blas import sgemm
a = np.ones((4, 4), np.float32)
assert (sgemm(1e-40, a, a) == 4 * np.float32(1e-40)).all() and (sgemm(1, a, a) == 4).all()
"""
    with Session(cpu_server.url, SETUP) as session:
        first, second = session.run(code)
    assert first.startswith("linalgd: sgemm")
    assert done_remotely([second]) == {"sgemm": 1}


def test_threads_and_forks_amid_calls(cpu_server):
    code = """
import threading, warnings
warnings.simplefilter("ignore")
def work(n):
    for seed in range(40):
        solve(n, seed)
threads = [threading.Thread(target=work, args=[n]) for n in range(40, 44)]
for thread in threads:
    thread.start()
for child in range(6):
    if (pid := os.fork()) == 0:
        signal.alarm(30)
        solve(9, child)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
for thread in threads:
    thread.join()
"""
    with Session(cpu_server.url, SETUP) as session:
        lines = session.run(code)
    assert (done_remotely(lines), len(lines)) == ({"dgesv": 166}, 166)


def test_files_that_take_over_its_descriptors_are_left_alone(cpu_server, tmp_path):
    code = f"""
solve()
os.closerange(3, 256)
files = [open("{tmp_path}/%d" % i, "w") for i in range(8)]
solve()
for file in files:
    file.write("mine")
    file.close()
"""
    with Session(cpu_server.url, SETUP) as session:
        assert done_remotely(session.run(code)) == {"dgesv": 2}
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 8
