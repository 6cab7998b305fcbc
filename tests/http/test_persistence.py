"""--data-dir: the file format, restarts, kill -9, damage and a full disk."""

import http.client
import resource
import shutil
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.http.checks import assert_only_stored_is_used, assert_problem, ref
from tests.service import ROOT, Caller, Server, encode


@pytest.fixture
def start(backend, tmp_path):
    return lambda *flags: Server(
        "--backend", backend, "--data-dir", str(tmp_path / "data"), "--contexts", "2", *flags
    )


@pytest.fixture
def files(tmp_path):
    return tmp_path / "data" / "default" / "default"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def kill(server):
    server.process.kill()
    server.process.wait()


def format_1(dtype, shape, data, column_major=False, version=1):
    """A file as docs/storage.md specifies it."""
    fields = (dtype.encode(), len(shape), column_major, zlib.crc32(data), *(*shape, *[0] * 8)[:8])
    checksum = zlib.crc32(struct.pack("<8sII16sIII20x8q", b"LINALGD\n", version, 0, *fields))
    return struct.pack("<8sII16sIII20x8q", b"LINALGD\n", version, checksum, *fields) + data


def test_a_directory_of_format_1_opens(start, tmp_path):
    """The fixture was written by release 0.1.0, and must never be changed."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1", tmp_path / "data")
    wanted = {
        "matrix": {"dtype": "float32", "shape": [2, 3], "data": [[1, 2, 3], [4, 5, 6.5]]},
        "by-columns": {"dtype": "float64", "shape": [2, 3], "data": [[1, 3, 5], [2, 4, 6]]},
        "ids.tensor": {"dtype": "uint64", "shape": [2], "data": [2**64 - 1, 7]},
        "scalar": {"dtype": "complex64", "shape": [], "data": [1.5, -2]},
        "halves": {"dtype": "bfloat16", "shape": [3], "data": [1, -0.5, "Infinity"]},
        "empty": {"dtype": "int8", "shape": [0, 4], "data": []},
    }
    with start() as server:
        assert sorted(server.locations()) == sorted(wanted)
        for name, tensor in wanted.items():
            assert server.get(f"/v1/tensors/{name}?encoding=list") == tensor
        assert Caller(server.port, "team-a").fetch("matrix").tolist() == [True, False]


def test_files_are_as_documented(start, files):
    x = np.arange(6.0).reshape(2, 3)
    with start() as server:
        server.put("x?persist=true", encode(x, order="F"))
    assert (files / "x.tensor").read_bytes() == format_1("float64", (2, 3), x.tobytes("F"), True)


def test_every_change_to_a_persisted_name_outlives_the_process(start, files, rng):
    big = rng.standard_normal((1500, 1000))
    with start() as server:
        for name in ["put", "patched", "stored", "deleted", "expiring", "let-go"]:
            server.put(f"{name}?persist=true", [[1, 2]])
        server.put("big?persist=true", big)
        server.put("put", [3])
        server.patch("patched?at=0,1", [[4]])
        server.patch("patched?append=true", [5, 6])
        server.call("gemm", a=[[7]], b=ref("stored"), store="stored")
        server.send("DELETE", "deleted")
        server.put("deleted", [1])
        server.put("expiring?ttl_s=100", [1])
        server.put("let-go?persist=false", [1])
        server.put("plain-copy", ref("put"))
        server.put("copy?persist=true", ref("plain-copy"))
        kill(server)

    wanted = {"copy": [3], "patched": [[1, 4], [5, 6]], "put": [3], "stored": [[7, 14]]}
    assert names_in(files) == [f"{name}.tensor" for name in ["big", *wanted]]
    with start() as server:
        assert server.locations() == dict.fromkeys(["big", *wanted], "disk")
        assert server.get("/v1/stats")["devices"][0]["memory"]["used_bytes"] == 0
        server.put("second", ref("big"))
        server.put("big", [0])
        assert np.array_equal(server.fetch("second"), big)
        server.patch("put?append=true", [8])
        assert {name: server.fetch(name).tolist() for name in wanted} == wanted | {"put": [3, 8]}
        assert set(server.locations().values()) == {"device"}
        assert_only_stored_is_used(server)
        kill(server)
    with start() as server:
        assert (server.fetch("put").tolist(), server.fetch("big").tolist()) == ([3, 8], [0])
        server.request("DELETE", "/v1/tensors?all=true")
    assert names_in(files) == []


def test_kill_9_leaves_the_last_acknowledged_value_or_the_next(start, backend, files, rng):
    def write_until_killed(server, name, value):
        try:
            while True:
                x = np.full(300_000, value + 1, np.float32)
                if value % 3 == 0:
                    server.put(name, x)
                elif value % 3 == 1:
                    server.patch(name, x)
                else:
                    server.call("gemm", a=x[:, None], b=[1], store=name)
                value += 1
        except (OSError, http.client.HTTPException):
            return value

    acknowledged = dict.fromkeys("abc", 0)
    with start() as server:
        for name in acknowledged:
            server.put(f"{name}?persist=true", np.zeros(300_000, np.float32))
    for _ in range(12 if backend == "cpu" else 3):
        with start() as server, ThreadPoolExecutor(3) as pool:
            assert names_in(files) == ["a.tensor", "b.tensor", "c.tensor"]
            found = {name: np.unique(server.fetch(name)).item() for name in acknowledged}
            assert all(found[name] - value in (0, 1) for name, value in acknowledged.items())
            writers = {
                name: pool.submit(write_until_killed, server, name, int(found[name]))
                for name in found
            }
            time.sleep(rng.uniform(0.05, 0.25))
            kill(server)
            acknowledged = {name: writer.result() for name, writer in writers.items()}
    assert min(acknowledged.values()) > 3


def test_damaged_files_are_reported_set_aside_and_never_served(start, files):
    data = np.arange(1_200_000.0).tobytes()
    good = format_1("float64", (1_200_000,), data)

    def flipped(at):
        return good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]

    seen_at_start = {"version": flipped(8), "shape": flipped(64), "short": good[:-1], "zero": b""}
    seen_on_use = {"first": flipped(128), "last": flipped(len(good) - 1), "copied": flipped(5000)}
    files.mkdir(parents=True)
    for name, content in (seen_at_start | seen_on_use | {"good": good, "gone": good}).items():
        (files / f"{name}.tensor").write_bytes(content)
    (files / "good.tensor-staged").write_bytes(good[:999])
    (files / "notes.txt").write_text("the operator's")

    with start() as server:
        assert sorted(server.locations()) == sorted(["good", "gone", *seen_on_use])
        (files / "gone.tensor").unlink()
        for name, reply in [
            ("first", server.send("GET", "first")),
            ("last", server.post("gemm", a=ref("good"), b=ref("last"))),
            ("copied", server.send("PUT", "copy?persist=true", ref("copied"))),
            ("gone", server.send("GET", "gone")),
        ]:
            assert_problem(reply, 404, "tensor_not_found", None, "damaged")
            assert reply.json["ref"] == name
        assert list(server.locations()) == ["good"]
        assert server.fetch("good").tobytes() == data
        for name, content in (seen_at_start | seen_on_use).items():
            assert f"default/default/{name}.tensor is damaged" in server.log
            [aside] = files.glob(f"{name}.*")
            assert aside.name.rstrip("0123456789") == f"{name}.damaged-"
            assert aside.read_bytes() == content
        assert [name for name in names_in(files) if "damaged" not in name] == [
            "good.tensor",
            "notes.txt",
        ]


def test_requests_that_fail_leave_no_file_open(start, files):
    files.mkdir(parents=True)
    (files / "x.tensor").write_bytes(format_1("float64", (1,), bytes(8)))
    with start() as server:
        assert server.post("gemm", a=ref("x"), b=[1, 2]).status == 400
        descriptors = Path(f"/proc/{server.process.pid}/fd").iterdir()
        assert files / "x.tensor" not in [path.resolve() for path in descriptors]
        assert (server.locations(), server.fetch("x")) == ({"x": "disk"}, 0)


def test_a_later_format_stops_the_start_and_is_left_alone(start, files):
    files.mkdir(parents=True)
    (files / "x.tensor").write_bytes(format_1("float64", (1,), bytes(8), version=3))
    with pytest.raises(RuntimeError, match=r"default/default/x\.tensor: it has format 3"):
        start()
    assert names_in(files) == ["x.tensor"]


def test_the_directory_is_locked(start):
    with start(), pytest.raises(RuntimeError, match="another linalgd has it locked"):
        start()


def test_a_full_disk_keeps_the_old_values(start, files):
    big = np.ones(100_000)
    with start() as server:
        server.put("a?persist=true", [1])
        server.put("b?persist=true", [2])
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        both = {"inputs": {"a": [3], "b": big}, "outputs": {"a": "$a", "b": "$b", "c": "$a"}}
        for refused in [
            server.send("PUT", "a", big),
            server.send("PUT", "c?persist=true", big),
            server.send("PATCH", "a?append=true", big),
            server.post("program", **both, store={"a": "a", "b": "b", "c": "c"}),
        ]:
            assert_problem(refused, 507, "out_of_memory", None, "--data-dir")
        assert [(name, server.fetch(name)) for name in server.locations()] == [("a", 1), ("b", 2)]
        assert names_in(files) == ["a.tensor", "b.tensor"]
    with start() as server:
        assert [server.fetch("a"), server.fetch("b")] == [1, 2]
