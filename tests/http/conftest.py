"""Tests that take `server` or `backend` run once on each backend.

Without a GPU the CUDA ones are skipped and counted, unless LINALGD_REQUIRE_GPU is set.
"""

import functools
import os

import linalgd
import numpy as np
import pytest
from linalgd import xp

from tests.http.checks import assert_nothing_left
from tests.service import Caller, Server

NO_GPU = "no GPU"


@functools.cache
def why_no_gpu():
    try:
        with Server("--backend", "cuda", "--contexts", "1"):
            return None
    except RuntimeError as error:
        if "no GPU works" not in str(error):
            raise
        return str(error).split("no GPU works: ")[-1].strip()


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda" and why_no_gpu():
        if "LINALGD_REQUIRE_GPU" in os.environ:
            pytest.fail(f"a GPU is required: {why_no_gpu()}")
        pytest.skip(f"{NO_GPU}: {why_no_gpu()}")
    return request.param


@pytest.fixture(scope="session")
def server(backend):
    # The override would make every float32 product TF32, if the server let it.
    with Server("--backend", backend, env={"NVIDIA_TF32_OVERRIDE": "1"}) as running:
        yield running


@pytest.fixture(scope="session")
def cpu_server():
    """For what no backend has a part in."""
    with Server("--backend", "cpu") as running:
        yield running


@pytest.fixture
def caller(cpu_server):
    """A namespace of `cpu_server`, emptied afterwards."""
    connected = Caller(cpu_server.port, "files")
    yield connected
    connected.request("DELETE", "/v1/tensors?all=true")
    assert_nothing_left(cpu_server)


@pytest.fixture
def client(server):
    """A namespace of `server`, emptied afterwards."""
    caller = Caller(server.port, "test")
    yield caller
    assert caller.request("DELETE", "/v1/tensors?all=true").status == 204
    assert_nothing_left(server)


@pytest.fixture
def device(server):
    """The default device of linalgd.xp. It is emptied afterwards."""
    with linalgd.Client(server.url, namespace="xp") as connected:
        xp.set_default_device(connected)
        yield connected
        xp.set_default_device(None)
        connected.request("DELETE", "/v1/tensors?all=true")
        for name in connected.programs():
            connected.delete_program(name)


@pytest.fixture(autouse=True)
def judged_operations_ran(request):
    """Holds a test to what its `judges` mark says; with a parameter `op`, to that one of them."""
    mark = request.node.get_closest_marker("judges")
    if not mark:
        yield
        return
    server = request.getfixturevalue("server")
    own = request.node.callspec.params.get("op")
    ops = [own] if own else mark.args

    def successes():
        counts = server.get("/v1/stats")["operations"]
        return [counts[op]["count"] - counts[op]["errors"] for op in ops]

    before = successes()
    yield
    assert all(now > then for now, then in zip(successes(), before, strict=True)), ops


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    count = sum(NO_GPU in str(report.longrepr) for report in skipped)
    terminalreporter.write_line(f"{count} GPU tests were skipped")
