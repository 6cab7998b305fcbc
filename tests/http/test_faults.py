"""A device that is busy, hangs or faults, and memory that runs out. See tests/faults/faults.h."""

import contextlib
import gzip
import http.client
import itertools
import re
import subprocess
import time

import numpy as np
import pytest
import scipy.sparse

from tests.http import modules
from tests.http.checks import (
    assert_nothing_left,
    assert_only_stored_is_used,
    assert_problem,
    device_stats,
    eventually,
    multipart,
    npy,
    read_reply,
    ref,
    samples,
    saved,
    send_head,
    sparse,
)
from tests.http.team import ASYNC, outcome, team
from tests.service import BUILD, FRAME, Caller, Server, decode, from_frame, to_frame, to_json

A = np.array([[4.0, 1], [1, 3]])


def faulty(backend, *flags):
    return Server("--backend", backend, *flags, program="linalgd_faulty")


def start(server, query="", fault=None):
    """A socket on which the reply to a small element-wise request will come."""
    sock = send_head(
        server, f"/v1/negative?{query}", 8, f"Test-Fault: {fault}\r\n" if fault else ""
    )
    sock.sendall(b'{"x": 1}')
    return sock


def occupy(server, milliseconds, query=""):
    sock = start(server, query, f"stall {milliseconds}")
    eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
    time.sleep(0.05)
    return sock


def await_waiting(server, count):
    eventually(lambda: server.get("/v1/stats")["queue"]["depth"] == count)


def answer(sock):
    with sock:
        return read_reply(sock)


def test_the_released_binary_has_no_hook(cpu_server):
    assert b"Test-Fault" in (BUILD / "linalgd_faulty").read_bytes()
    assert b"Test-Fault" not in (BUILD / "linalgd").read_bytes()
    assert answer(start(cpu_server, fault="trap")).status == 200


def test_a_full_queue_refuses_and_a_vanished_client_leaves_it(backend):
    with faulty(backend, "--contexts", "1", "--max-queue", "2") as server:
        running, staying, leaving = occupy(server, 2000), start(server), start(server, "store=x")
        await_waiting(server, 2)
        refused = answer(start(server))
        assert_problem(refused, 503, "overloaded", None, "--max-queue")
        assert refused.headers["Retry-After"] == "1"
        assert server.request("GET", "/healthz").status == 200
        leaving.close()
        await_waiting(server, 1)
        assert device_stats(server, "contexts")["busy"] == 1
        assert answer(running).json["result"] == answer(staying).json["result"]
        assert server.locations() == {}
        assert_nothing_left(server)


def test_deadlines_are_answered_while_the_device_is_busy(backend):
    with faulty(backend, "--contexts", "1") as server:
        began = time.monotonic()
        socks = [occupy(server, 3000, "timeout_ms=500&store=x"), start(server, "timeout_ms=300")]
        large = server.post("negative", x=np.ones(1_000_000), timeout_ms=300)
        for reply in [large, *map(answer, socks)]:
            assert_problem(reply, 504, "deadline_exceeded")
        assert time.monotonic() < began + 1.5
        assert device_stats(server, "contexts")["busy"] == 1
        assert_nothing_left(server)
        assert server.locations() == {}


def test_a_job_that_is_long_overdue_fails_health_until_it_ends(backend):
    with faulty(backend, "--timeout", "0.75") as server:
        assert answer(occupy(server, 3000)).status == 504
        assert server.request("GET", "/healthz").status == 200
        eventually(lambda: server.request("GET", "/healthz").status == 503)
        assert_problem(server.request("GET", "/healthz"), 503, "not_ready", None, "deadline")
        assert samples(server)["healthy",] == 0
        eventually(lambda: server.request("GET", "/healthz").status == 200)


def test_a_tiny_job_that_hangs_on_its_own_thread_fails_health_too(backend):
    with faulty(backend, "--timeout", "1.1") as server, start(server, fault="stall-any 3200"):
        assert server.request("GET", "/healthz").status == 200
        eventually(lambda: server.request("GET", "/healthz").status == 503)
        eventually(lambda: server.request("GET", "/healthz").status == 200)


def test_a_fault_in_a_tiny_job_stops_the_server(backend):
    with faulty(backend) as server:
        assert_problem(answer(start(server, fault="trap-any")), 500, "device_failure")
        assert server.process.wait(20) == 1


def test_sigterm_loses_nothing_that_runs_or_waits(backend):
    with faulty(backend, "--contexts", "1") as server:
        socks = [occupy(server, 1500), *(start(server) for _ in range(20))]
        await_waiting(server, 20)
        server.process.terminate()
        assert [answer(sock).json["result"]["data"] for sock in socks] == [-1] * 21
        assert server.process.wait(20) == 0


def test_a_fault_fails_health_answers_those_waiting_and_exits_1(backend):
    with faulty(backend, "--contexts", "1") as server:
        unfinished = send_head(server, "/v1/negative", 8)  # keeps the server draining
        sound = occupy(server, 1000)
        faulting = start(server, fault="trap")
        await_waiting(server, 1)
        waiting = [start(server) for _ in range(3)]
        await_waiting(server, 4)
        assert answer(sound).json["result"]["data"] == -1
        assert_problem(answer(faulting), 500, "device_failure")
        probes = [server.request("GET", "/healthz"), server.request("GET", "/readyz")]
        unfinished.sendall(b'{"x": 1}')
        for reply in [*probes, *map(answer, [*waiting, unfinished])]:
            assert_problem(reply, 503, "not_ready")
        assert server.process.wait(20) == 1
        assert "launch failure" in server.log


def test_an_idle_server_notices_a_fault(backend):
    with faulty(backend) as server:
        server.request("GET", "/healthz", None, {"Test-Fault": "trap-now"})
        assert server.process.wait(5) == 1
        assert "a device failed" in server.log


def test_cudnn_finds_no_memory(backend):
    if backend != "cuda":
        pytest.skip("the CPU backend does not use cuDNN")
    with faulty(backend, "--contexts", "1") as server:
        if "cudnn" not in server.get("/v1/devices")["versions"]:
            pytest.skip("the build has no cuDNN")
        faults = ["dnn-plan 1", "dnn-plan 99", "dnn-run 1", "dnn-run 99"]
        for side, (fault, bias) in enumerate(itertools.product(faults, [None, [5] * 4]), 9):
            x, w = np.ones((2, 4, side, side), "float32"), np.ones((4, 4, 3, 3), "float32")
            body = to_json({"x": x, "w": w, "bias": bias})
            reply = server.request("POST", "/v1/conv", body, {"Test-Fault": fault})
            if fault == "dnn-run 99" and bias:  # which cannot go on from a half-written sum
                assert_problem(reply, 413, "too_large", says="ran out of device memory")
            else:
                assert np.all(decode(reply.success()["result"]) == (41 if bias else 36))
        assert_nothing_left(server)


MATRIX_MARKET = b"%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n"
PROGRAM = {
    "inputs": {"a": ref("x")},
    "steps": [
        {"op": "svd", "a": "$a", "as": "d"},
        {"op": "gemm", "a": "$d.u", "b": "$a", "as": "p"},
    ],
    "outputs": {"p": "$p", "s": "$d.s"},
    "store": {"p": "x", "s": "y"},
}
LOOP = {
    "op": "repeat",
    "count": 3,
    "carry": {"b": [[1, 2], "$b"]},
    "steps": [{"op": "solve", "a": ref("x"), "b": "$b", "as": "b"}],
    "collect": {"rows": "$b"},
    "as": "loop",
}
WRITE = {"op": "scatter", "x": ref("x"), "indices": [0], "values": "$loop.b", "as": "x"}
LOOPING = {
    "steps": [LOOP, WRITE],
    "outputs": {"x": "$x", "y": "$loop.rows"},
    "store": {"x": "x", "y": "y"},
}
CYCLE = scipy.sparse.eye_array(70, k=1) + scipy.sparse.eye_array(70, k=-69)
REQUESTS = {
    "loop": ("POST", "/v1/program", to_json(LOOPING)),
    "save": ("PUT", "/v1/programs/f", to_json(PROGRAM)),
    "call": ("POST", "/v1/programs/f", b"{}"),
    "lists": ("POST", "/v1/gemm", to_json({"a": A.tolist(), "b": [1, 2]})),
    "large": ("POST", "/v1/add", to_json({"a": np.arange(3e4), "b": 1})),
    "frame": ("POST", "/v1/solve", to_frame({"a": A, "b": A}), {"Content-Type": FRAME}),
    "form": ("POST", "/v1/cg", *multipart({"a": MATRIX_MARKET, "b": npy(A), "rtol": "1e-9"})),
    "table": ("PUT", "/v1/tensors/y?columns=b", gzip.compress(b"a,b\n1,2.5\n")),
    "archive": ("PUT", "/v1/tensors", saved(np.savez, x=-A, y=A)),
    "scipy": ("POST", "/v1/sum", *multipart({"x": saved(scipy.sparse.save_npz, CYCLE.todia())})),
    "npz": ("POST", "/v1/abs", to_json({"x": [1] * 600}), {"Accept": "application/x-npz"}),
    "query": ("POST", "/v1/sum?axis=1&keepdims=true", to_json({"x": A})),
    "sparse": (
        "POST",
        "/v1/gemm",
        to_json({"a": sparse(scipy.sparse.coo_array(A), "coo"), "b": A}),
    ),
    "conv": ("POST", "/v1/conv", to_json({"x": np.ones((1, 1, 4)), "w": np.ones((1, 1, 2))})),
    "fft": ("POST", "/v1/convolve", to_json({"x": A, "w": A, "method": "fft"})),
    "factors": ("POST", "/v1/solve", to_json({"a": ref("x"), "b": A})),
    "direct": ("POST", "/v1/solve", to_json({"a": sparse(CYCLE), "b": np.ones(70)})),
    "program": ("POST", "/v1/program", to_json(PROGRAM)),
    "put": ("PUT", "/v1/tensors/y?persist=true", npy(A)),
    "patch": ("PATCH", "/v1/tensors/x?append=true", b"[[5, 6]]"),
    "get": ("GET", "/v1/tensors/x?slice=0:1", None, {"Accept": "text/x-matrix-market"}),
    "conditional": ("PUT", "/v1/tensors/x", b"[1]", {"If-Match": "*"}),
    "expiring": ("POST", "/v1/abs", b'{"x": 1, "store": {"result": {"name": "y", "ttl_s": 99}}}'),
    "update": ("POST", "/v1/tensors", b'{"delete": ["x", "y"], "renew": "x"}'),
    "list": ("GET", "/v1/tensors", None),
    "delete": ("DELETE", "/v1/tensors/x", None),
}


def starve(server, fault, method, path, body, headers=()):
    """The reply or None, and whether the request made enough allocations to meet the fault."""
    logged, reply = len(server.log), None
    with contextlib.suppress(ConnectionError, http.client.IncompleteRead):
        reply = server.request(method, path, body, dict(headers) | {"Test-Fault": fault})
    eventually(lambda: re.search("fault: (refused|not reached)\n", server.log[logged:]))
    return reply, "fault: refused" in server.log[logged:]


@pytest.fixture(scope="module")
def starved(backend, tmp_path_factory):
    with faulty(
        backend, "--log", "none", "--data-dir", str(tmp_path_factory.mktemp("data"))
    ) as server:
        yield server


@pytest.mark.parametrize("fault", ["allocation", "allocations"])
@pytest.mark.parametrize("name", REQUESTS)
def test_each_allocation_fails_in_turn(starved, name, fault):
    def stored():
        return {name: starved.fetch(name).tolist() for name in starved.locations()}

    def attempt(number):
        starved.request("DELETE", "/v1/tensors?all=true")
        starved.put("x", A)
        starved.request(*REQUESTS["save"])
        starved.request("POST", "/v1/memory/trim")
        return starve(starved, f"{fault} {number}", *REQUESTS[name])

    def content(reply):
        if reply.headers["Content-Type"] == FRAME:
            return from_frame(reply.body)["result"].tolist()
        return reply.json | {"meta": None} if reply.body.startswith(b"{") else reply.body

    wanted, _ = attempt(10**9)
    assert wanted.status < 300
    before, after = {"x": A.tolist()}, stored()
    for number in itertools.count(1):
        reply, reached = attempt(number)
        if reply is None:
            assert stored() in (before, after), number
        elif reply.status < 300:
            assert (content(reply), stored()) == (content(wanted), after), number
        elif reply.status == 500:
            assert_problem(reply, 500, "internal", None, "were changed")
            assert stored() == after != before, number
        else:
            assert_problem(reply, 503, "overloaded", reply.json.get("pointer"), "memory")
            assert stored() == before, number
        assert_only_stored_is_used(starved)
        if not reached:
            break
    assert number > 3
    assert reply.status == wanted.status


@pytest.mark.parametrize("fault", ["allocation", "allocations"])
def test_each_allocation_of_a_job_and_of_a_new_key_name_fails_in_turn(backend, fault):
    """Each attempt is a new name's first request, so that it also makes that name's record."""

    def failing(caller, number, method, path, body=None, headers=()):
        reply, reached = starve(
            ops, f"{fault} {number}", method, path, body, caller.headers | dict(headers)
        )
        if reply and reply.status >= 300:
            assert_problem(reply, 503, "overloaded", reply.json.get("pointer"), "memory")
        return reply, reached

    with team(backend, "--log", "none", program="linalgd_faulty") as (ops, _, other, _):
        other.put("x", A)
        body = to_json({"a": A, "store": {"q": "q"}})
        for number in itertools.count(1):
            ops.keys.write_text(f"ops:ops-key:admin\nb:b-key\nn{number}:key{number}\n")
            caller = Caller(ops.port, key=f"key{number}")
            time.sleep(0.025)  # Until then the file is read again at every request.
            ops.get("/v1/devices")
            _, reached = failing(caller, number, "POST", "/v1/qr", body, ASYNC)
            for job in caller.get("/v1/jobs")["jobs"]:
                reply = outcome(caller, path := f"/v1/jobs/{job['id']}")
                assert reply.status in (200, 500, 503), number
                assert ("q" in caller.locations()) == (reply.status != 503), number
            if not reached:
                break
            assert ops.request("DELETE", f"/v1/callers/n{number}").status == 204
            assert_only_stored_is_used(ops)
        assert (number > 20, reply.status) == (True, 200)
        for who, method, target in [
            (caller, "GET", f"{path}/result"),
            (caller, "GET", path),
            (caller, "GET", "/v1/jobs"),
            (ops, "GET", "/v1/stats"),
            (caller, "DELETE", f"{path}?cancel=true"),
            (ops, "DELETE", f"/v1/callers/n{number}"),
        ]:
            for each in itertools.count(1):
                again, reached = failing(who, each, method, target)
                if again and again.status == 200 and "result" in target:
                    assert again.body == reply.body
                if not reached:
                    break
            assert again.status < 300
        assert np.array_equal(other.fetch("x"), A)
        assert_only_stored_is_used(ops)


def test_each_allocation_of_an_upload_and_a_launch_fails_in_turn():
    source = 'extern "C" __global__ void spin_for(int) {}'
    args = [{"float32": 2}, {"in": np.float32([1])}, {"inout": np.float32([1])}, {"int32": 1}]
    with modules.module_server("cpu", "--log", "none") as server:
        for method, path, fields in [
            ("PUT", "m", {"source": source, "options": {"defines": {"A": 1}}}),
            ("POST", "k/add_scaled", {"args": args, "launch": {"cells": 1}, "encoding": "list"}),
        ]:
            for number in itertools.count(1):
                server.post("memory/trim")
                request = method, f"/v1/modules/{path}", to_json(fields)
                reply, reached = starve(server, f"allocation {number}", *request)
                if reply and reply.status >= 300:
                    assert_problem(reply, 503, "overloaded", reply.json.get("pointer"), "memory")
                elif reply and method == "PUT":
                    assert list(reply.json["kernels"]) == ["spin_for"]
                elif reply:
                    assert reply.json["result"]["data"] == [3]
                if not reached:
                    break
            assert number > 20
            assert reply.status < 300
        modules.empty(server)


@pytest.mark.skipif(BUILD.name.endswith("san"), reason="sanitized builds are not hardened")
def test_the_binary_is_hardened():
    options = ["--wide", "--program-headers", "--dynamic", "--dyn-syms"]
    described = subprocess.check_output(["readelf", *options, BUILD / "linalgd"], text=True)
    for sign in ["PIE", "BIND_NOW", "GNU_RELRO", "__stack_chk_fail", "printf_chk"]:
        assert sign in described
    assert " RWE " not in described
