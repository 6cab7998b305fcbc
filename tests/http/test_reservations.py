"""Jobs that compete for a device's memory, and programs whose steps do not wait for each other."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from tests.http.checks import (
    assert_only_stored_is_used,
    assert_problem,
    device_stats,
    eventually,
    read_reply,
    ref,
    send_head,
)
from tests.service import Server, decode, to_json

MIB = 1 << 20


def start(server, op, stall_ms=0, **fields):
    """Returns a socket on which the reply will come. A stall follows the first map kernel."""
    body = to_json(fields)
    fault = f"Test-Fault: stall {stall_ms}\r\n" if stall_ms else ""
    sock = send_head(server, f"/v1/{op}", len(body), fault)
    sock.sendall(body)
    return sock


def waiting(server):
    return server.get("/v1/stats")["queue"]["depth"]


def total_of(mebibytes, last="sum"):
    steps = [
        # Unlike full, this runs no map kernel.
        {"op": "pad", "x": [1], "width": [0, mebibytes * MIB // 8 - 1], "mode": "edge", "as": "x"},
        {"op": last, "x": "$x", "as": "x"},
    ]
    return {"steps": steps, "outputs": {"x": "$x"}}


@contextmanager
def small_device(backend, *flags):
    flags = "--backend", backend, "--devices", "0", "--device-memory", "8M", *flags
    with Server(*flags, program="linalgd_faulty") as server:
        # On a GPU, loading a kernel or freeing a block would wait for the stall.
        server.call("negative", x=1)
        server.call("add", a=[1], b=[2])
        device_stats(server)  # The first reading is the slowest, since it starts NVML.
        yield server


@pytest.fixture
def crowded(backend):
    with small_device(backend, "--contexts", "3") as server:
        yield server


@pytest.mark.parametrize("leaves", [False, True])
def test_a_job_that_finds_no_room_stalls_nobody(crowded, leaves):
    slow = start(crowded, "program", 2000, **total_of(2, "negative") | {"store": {"x": "x"}})
    eventually(lambda: device_stats(crowded)["used_bytes"] >= 4 * MIB)
    large = start(crowded, "program", **total_of(6))
    eventually(lambda: waiting(crowded) == 1)
    assert device_stats(crowded, "contexts")["busy"] == 1
    if leaves:
        large.close()
        eventually(lambda: waiting(crowded) == 0)

    began = time.monotonic()
    for _ in range(20):
        assert crowded.result("add", a=[1], b=[2]) == 3
    assert time.monotonic() - began < 1
    assert device_stats(crowded, "contexts")["busy"] == 1, "the slow job must still be running"
    with slow, large:
        read_reply(slow).success()
        if not leaves:
            assert decode(read_reply(large).success()["x"]) == 6 * MIB // 8
    assert_only_stored_is_used(crowded)


def test_jobs_that_share_a_large_stored_input_run_together(crowded):
    crowded.call("full", shape=[6 * MIB // 8], value=1, store="x")
    steps = [
        {"op": "negative", "x": 1, "as": "stall"},
        {"op": "sum", "x": ref("x"), "as": "total"},
    ]
    crowded.call("sum", x=ref("x"))
    eventually(lambda: crowded.get("/v1/stats")["fused_kernels"]["pending"] == 0)
    slow = start(
        crowded, "program", 1500, steps=steps[::-1], outputs={"x": "$total", "y": "$stall"}
    )
    with slow:
        eventually(lambda: device_stats(crowded, "contexts")["busy"] == 1)
        time.sleep(0.1)
        assert crowded.result("sum", x=ref("x"), timeout_ms=1000) == 6 * MIB // 8
        assert device_stats(crowded, "contexts")["busy"] == 1
        read_reply(slow).success()


@pytest.mark.parametrize("kind", ["private", "shared", "slow"])
def test_a_stream_of_jobs_does_not_starve_one_that_needs_the_whole_device(backend, kind):
    flags = ["--backend", backend, "--devices", "0", "--device-memory", "8200K"]
    with Server(*flags, program="linalgd_faulty") as server:
        server.call("full", shape=[5 * MIB // 8], store="x")
        twice = [{"op": "negative", "x": x, "as": "x"} for x in (1, "$x")]
        done = False

        def stream():
            while not done:
                if kind == "private":
                    server.call("program", **total_of(2))
                elif kind == "shared":
                    server.call("sum", x=ref("x"))
                else:  # These look short, and are not. One step alone would need no memory.
                    with start(server, "program", 150, steps=twice, outputs={"x": "$x"}) as sock:
                        read_reply(sock).success()

        with ThreadPoolExecutor(3) as threads:
            streams = [threads.submit(stream) for _ in range(3)]
            try:
                for _ in range(4):
                    time.sleep(0.1)
                    server.call("program", **total_of(8), timeout_ms=5000)
            finally:
                done = True
            for each in streams:
                each.result()
        assert_only_stored_is_used(server)


def test_waiting_for_memory_takes_no_place_in_the_queue(backend):
    with small_device(backend, "--contexts", "2", "--max-queue", "0") as server:
        slow = start(server, "program", 2000, **total_of(2, "negative") | {"store": {"x": "x"}})
        eventually(lambda: device_stats(server)["used_bytes"] >= 4 * MIB)
        with slow, start(server, "program", **total_of(6)) as large:
            eventually(lambda: waiting(server) == 1)
            assert_problem(server.post("program", **total_of(6)), 503, "overloaded", None, "memory")
            read_reply(slow).success()
            read_reply(large).success()


def test_tiny_inputs_are_freed_one_by_one_when_memory_is_short(backend):
    steps = [{"op": "add", "a": "$x", "b": 1, "as": "x"}] * 800
    steps += [
        {"op": "full", "shape": [MIB // 8 - 8192], "value": 1, "as": "ones"},
        {"op": "sum", "x": "$ones", "as": "count"},
        {"op": "add", "a": "$x", "b": "$count", "as": "x"},
        {"op": "add", "a": "$x", "b": 1, "as": "x"},
    ]
    with Server("--backend", backend, "--device-memory", "1M") as server:
        reply = server.call("program", inputs={"x": 0}, steps=steps, outputs={"x": "$x"})
        assert decode(reply["x"]) == 801 + MIB // 8 - 8192


def test_a_program_that_can_never_fit_is_refused_before_any_step_runs(backend):
    with Server("--backend", backend, "--devices", "0", "--device-memory", "3500K") as server:
        steps = [{"op": "full", "shape": [MIB // 8], "as": f"x{i}"} for i in range(4)]
        reply = server.post("program", steps=steps, outputs={f"x{i}": f"$x{i}" for i in range(4)})
        assert_problem(reply, 413, "too_large", "/steps/3", "values kept for later")
        assert device_stats(server)["allocations"] == 0


def test_blocks_that_are_reused_in_stream_order_never_mix_clients(backend):
    """Each chain frees and reuses blocks of several sizes while its kernels are still queued."""
    n = 1 << (18 if backend == "cuda" else 9)

    def chain(seed):
        rng = np.random.default_rng(seed)
        x = rng.integers(0, 9, n).astype(np.float32)
        steps, wanted = [], x
        for k in rng.integers(1, 200, 60).tolist():
            steps += [
                {"op": "slice", "x": "$x", "slice": f"{k}:", "as": "tail"},
                {"op": "slice", "x": "$x", "slice": f":{k}", "as": "head"},
                {"op": "add", "a": "$head", "b": k, "as": "head"},
                {"op": "concat", "a": "$tail", "b": "$head", "as": "x"},
                {"op": "subtract", "a": "$x", "b": ref("ones"), "as": "x"},
            ]
            wanted = np.concatenate([wanted[k:], wanted[:k] + k]) - 1
        reply = server.call("program", inputs={"x": x}, steps=steps, outputs={"x": "$x"})
        assert np.array_equal(decode(reply["x"]), wanted)

    for budget in 7 * 4 * n + 32768, 1 << 30:
        with Server("--backend", backend, "--device-memory", str(budget)) as server:
            server.put("ones", np.ones(n, np.float32))
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(chain, range(16)))
            assert_only_stored_is_used(server)


def test_a_deadline_stops_a_long_program_soon(backend):
    n = 4096 if backend == "cuda" else 512
    with Server("--backend", backend, "--devices", "0", "--max-work", "1e18") as server:
        server.call("eye", shape=n, store="x")
        steps = [{"op": "gemm", "a": "$x", "b": "$x", "as": "x"}] * 5000
        program = {"inputs": {"x": ref("x")}, "steps": steps, "outputs": {"x": "$x"}}
        assert_problem(server.post("program", **program, timeout_ms=500), 504, "deadline_exceeded")
        began = time.monotonic()
        eventually(lambda: device_stats(server, "contexts")["busy"] == 0)
        assert time.monotonic() - began < 0.5


def test_each_random_step_draws_its_own_numbers(client):
    steps = [{"op": "random", "shape": [1000], "as": f"r{i}"} for i in range(10)]
    outputs = {f"r{i}": f"$r{i}" for i in range(10)}
    replies = [client.call("program", steps=steps, outputs=outputs) for _ in range(2)]
    assert len(np.unique([decode(reply[name]) for reply in replies for name in outputs])) == 20_000
