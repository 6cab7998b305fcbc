"""Several key names on one server: none keeps another out, and an admin can see and free each."""

import contextlib
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    device_stats,
    eventually,
    read_reply,
    ref,
    send_head,
    sparse,
    step,
)
from tests.http.team import counting, outcome, start, submit, team, use_of
from tests.service import Caller, to_json

A = np.array([[4.0, 1], [1, 3]])
KEY_OF_A = "Authorization: Bearer a-key\r\n"
SAVED = to_json({"steps": [step("abs", "y", x=1)], "outputs": {"y": "$y"}})


def do_small_things(caller):
    assert np.allclose(caller.result("solve", a=A, b=[5, 4]), 1)
    caller.put("a", A)
    caller.call("solve", a=ref("a"), b=[5, 4], store="x")
    caller.patch("x?append=true", [1])
    assert np.allclose(caller.fetch("x?slice=1:"), [1, 1])
    caller.request("PUT", "/v1/programs/f", SAVED).success()
    assert outcome(caller, start(caller, "programs/f")).status == 200
    blob = caller.request("POST", "/v1/blobs?bytes=100").success()["blob"]
    assert caller.request("DELETE", f"/v1/blobs/{blob}").status == 204


def send(held, server, body, extra="", query=""):
    sock = held.enter_context(send_head(server, f"/v1/{query}", len(body), KEY_OF_A + extra))
    sock.sendall(body)
    return sock


def stall(held, ops, count, milliseconds):
    """Has the name a hold so many contexts, in a way that nothing can stop."""
    for busy in range(1, count + 1):
        send(held, ops, b'{"x": 1}', f"Test-Fault: stall {milliseconds}\r\n", "negative")
        eventually(lambda busy=busy: device_stats(ops, "contexts")["busy"] == busy)
        time.sleep(0.05)


def test_short_work_gets_past_long_calls_and_a_full_queue(backend):
    with (
        team(backend, "--max-queue", "3", program="linalgd_faulty") as (ops, a, b, c),
        contextlib.ExitStack() as held,
    ):
        do_small_things(c)  # so that no kernel has yet to be loaded
        stall(held, ops, 4, 3000)
        time.sleep(0.1)
        for _ in range(3):
            send(held, ops, to_json(counting(1)), query="program")
        eventually(lambda: use_of(ops, "a")["waiting"] == 3)
        assert_problem(a.post("program", **counting(1)), 503, "overloaded", None, "--max-queue")
        do_small_things(b)
        assert np.allclose(a.result("solve", a=A, b=[5, 4]), 1)
        longer = start(b, **counting(1))
        assert b.get(f"{longer}?wait_s=0.2")["state"] == "waiting"
        assert use_of(ops, "a")["running"] == 4
        assert outcome(b, longer).status == 200


def test_a_lone_name_has_every_context_and_no_more(backend):
    with team(backend) as (ops, a, _, _):
        for _ in range(6):
            start(a, **counting())
        eventually(lambda: [use_of(ops, "a")[key] for key in ["running", "waiting"]] == [4, 2])
        ops.request("DELETE", "/v1/callers/a")


@pytest.mark.parametrize("kind", ["requests", "loops"])
def test_names_get_equal_time_whatever_their_backlog_and_past(backend, kind):
    def products(side):
        steps = [step("full", "a", shape=[side] * 2, value=1), step("gemm", "a", a="$a", b="$a")]
        return {"steps": [*steps, step("sum", "a", x="$a")], "outputs": {"result": "$a"}}

    def work(caller, side):
        while not stops.is_set():
            caller.call("program", **products(side))

    def load(caller, count, side):
        for _ in range(count):
            if kind == "loops":
                start(caller, **counting())
            else:
                workers.append(threads.submit(work, caller, side))

    def seconds():
        callers = ops.get("/v1/stats")["callers"]
        return np.array([callers[name]["device_seconds"] for name in "ab"])

    stops, workers, side = threading.Event(), [], 8192 if backend == "cuda" else 800
    with team(backend, "--contexts", "1") as (ops, a, b, _), ThreadPoolExecutor(16) as threads:
        load(a, 12, side)
        time.sleep(1)
        load(b, 4, side * 3 // 4)
        eventually(lambda: use_of(ops, "b").get("waiting"))
        before = seconds()
        time.sleep(2.5)
        used = seconds() - before
        stops.set()
        for name in "ab":
            ops.request("DELETE", f"/v1/callers/{name}")
    assert [worker.result() for worker in workers] == [None] * len(workers)
    assert 0.35 < used[1] / used.sum() < 0.65, used


def test_a_large_library_call_past_its_deadline_is_no_hang():
    def runs_on():
        """On a busy host the deadline may pass before the library is called."""
        assert a.post("eig", a=ref("a")).status == 504
        time.sleep(0.35)
        return use_of(ops, "a")["running"]

    with team("cpu", "--timeout", "0.25", "--contexts", "1") as (ops, a, b, _):
        job = start(a, "random", shape=[1800, 1800], store="a")
        eventually(lambda: a.get(job)["state"] == "succeeded")
        eventually(runs_on)
        assert ops.request("GET", "/readyz").status == 200
        assert b.post("solve", a=A, b=A).status == 200
        assert use_of(ops, "a")["running"] == 1


def fill(caller, sizes, prefix="t"):
    """Stores tensors of each size in turn until it is refused. Gives the last refusal."""
    names = (f"{prefix}{i}" for i in itertools.count())
    for size in sizes:
        while (reply := caller.post("full", shape=[size // 8], store=next(names))).status == 200:
            pass
        assert reply.status == 507, reply.body
    return reply


@pytest.mark.parametrize(
    "sizes",
    [[4 << 20], [4 << 20, 1 << 18, 1 << 14, 1 << 10, 8, 0], [1 << 15, 0]],
    ids=["large", "to the last byte", "small"],
)
def test_a_full_store_leaves_room_for_other_names(backend, sizes):
    with team(backend, "--device-memory", "16M", "--host-memory", "16M") as (ops, a, b, c):
        assert_problem(fill(a, sizes), 507, "out_of_memory", None, "ask an admin")
        assert use_of(ops, "a")["stored_bytes"] >= (16 if len(sizes) == 1 else 22) << 20
        do_small_things(b)
        fill(b, [1 << 14])
        fill(a, sizes, "more")
        do_small_things(c)
        assert a.fetch("t0").size == sizes[0] // 8
        memory = device_stats(ops)
        assert memory["peak_bytes"] <= memory["limit_bytes"] == 16 << 20


@pytest.mark.parametrize("is_full", [False, True])
def test_loops_that_hold_the_device_leave_room_and_hold_nobody_up(backend, is_full):
    with team(backend, "--device-memory", "16M", "--host-memory", "64M") as (ops, a, b, c):
        if is_full:
            fill(a, [1 << 20, 1 << 14])
        for caller in [a, c]:
            for size in [1 << 21, 1 << 18, 1 << 15, 1 << 12]:
                for _ in range(12):
                    loop = counting(start="$zeros", outputs={"passes": "$loop.iterations"})
                    loop["steps"].insert(0, step("full", "zeros", shape=[size // 8]))
                    start(caller, **loop)
        time.sleep(0.3)
        do_small_things(b)
        assert b.post("solve", a=np.eye(50), b=np.ones(50), timeout_ms=5000).status == 200
        for name in "ac":
            ops.request("DELETE", f"/v1/callers/{name}")


def test_iterations_that_may_last_take_no_express_context(backend):
    n = 5000
    matrix = sparse(scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)))
    endless = {"a": matrix, "b": np.ones(n), "rtol": 1e-15, "restart": 2, "max_iterations": 10**9}
    with team(backend, "--contexts", "1") as (ops, a, b, c):
        jobs = [(caller, start(caller, "gmres", **endless)) for caller in [a, c, ops]]
        assert b.post("cg", a=A, b=A, timeout_ms=5000).status == 200
        assert sorted(caller.get(job)["state"] for caller, job in jobs)[1:] == ["waiting"] * 2
        for caller, job in jobs:
            caller.request("DELETE", job)


def test_a_name_that_waits_for_memory_gives_newcomers_no_credit():
    with team("cpu", "--contexts", "1", "--device-memory", "16M") as (ops, a, b, c):
        start(a, **counting(start=np.zeros(1 << 18)))
        eventually(lambda: use_of(ops, "a")["running"])
        start(b, "full", shape=[14 << 17])
        time.sleep(1.5)
        start(c, **counting())
        before = use_of(ops, "a")["device_seconds"]
        time.sleep(1)
        assert use_of(ops, "b")["waiting"] == 1
        assert use_of(ops, "a")["device_seconds"] - before > 0.3
        for name in "bac":
            ops.request("DELETE", f"/v1/callers/{name}")


def test_kept_results_and_a_full_store_leave_room_for_others_jobs():
    with team("cpu", "--device-memory", "16M", "--host-memory", "64M") as (_, a, b, c):
        for caller in [a, c]:
            while (reply := submit(caller, "full", shape=[1 << 17])).status == 202:
                pass
            assert_problem(reply, 507, "out_of_memory", None, "delete some jobs")
        fill(a, [1 << 20, 1 << 14])
        while a.request("POST", "/v1/blobs?bytes=60000").status == 200:
            pass
        do_small_things(b)


def test_saved_programs_and_blobs_leave_room_too():
    with team("cpu", "--host-memory", "16M") as (_, a, b, _):
        for size in [20_000, 1]:
            body = to_json({"steps": [step("abs", "y", x=np.ones(size))], "outputs": {"y": "$y"}})
            paths = (f"/v1/programs/p{size}-{i}" for i in itertools.count())
            while (reply := a.request("PUT", next(paths), body)).status == 201:
                pass
            assert reply.status == 507
        for size in [1 << 20, 1 << 16]:
            while a.request("POST", f"/v1/blobs?bytes={size}").status == 200:
                pass
        do_small_things(b)


def test_bodies_that_fill_the_host_leave_room_for_other_names():
    with team("cpu", "--host-memory", "32M") as (ops, a, b, _), contextlib.ExitStack() as held:
        for size, count in [(1 << 20, 40), (1 << 16, 40), (1 << 10, 100)]:
            for _ in range(count):
                sock = held.enter_context(send_head(a, "/v1/abs", size + 99, KEY_OF_A))
                with contextlib.suppress(ConnectionError):
                    sock.sendall(b'{"x": {"data": "' + b"A" * size)
        eventually(lambda: a.post("abs", x=1).status == 503)
        do_small_things(b)
        assert ops.get("/v1/stats")["host"]["used_bytes"] > 30 << 20


@pytest.mark.parametrize("kind", ["silent", "kept alive", "busy"])
def test_connections_of_one_name_keep_no_other_out(kind):
    with team("cpu", "--max-connections", "8") as (_, a, b, c), contextlib.ExitStack() as held:
        for _ in range(8):
            if kind == "busy":
                held.enter_context(send_head(a, "/v1/abs", 8, KEY_OF_A))
            elif kind == "kept alive":
                assert read_reply(send(held, a, b'{"x": 1}', query="abs")).status == 200
        slow = held.enter_context(socket.create_connection(("127.0.0.1", a.port)))
        for _ in range(100):
            held.enter_context(socket.create_connection(("127.0.0.1", a.port)))
        slow.sendall(b"GET /v1/jobs HTTP/1.1\r\nHost: b\r\nAuthorization: Bearer b-key\r\n\r\n")
        assert read_reply(slow).status == 200
        do_small_things(b)
        do_small_things(c)
        assert Caller(a.port, key="wrong").post("abs", x=1).status == 401
        assert (
            a.request("GET", "/healthz").status == Caller(a.port).request("GET", "/").status == 200
        )
        if kind != "silent":
            assert_problem(a.post("abs", x=1), 503, "overloaded", None, "--max-connections")


def test_connections_that_a_name_has_closed_do_not_count_against_it():
    with team("cpu", "--max-connections", "2") as (_, a, b, _), contextlib.ExitStack() as held:
        for _ in range(20):
            held.enter_context(socket.create_connection(("127.0.0.1", a.port)))
        assert {b.request("GET", "/v1/jobs").status for _ in range(300)} == {200}


def test_an_admin_sees_each_name_and_frees_it_without_reading_it(backend, tmp_path):
    flags = ["--data-dir", str(tmp_path)]
    with team(backend, *flags) as (ops, a, b, _):
        for space in ["x", "x-y", "default"]:
            own = Caller(a.port, space, "a-key")
            own.put("kept?persist=true", np.ones(1000))
            own.put("other", np.ones(1000))
        b.put("kept?persist=true", A)
        a.request("PUT", "/v1/programs/f?persist=true", SAVED).success()
        a.request("POST", "/v1/blobs?bytes=100").success()
        ended, running = start(a, "abs", x=A), start(a, **counting(store="late"))
        assert outcome(a, ended).status == 200
        eventually(lambda: use_of(ops, "a")["device_seconds"] > 0.1)
        use = use_of(ops, "a")
        assert 48_000 < use["stored_bytes"] < 49_000
        assert [use[key] for key in ["tensors", "blob_bytes", "jobs", "running"]] == [7, 100, 1, 1]
        assert 0 < use_of(ops, "b")["device_seconds"] < use["device_seconds"] + 5
        assert b'"a"' not in ops.request("GET", "/metrics").body
        assert ops.locations() == {}

        assert_problem(b.request("DELETE", "/v1/callers/a"), 403, "forbidden")
        assert_problem(ops.request("DELETE", "/v1/callers/nobody"), 404, "not_found")
        ops.keys.write_text("b:b-key\nops:ops-key:admin\n")
        assert a.request("GET", running).status == 401
        assert ops.request("DELETE", "/v1/callers/a").status == 204
        use = use_of(ops, "a")
        held = ["stored_bytes", "tensors", "blob_bytes", "jobs", "result_bytes"]
        assert [use[key] for key in held] == [0] * 5
        assert np.array_equal(b.fetch("kept"), A)
    with team(backend, *flags) as (ops, a, b, _):
        assert (use_of(ops, "a"), use_of(ops, "b")["stored_bytes"]) == ({}, 32)
        assert ops.request("DELETE", "/v1/callers/b").status == 204
        assert_nothing_left(ops)
    assert not list(tmp_path.rglob("*.tensor"))


def test_tiny_requests_count_as_device_time(backend):
    with team(backend) as (ops, a, _, _):
        a.call("add", a=1, b=2)
        assert use_of(ops, "a")["device_seconds"] > 0
