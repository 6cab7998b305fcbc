"""Requests that are answered 202, and go on without their callers."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    eventually,
    ref,
    samples,
    send_head,
    sparse,
    step,
)
from tests.http.team import ASYNC, counting, outcome, start, submit, team, use_of
from tests.service import BUILD, FRAME, Caller, Server, decode, to_json

A = np.array([[4.0, 1], [1, 3]])


@pytest.fixture
def caller(client):
    yield client
    for job in client.get("/v1/jobs")["jobs"]:
        client.request("DELETE", f"/v1/jobs/{job['id']}?cancel=true")
        assert client.request("DELETE", f"/v1/jobs/{job['id']}").status == 204


def await_iteration(caller, job, least=1):
    eventually(lambda: caller.get(job)["progress"].get("iteration", 0) >= least)


def test_a_job_is_announced_reported_kept_and_forgotten(caller):
    reply = submit(caller, "solve", a=A, b=[5, 4])
    job = reply.headers["Location"]
    assert (reply.status, job) == (202, f"/v1/jobs/{reply.json['id']}")
    assert reply.headers["Preference-Applied"] == "respond-async"
    assert (reply.json["state"], reply.json["progress"]) == ("waiting", {"step": 0, "steps": 1})
    ended = caller.get(f"{job}?wait_s=30")
    assert (ended["state"], ended["progress"]) == ("succeeded", {"step": 1, "steps": 1})
    assert ended["op"] == "solve"
    assert abs(ended["created"] - time.time()) < 60
    assert caller.get("/v1/jobs") == {"jobs": [ended]}
    assert caller.request("DELETE", f"{job}?cancel=true").status == 204
    assert len({caller.request("GET", f"{job}/result").body for _ in range(3)}) == 1
    assert np.allclose(decode(outcome(caller, job).json["result"]), 1)
    assert caller.request("DELETE", job).status == 204
    for method, path in [("GET", job), ("GET", f"{job}/result"), ("DELETE", job)]:
        assert_problem(caller.request(method, path), 404, "not_found", None, "no job")
    assert_problem(caller.request("GET", f"{job}/other"), 404, "not_found", None, "no route")


LARGE = np.arange(3e6).reshape(1000, -1)
TWO_STEPS = [step("abs", "x", x=A), step("inv", "y", a=0 * A)]
CASES = {
    "lists": ("gemm", {"a": A.tolist(), "b": [1, 2]}, {}),
    "base64": ("negative", {"x": LARGE, "order": "F"}, {"Linalgd-Blob-Bytes": "100000000"}),
    "frame": ("qr", {"a": A}, {"Accept": FRAME}),
    "npy": ("negative", {"x": LARGE}, {"Accept": "application/x-npy"}),
    "warned file": ("inv", {"a": np.diag([1, 1e-17])}, {"Accept": "text/x-matrix-market"}),
    "sparse": ("negative", {"x": sparse(scipy.sparse.eye_array(40)), "keep_sparse": True}, {}),
    "late": ("unique", {"x": [3, 1, 3]}, {}),
    "stored": ("negative", {"x": A, "store": "x"}, {}),
    "saved": ("programs/f", {"x": A}, {}),
    "error": ("solve", {"a": 0 * A, "b": A}, {}),
    "error in a step": ("program", {"steps": TWO_STEPS, "outputs": {"y": "$y"}}, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_reply_that_the_request_would_have_had(caller, name):
    def essence(reply):
        body = reply.body[8:] if reply.headers["Content-Type"] == FRAME else reply.body
        body = re.sub(rb'"timing_ms": {[^}]*}}} *', b"", body)
        return reply.status, reply.headers["Content-Type"], reply.headers["Linalgd-Warnings"], body

    saved = {"arguments": ["x"], "steps": [step("abs", "y", x="$x")], "outputs": {"y": "$y"}}
    caller.request("PUT", "/v1/programs/f", to_json(saved | {"batch": True})).success()
    op, fields, headers = CASES[name]
    wanted = essence(caller.request("POST", f"/v1/{op}", to_json(fields), headers))
    job = start(caller, op, headers, **fields)
    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(lambda _: essence(outcome(caller, job)), range(3))) == {wanted}
    report = caller.get(job)
    assert (report["state"], report.get("code")) == (
        ("succeeded", None) if wanted[0] == 200 else ("failed", "singular_matrix")
    )
    caller.request("DELETE", "/v1/programs/f")


def test_what_can_be_known_beforehand_is_refused_at_once(caller):
    assert_problem(submit(caller, "gemm", a=A, b=[1, 2, 3]), 400, "shape_mismatch", "/b")
    assert_problem(submit(caller, "abs", x=ref("absent")), 404, "tensor_not_found", "/x")
    assert submit(caller, "full", shape=[10**6, 10**6]).status == 413
    assert caller.get("/v1/jobs") == {"jobs": []}


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (["wait=5, Respond-Async; x=1"], 202),
        (["handling=strict", "respond-async"], 202),
        (['x="a, respond-async"'], 200),
        (["respond-asynchronously"], 200),
    ],
)
def test_prefer_is_a_list(caller, lines, status):
    extra = "Linalgd-Namespace: test\r\n" + "".join(f"Prefer: {line}\r\n" for line in lines)
    with send_head(caller, "/v1/abs", 8, extra) as sock:
        sock.sendall(b'{"x": 1}')
        assert int(sock.recv(12).split()[1]) == status
    assert caller.request("PUT", "/v1/tensors/x", b"1", ASYNC).status == 201


def test_a_loop_shows_its_progress_and_is_cancelled(caller):
    program = counting(store="x")
    program["steps"].insert(0, step("abs", "first", x=1))
    job = start(caller, **program)
    await_iteration(caller, job)
    report = caller.get(f"{job}?wait_s=0.05")
    assert report["state"] == "running"
    assert report["progress"] | {"iteration": 0} == {
        "step": 1,
        "steps": 2,
        "iteration": 0,
        "iterations": 10**9,
    }
    await_iteration(caller, job, report["progress"]["iteration"] + 1)
    assert_problem(caller.request("GET", f"{job}/result"), 409, "not_finished")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(caller.get, f"{job}?wait_s=100")
        assert caller.request("DELETE", job).status == 204
        assert caller.get(job)["state"] == waiting.result(10)["state"] == "cancelled"
    assert_problem(outcome(caller, job), 409, "cancelled")
    assert caller.locations() == {}


@pytest.mark.parametrize("op", ["cg", "gmres"])
def test_a_solver_shows_its_residual(caller, op):
    n = 200_000
    a = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
    job = start(caller, op, a=sparse(a), b=np.ones(n), rtol=1e-15, max_iterations=10**7)
    await_iteration(caller, job)
    assert 0 < caller.get(job)["progress"]["residual"] < 1e6


def test_a_job_holds_up_no_writer_and_loses_no_update(backend):
    with Server("--backend", backend, "--contexts", "1") as server:
        for name in "wxyz":
            server.put(name, [0.0])
        passes = 25_000 if BUILD.name.endswith("san") else 200_000  # Sanitizers slow a pass.
        jobs = {name: start(server, **counting(passes, ref(name), store=name)) for name in "wxy"}
        reader = start(server, **counting(passes, ref("z"), store="copy"))
        server.request("DELETE", "/v1/tensors/w")
        server.patch("x", [7])
        server.patch("z", [7])
        for name in "wx":
            reply = outcome(server, jobs[name])
            assert_problem(reply, 412, "precondition_failed", None, "stored nothing")
            assert reply.json["ref"] == name
        assert outcome(server, jobs["y"]).status == outcome(server, reader).status == 200
        stored = {name: server.fetch(name).item() for name in server.locations()}
        assert stored == {"x": 7, "y": passes, "z": 7, "copy": passes}


def test_of_racing_appends_each_is_whole_or_absent(caller):
    caller.put("log", np.zeros((1000, 2)))
    rows = {"tensors": [ref("log"), [[1, 1]]], "store": "log"}
    with ThreadPoolExecutor(4) as threads:
        jobs = list(threads.map(lambda _: start(caller, "concat", **rows), range(40)))
    statuses = [outcome(caller, job).status for job in jobs]
    assert {200} <= set(statuses) <= {200, 412}
    assert caller.fetch("log")[1000:].tolist() == [[1, 1]] * statuses.count(200)


def test_a_job_is_cancelled_or_stores_but_never_both(caller):
    for i in range(40):
        job = start(caller, **counting(1 + 10 * i, store=f"x{i}"))
        caller.request("DELETE", f"{job}?cancel=true")
        state = caller.get(job)["state"]
        assert (state, f"x{i}" in caller.locations()) in [("cancelled", False), ("succeeded", True)]


def test_a_job_that_waits_for_a_writer_is_cancelled(caller):
    caller.put("x", [0.0])
    body = to_json(counting(10**8, ref("x"), store="x"))
    with send_head(caller, "/v1/program", len(body), "Linalgd-Namespace: test\r\n") as sock:
        sock.sendall(body)
        eventually(lambda: use_of(caller)["running"] == 1)
        job = start(caller, "abs", x=5, store="x")
        assert caller.get(f"{job}?wait_s=0.3")["state"] == "running"
        caller.request("DELETE", job)
        assert caller.get(job)["state"] == "cancelled"
    assert caller.fetch("x") == 0


def test_jobs_are_private():
    with team("cpu") as (ops, a, b, _):
        job = start(a, "abs", x=1)
        for other in [b, ops, Caller(a.port, "elsewhere", "a-key")]:
            for method, path in [("GET", job), ("GET", f"{job}/result"), ("DELETE", job)]:
                assert_problem(other.request(method, path), 404, "not_found")
            assert other.get("/v1/jobs") == {"jobs": []}
        assert outcome(a, job).status == 200
        assert Caller(a.port).request("GET", job).status == 401


def test_jobs_have_their_own_limits(backend):
    flags = ["--contexts", "1", "--max-queue", "1", "--max-jobs", "5", "--timeout", "0.5"]
    with team(backend, *flags, "--job-timeout", "2", "--job-ttl", "1") as (ops, a, b, _):
        began = time.monotonic()
        hurried = start(a, **counting(timeout_ms=1000))
        jobs = [start(a, **counting()) for _ in range(4)]
        assert_problem(submit(a, "abs", x=1), 503, "overloaded", None, "--max-jobs")
        assert samples(ops)["jobs",] == use_of(ops, "a")["jobs"] == 5
        assert a.get("/v1/jobs?limit=2")["more"]
        assert a.post("abs", x=1).status == outcome(b, start(b, "abs", x=1)).status == 200
        for job, least in [(hurried, 1), (jobs[0], 2)]:
            eventually(lambda job=job: a.get(f"{job}?wait_s=9")["state"] == "failed")
            assert least <= time.monotonic() - began < least + 1
            assert_problem(outcome(a, job), 504, "deadline_exceeded")
        assert_nothing_left(ops)
        assert a.get("/v1/jobs") == {"jobs": []}
        assert samples(ops)["jobs_ended_total", "failed"] == 5


def test_a_loop_may_do_more_work_as_a_job_unless_the_operator_has_set_a_limit():
    body = [step("gemm", "x", a="$x", b="$x")]
    loop = step("repeat", "loop", count=10**9, carry={"x": [np.eye(99), "$x"]}, steps=body)
    program = {"steps": [loop], "outputs": {"result": "$loop.x"}}
    for flags, status in [([], 202), (["--max-work", "1e13"], 413)]:
        with Server("--backend", "cpu", *flags) as server:
            assert server.post("program", **program).status == 413
            assert submit(server, **program).status == status
            server.request("DELETE", "/v1/callers/default")


def test_kept_results_are_counted_and_bounded_and_inputs_are_not_kept():
    with Server("--backend", "cpu", "--host-memory", "64M") as server:
        assert outcome(server, start(server, "sum", x=np.ones(1 << 20))).status == 200
        assert server.get("/v1/stats")["host"]["used_bytes"] < 100_000
        jobs = [start(server, "full", shape=[1 << 20]) for _ in range(3)]
        assert [server.get(f"{job}?wait_s=30")["state"] for job in jobs] == ["succeeded"] * 3
        assert server.get("/v1/stats")["host"]["used_bytes"] == use_of(server)["result_bytes"]
        assert use_of(server)["result_bytes"] > 24 << 20
        refused = submit(server, "full", shape=[1 << 20])
        assert_problem(refused, 507, "out_of_memory", None, "delete some jobs")
        server.request("DELETE", jobs[0])
        assert outcome(server, start(server, "full", shape=[1 << 20])).status == 200


def test_a_drain_lets_jobs_finish_and_be_fetched():
    with Server("--backend", "cpu") as server:
        job, brief = start(server, **counting(timeout_ms=1500)), start(server, "abs", x=-2)
        server.process.terminate()
        eventually(lambda: "2 unfinished" in server.log or "1 unfinished" in server.log)
        assert_problem(submit(server, "abs", x=1), 503, "not_ready")
        assert outcome(server, brief).json["result"]["data"] == 2
        assert server.get(f"{job}?wait_s=30")["state"] == "failed"
        time.sleep(0.3)
        assert outcome(server, job).status == 504
        assert server.process.wait(20) == 0
        assert "dropping" not in server.log


def test_a_drain_says_which_jobs_it_cuts_off():
    with Server("--backend", "cpu", "--drain-timeout", "0.5") as server:
        job = start(server, **counting())
        server.get(start(server, "abs", x=1) + "?wait_s=30")
        server.process.terminate()
        assert server.get(f"{job}?wait_s=30")["state"] == "cancelled"
        assert server.process.wait(20) == 1
        assert f"cancelled the unfinished job {job.split('/')[-1]} (program)" in server.log
        assert "dropping the results of 1 jobs" in server.log
