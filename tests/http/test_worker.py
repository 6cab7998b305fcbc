"""The worker process: what it is given, what it costs, and how it ends."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.http.checks import assert_problem, device_stats, eventually, ref, send_head
from tests.http.modules import (
    KEY,
    ONE_THREAD,
    SOURCE,
    add_scaled,
    assert_launches,
    empty,
    launch,
    module_server,
    out,
    upload,
    worker,
)
from tests.service import BUILD, Server, children, to_json

MIB = 1 << 20
X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def server(backend):
    with module_server(backend, "--contexts", "2", env={"OTHER_SECRET": "x"}) as running:
        yield running
        empty(running)


@contextlib.contextmanager
def bystander(server):
    """Another client, whose products and probes must all succeed, and promptly."""
    done, a = threading.Event(), np.arange(64.0).reshape(8, 8)
    server.put("a", a)

    def work():
        count = 0
        while not done.is_set() or not count:
            assert np.array_equal(server.result("gemm", a=ref("a"), b=a, timeout_ms=1500), a @ a)
            assert server.request("GET", "/healthz").status == 200
            count += 1

    with ThreadPoolExecutor() as threads:
        working = threads.submit(work)
        try:
            yield
        finally:
            done.set()
        working.result()


def spin(server, milliseconds, **fields):
    return launch(server, "spin_for", {"int32": milliseconds}, **fields)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] not in "ZX"
    return False


def start_spinning(server):
    """A socket on which the reply to five seconds of work will come."""
    assert_launches(server)
    body = to_json({"args": [{"int32": 5000}], "launch": ONE_THREAD})
    sock = send_head(
        server, "/v1/modules/k/spin_for", len(body), f"Authorization: Bearer {KEY}\r\n"
    )
    sock.sendall(body)
    eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
    time.sleep(0.1)
    return sock


def test_a_module_is_loaded_once(server):
    assert_launches(server)
    before = worker(server)
    for _ in range(5):
        assert_launches(server)
    assert worker(server) == before


def test_a_fault_touches_nothing_else(server):
    server.put("x", X)
    with bystander(server):
        for _ in range(2):
            assert_launches(server)
            before = worker(server)
            reply = launch(server, "write_null", {"inout": ref("x")}, {"uint64": 0}, store="x")
            assert_problem(reply, 422, "kernel_fault")
            assert not is_running(before["pid"])
            assert device_stats(server)["worker_bytes"] == 0
        assert_problem(launch(server, "fail_assertion"), 422, "kernel_fault", None, "== 99")
        assert_launches(server)
    assert worker(server)["starts"] == before["starts"] + 2
    assert np.array_equal(server.fetch("x"), X)


def test_a_kernel_is_ended_at_its_deadline(server):
    assert_launches(server)
    pid = worker(server)["pid"]
    with bystander(server):
        began = time.monotonic()
        assert_problem(spin(server, 5000, timeout_ms=500), 504, "deadline_exceeded")
        assert 0.5 <= time.monotonic() - began < 1
        assert_launches(server)
        assert time.monotonic() - began < 4
    assert not is_running(pid)


def test_a_kernel_is_ended_when_its_client_leaves(server):
    start_spinning(server).close()
    began, pid = time.monotonic(), worker(server)["pid"]
    eventually(lambda: not is_running(pid))
    assert time.monotonic() - began < 2
    assert_launches(server)


def test_launches_that_wait_hold_no_context_and_outlive_a_fault(server):
    with start_spinning(server) as sock, ThreadPoolExecutor(4) as threads:
        waiting = [threads.submit(assert_launches, server) for _ in range(4)]
        eventually(lambda: server.get("/v1/stats")["queue"]["depth"] == 4)
        pid = worker(server)["pid"]
        with bystander(server):
            assert_problem(spin(server, 0, timeout_ms=100), 504, "deadline_exceeded")
        assert is_running(pid)
        os.kill(pid, signal.SIGKILL)
        assert b" 422 " in sock.recv(100)
        assert all(each.result() for each in waiting)


def test_a_worker_that_died_idle_is_replaced_unnoticed(server):
    for use in [assert_launches, lambda _: upload(server, "k", source=SOURCE).success()]:
        os.kill(worker(server)["pid"], signal.SIGKILL)
        use(server)
    assert_launches(server)


def test_a_short_deadline_does_not_keep_the_worker_from_starting(server):
    assert server.post("memory/trim").success()["freed_bytes"] > 256 * MIB
    before = worker(server)
    assert before["pid"] == 0
    eventually(lambda: spin(server, 0, timeout_ms=50).status == 200)
    assert worker(server)["starts"] == before["starts"] + 1


def test_a_module_may_be_deleted_while_it_runs(server):
    upload(server, "brief", source=SOURCE).success()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(spin, server, 500, module="brief")
        eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
        assert server.request("DELETE", "/v1/modules/brief").status == 204
        assert running.result().status == 200


def test_the_worker_has_none_of_the_servers_keys_or_sockets(server):
    assert_launches(server)
    own, theirs = Path(f"/proc/{worker(server)['pid']}"), Path(f"/proc/{server.process.pid}")
    names = {line.split("=")[0] for line in (own / "environ").read_text().split("\0") if line}
    assert all(name.startswith("CUDA_") or name == "LD_LIBRARY_PATH" for name in names)

    assert int((own / "oom_score_adj").read_text()) == 1000

    def files(process):
        for link in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                yield os.readlink(link)

    # Both ends of the pipe for its errors have one name.
    shared = set(files(own)) & set(files(theirs)) - {os.readlink(own / "fd/2")}
    assert all(name.startswith(("/dev/", "anon_inode")) for name in shared)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_worker_never_outlives_the_server(backend, ending):
    with module_server(backend, "--drain-timeout", "0.1") as server, start_spinning(server):
        pid = worker(server)["pid"]
        server.process.send_signal(ending)
        server.process.wait()
        began = time.monotonic()
        eventually(lambda: not is_running(pid))
        assert time.monotonic() - began < 2


def test_each_device_has_its_own_worker(backend):
    with module_server(backend, "--devices", "0,0") as server:
        assert worker(server, 1)["pid"] == 0
        assert assert_launches(server, device=1)["device"] == 1
        before = worker(server, 0)
        assert launch(server, "fail_assertion", device=1).status == 422
        assert_launches(server, device=0)
        assert worker(server, 0) == before


def test_the_worker_and_tensors_make_way_for_each_other(backend, server):
    server.post("memory/trim")
    assert_launches(server)
    base = device_stats(server)["worker_bytes"]
    with module_server(backend, "--device-memory", str(base + 64 * MIB)) as small:
        memory = device_stats(small)
        assert memory["available_bytes"] == memory["limit_bytes"] - memory["worker_bytes"]
        small.call("full", shape=40 * MIB, dtype="uint8", value=7, store="idle")
        add_scaled(small, X, out("float32", 5 * MIB), 3).success()
        assert small.locations() == {"idle": "host"}
        reply = add_scaled(small, X, out("float32", 10 * MIB), 3)
        assert_problem(reply, 413, "too_large", None, "the worker")

        small.call("full", shape=100 * MIB, dtype="uint8", store="large")
        assert worker(small)["pid"] == device_stats(small)["worker_bytes"] == 0
        assert_launches(small)
        assert small.fetch("idle?slice=-1") == 7
        empty(small)


def test_a_worker_that_is_full_of_other_modules_starts_afresh(backend, server):
    server.post("memory/trim")
    assert_launches(server)
    limit = device_stats(server)["worker_bytes"] + 4 * MIB
    # NVRTC's image holds the table. The stand-in compiler's image is the text.
    padding = f"__device__ char table[1 << 20]; /*{' ' * MIB}*/"
    source = f'{padding} extern "C" __global__ void spin_for(int) {{}}'
    with module_server(backend, "--device-memory", str(limit)) as small:
        for i in range(8):
            upload(small, f"m{i}", source=source).success()
            assert_launches(small)
        assert worker(small)["starts"] > 1


def test_a_kernel_holds_up_nobody_when_memory_is_short(backend, server):
    server.post("memory/trim")
    assert_launches(server)
    limit = device_stats(server)["worker_bytes"] + 64 * MIB
    large = {"shape": 100 * MIB, "dtype": "uint8", "store": "large"}
    with module_server(backend, "--device-memory", str(limit)) as small:
        with start_spinning(small), bystander(small):
            reply = small.post("full", **large, timeout_ms=1500)
            assert_problem(reply, 503, "overloaded", None, "custom kernel")
        with ThreadPoolExecutor() as threads:
            for _ in range(10):
                small.send("DELETE", "large")
                assert_launches(small)
                trimming = threads.submit(small.post, "memory/trim")
                small.call("full", **large)
                trimming.result().success()


def test_a_stopped_worker_does_not_fail_health(backend):
    with module_server(backend, "--timeout", "3") as server:
        pid = worker(server)["pid"]
        os.kill(pid, signal.SIGSTOP)
        assert add_scaled(server, X, {"inout": X}, 3, timeout_ms=100).status == 504
        time.sleep(3.2)
        assert server.request("GET", "/healthz").status == 200
        os.kill(pid, signal.SIGCONT)
        assert_launches(server)


def test_the_workers_estimate_covers_what_it_takes(backend):
    """It measures the whole GPU's memory, so no other test may run beside it."""
    if backend == "cpu":
        pytest.skip("the estimate is of a GPU's context")
    source = """__device__ char table[1 << 28];
    extern "C" __global__ void deep(char *x, int i) {
        volatile char stack[4096];
        stack[i] = table[i];
        *x = stack[i / 2];
    }"""

    def taken():
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        return int(subprocess.check_output(query).split()[0]) * MIB

    with module_server(backend) as server:
        upload(server, "deep", source=source).success()
        for _ in range(2):  # the first loads the server's own kernels
            server.post("memory/trim")
            before = taken()
            launch(server, "deep", out("int8", MIB), {"int32": 0}, module="deep").success()
        estimate = sum(device_stats(server)[name] for name in ["worker_bytes", "cached_bytes"])
        print(f"estimated {estimate // MIB} MiB, and {(taken() - before) // MIB} were taken")
        assert 0.8 * estimate < taken() - before <= estimate


@pytest.mark.parametrize(
    ("script", "says"),
    [
        (None, "No such file"),
        ("import sys; sys.exit('libnvrtc is missing')", "status 1; libnvrtc is missing"),
        ("import os; os.write(3, b'linalgd-worker 0'.ljust(64, bytes(1)))", "another release"),
    ],
)
def test_a_worker_that_cannot_start_says_why(tmp_path, script, says):
    program = shutil.copy(BUILD / "linalgd_faulty", tmp_path)
    if script:
        (tmp_path / "linalgd-worker-host").write_text(f"#!{sys.executable}\n{script}")
        (tmp_path / "linalgd-worker-host").chmod(0o755)
    flags = "--backend", "cpu", "--allow-modules"
    with Server(*flags, env={"LINALGD_API_KEY": KEY}, program=program) as server:
        server.headers["Authorization"] = f"Bearer {KEY}"
        assert_problem(upload(server, "k", source=SOURCE), 500, "internal", None, says)
        assert children(server.process.pid) == []
        empty(server)
