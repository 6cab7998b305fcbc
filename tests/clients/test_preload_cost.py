"""The preload library sends a call only when that pays."""

import re

import pytest

from tests.c.harness import BLAS, Relay, Session, done_remotely
from tests.http.checks import eventually
from tests.service import Server
from tests.tools import run

# The reference BLAS is as much slower than a server's OpenBLAS as that is than a GPU.
SLOW_CLIENT = f"""
import ctypes, time, numpy as np
ctypes.CDLL("{BLAS}/libblas.so.3", ctypes.RTLD_GLOBAL)
def multiply(n, seconds=0):
    a, c, start = np.ones((n, n)), np.zeros((n, n)), time.monotonic()
    side, one, zero = (np.array(x).ctypes for x in [n, 1.0, 0.0])
    factors = one, a.ctypes, side, a.ctypes, side, zero
    while not c.any() or time.monotonic() < start + seconds:
        ctypes.CDLL(None).dgemm_(b"T", b"T", side, side, side, *factors, c.ctypes, side)
    assert (c == n).all()
"""


@pytest.fixture
def relay():
    with Server("--backend", "cpu") as server, Relay(server) as started:
        yield started


@pytest.fixture
def session(relay):
    with Session(relay.url, SLOW_CLIENT, LINALGD_MIN_SIDE="") as started:
        yield started


def test_a_faster_server_gets_the_large_calls_and_loses_them_when_it_slows(relay, session):
    eventually(lambda: done_remotely(session.run("multiply(500); multiply(500)"))["dgemm"] == 2)
    assert session.run("multiply(100)") == []
    relay.bytes_per_second = 3e6
    assert len(session.run("for _ in range(6): multiply(500)")) <= 1


def test_a_slow_link_gets_nothing(relay, session):
    relay.bytes_per_second = 3e6
    eventually(lambda: session.run("multiply(500)") or b"POST /v1/program" in relay.received)
    session.run("multiply(500, 0.5)")
    assert session.log.read_text() == ""


def test_a_distant_server_is_only_greeted(relay, session):
    relay.delay = 0.02
    assert session.run("multiply(500, 2)") == []
    assert set(re.findall(rb"(?:GET|POST) /v1/\w+", relay.received)) == {b"GET /v1/devices"}


def test_a_slow_first_call_does_not_send_the_later_ones(tmp_path):
    """This BLAS takes no time, except for its first product of side 300."""
    source = """#include <unistd.h>
    double ddot_(void) { return 1; }
    void sgemm_(void) {}
    void dgemm_(char *a, char *b, int *m) { static int n; if (*m == 300 && !n++) sleep(2); }"""
    run("cc", "-xc", "-", "-shared", "-fPIC", "-o", tmp_path / "blas", input=source)
    setup = f"""
import ctypes, numpy as np
ctypes.CDLL("{tmp_path}/blas", ctypes.RTLD_GLOBAL)
n, one, a, c = (np.array(x).ctypes for x in [300, 1.0, np.ones(300**2), np.ones(300**2)])
"""
    product = "ctypes.CDLL(None).dgemm_(b'N', b'N', n, n, n, one, a, n, a, n, one, c, n)"
    with (
        Server("--backend", "cpu") as server,
        Session(server.url, setup, LINALGD_MIN_SIDE="") as session,
    ):
        assert session.run(f"for _ in range(9): {product}") == []
