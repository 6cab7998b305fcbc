"""Blobs: tensors that go up and come down in parts."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    assert_same,
    eventually,
    read_reply,
    ref,
    send_head,
    sparse,
    step,
)
from tests.service import Caller, Server, decode, encode, to_json

MIB = 1 << 20


def create(caller, size):
    return caller.request("POST", f"/v1/blobs?bytes={size}")


def new_blob(caller, size):
    created = create(caller, size).success()
    assert created["bytes"] == size
    return created["blob"]


def write(caller, blob, offset, data):
    return caller.request("PUT", f"/v1/blobs/{blob}?offset={offset}", data)


def read(caller, blob, query=""):
    return caller.request("GET", f"/v1/blobs/{blob}?{query}")


def delete(caller, *blobs):
    assert all(caller.request("DELETE", f"/v1/blobs/{blob}").status == 204 for blob in blobs)


def upload(caller, data):
    blob = new_blob(caller, len(data))
    assert write(caller, blob, 0, data).status == 204
    return blob


def in_blob(blob, x, **more):
    return {"dtype": x.dtype.name, "shape": x.shape, "blob": blob} | more


def begin_part(caller, blob, offset, length, start):
    """A socket on which only the start of a part has been sent."""
    lines = "".join(f"{name}: {value}\r\n" for name, value in caller.headers.items())
    sock = send_head(caller, f"/v1/blobs/{blob}?offset={offset}", length, lines, "PUT")
    sock.sendall(start)
    return sock


@pytest.fixture
def caller(cpu_server):
    yield Caller(cpu_server.port, "blobs")
    assert_nothing_left(cpu_server)


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").write_text("lab:lab-1\nlab:lab-2\nshop:shop-1\nops:ops-1:admin\n")
    return "--backend", "cpu", "--api-keys", str(tmp_path / "keys")


def test_a_product_goes_up_and_comes_down_in_odd_parts_at_once(client, rng):
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in [(1501, 997), (997, 1203)])
    raw = a.tobytes() + b"gap" + b.tobytes("F")
    blob, part = new_blob(client, len(raw)), 700_001
    with ThreadPoolExecutor(6) as threads:
        starts = rng.permutation(range(0, len(raw), part))
        sent = threads.map(lambda at: write(client, blob, at, raw[at : at + part]).status, starts)
        assert set(sent) == {204}
        body = {"a": in_blob(blob, a, offset=0)}
        body["b"] = in_blob(blob, b, offset=a.nbytes + 3, order="F")
        reply = client.request("POST", "/v1/gemm", to_json(body), {"Linalgd-Blob-Bytes": "1000"})
        result = reply.success()["result"]
        assert (result["shape"], "data" in result) == ([1501, 1203], False)

        def get(at):
            return read(client, result["blob"], f"offset={at}&length={min(part, size - at)}").body

        size = 4 * 1501 * 1203
        assert b"".join(threads.map(get, range(0, size, part))) == (a @ b).tobytes()
    assert_same(client.result("negative", x=result), -(a @ b))
    assert read(client, blob).body == raw
    delete(client, blob, result["blob"])


def test_no_use_changes_a_blob_or_is_changed_through_it(client):
    x = np.arange(300_000.0)
    tensor = in_blob(blob := upload(client, x.tobytes()), x)
    assert_same(client.result("add", a=tensor, b=tensor), 2 * x)
    assert_same(client.result("negative", x=tensor), -x)
    client.put("x", tensor)
    client.patch("x?at=0", [7.0])
    client.patch("x?append=true", tensor)
    assert read(client, blob).body == x.tobytes()
    delete(client, blob)
    assert_same(client.fetch("x"), np.concatenate([[7.0], x[1:], x]))


def test_the_parts_of_a_sparse_matrix_may_be_in_a_blob(caller):
    matrix = sparse(scipy.sparse.eye_array(5, format="csr") * 3)
    blob = upload(caller, matrix["values"].tobytes())
    a = matrix | {"values": in_blob(blob, matrix["values"])}
    assert_same(caller.result("gemm", a=a, b=np.ones(5)), np.full(5, 3.0))
    delete(caller, blob)


def test_only_large_dense_outputs_in_base64_or_a_frame_are_left_in_blobs(caller):
    def run(query=""):
        steps = [step("negative", "big", x=np.ones(100)), step("sum", "small", x="$big")]
        body = to_json({"steps": steps, "outputs": {"big": "$big", "small": "$small"}})
        reply = caller.request("POST", f"/v1/program?{query}", body, {"Linalgd-Blob-Bytes": "800"})
        return reply.success()

    outputs = run()
    assert decode(outputs["small"]) == -100
    reply = read(caller, outputs["big"]["blob"], "offset=792")
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.body == np.float64(-1).tobytes()
    delete(caller, outputs["big"]["blob"])
    assert run("encoding=list")["big"]["data"] == [-1] * 100
    refused = caller.request("POST", "/v1/abs", b'{"x": 1}', {"Linalgd-Blob-Bytes": "lots"})
    assert_problem(refused, 400, "invalid_argument", None, "Linalgd-Blob-Bytes")


def test_an_unfinished_blob_cannot_be_used_and_changes_nothing(caller):
    x = np.arange(4.0)
    caller.put("x", [9.0])
    blob = new_blob(caller, 32)
    assert write(caller, blob, 0, x.tobytes()[:8]).status == 204
    assert write(caller, blob, 16, x.tobytes()[16:]).status == 204
    assert_problem(read(caller, blob, "length=8"), 400, "invalid_argument", None, "offset 8")
    refused = caller.send("PUT", "x", in_blob(blob, x))
    assert_problem(refused, 400, "invalid_argument", "/blob", "offset 8")
    assert caller.fetch("x").tolist() == [9]
    assert write(caller, blob, 8, iter([x.tobytes()[8:11], x.tobytes()[11:16]])).status == 204
    caller.put("x", in_blob(blob, x))
    assert_same(caller.fetch("x"), x)
    caller.send("DELETE", "x")
    delete(caller, blob)


def test_a_part_that_breaks_off_counts_as_unsent(caller):
    blob = new_blob(caller, 10)
    assert write(caller, blob, 0, b"abcd").status == 204
    with begin_part(caller, blob, 4, 6, b"???"):
        # This always overlaps the first part, so it never takes the bytes itself.
        eventually(lambda: write(caller, blob, 3, b"dx").status == 503)
        assert_problem(write(caller, blob, 4, b"efghij"), 503, "overloaded", None, "still writing")
        assert read(caller, blob).status == 400
    eventually(lambda: write(caller, blob, 4, b"efghij").status == 204)
    assert read(caller, blob).body == b"abcdefghij"
    delete(caller, blob)


def test_a_part_may_be_sent_again_but_never_changed(caller):
    blob = new_blob(caller, 8)
    assert [write(caller, blob, 2, b"cdef").status for _ in range(2)] == [204, 204]
    for offset, data in [(2, b"cdeX"), (0, b"abc"), (5, b"fgh"), (5, iter([b"f", b"gh"]))]:
        assert_problem(write(caller, blob, offset, data), 400, "invalid_argument", None, "overlap")
    for offset, data in [(6, b"ghi"), (9, b""), (6, iter([b"gh", b"i"])), (2**63 - 1, b"x")]:
        assert_problem(write(caller, blob, offset, data), 400, "invalid_argument", None, "has 8")
    assert write(caller, blob, 0, b"ab").status == write(caller, blob, 6, b"gh").status == 204
    assert read(caller, blob).body == b"abcdefgh"
    delete(caller, blob)


def test_a_blob_may_be_deleted_while_a_part_arrives(caller):
    blob = new_blob(caller, 4 * MIB)
    with begin_part(caller, blob, 0, 4 * MIB, bytes(3 * MIB)) as sock:
        delete(caller, blob)
        sock.sendall(bytes(MIB))
        assert read_reply(sock).status in (204, 404)
    assert_problem(read(caller, blob), 404, "blob_not_found")


def test_mistakes_are_named(caller):
    x = np.ones(4)
    tensor = in_blob(blob := upload(caller, x.tobytes()), x)
    for wrong, status, code, pointer, says in [
        ({"shape": [3]}, 400, "shape_mismatch", "/x/shape", "holds 32 bytes"),
        ({"offset": 8}, 400, "shape_mismatch", "/x/offset", "the blob"),
        ({"data": encode(x)["data"]}, 400, "invalid_argument", "/x/blob", "not both"),
        ({"dtype": None}, 400, "invalid_argument", "/x/dtype", "dtype"),
        ({"blob": 5}, 400, "invalid_argument", "/x/blob", "string"),
        ({"blob": "0" * 32}, 404, "blob_not_found", "/x/blob", "expires"),
    ]:
        assert_problem(caller.post("abs", x=tensor | wrong), status, code, pointer, says)
    for query in ["offset=33", "offset=8&length=25"]:
        assert_problem(read(caller, blob, query), 400, "invalid_argument", None, "has 32 bytes")
    assert caller.request("POST", "/v1/blobs").status == create(caller, -1).status == 400
    definition = {"steps": [step("abs", "y", x=tensor)], "outputs": {"y": "$y"}}
    refused = caller.request("PUT", "/v1/programs/p", to_json(definition))
    assert_problem(refused, 400, "invalid_argument", "/steps/0/x/blob", "expires")
    delete(caller, blob)


def test_a_blob_is_private_to_a_key_name_and_a_namespace(keys):
    with Server(*keys) as server:
        blob = upload(Caller(server.port, "a", "lab-1"), b"secret!!")
        tensor = {"dtype": "uint8", "shape": [8], "blob": blob}
        for other in [("b", "lab-1"), ("a", "shop-1"), ("a", "ops-1")]:
            stranger = Caller(server.port, *other)
            assert_problem(read(stranger, blob), 404, "blob_not_found")
            assert_problem(write(stranger, blob, 0, b"secret!!"), 404, "blob_not_found")
            assert_problem(stranger.request("DELETE", f"/v1/blobs/{blob}"), 404, "blob_not_found")
            assert_problem(stranger.post("abs", x=tensor), 404, "blob_not_found", "/x/blob")
        assert read(Caller(server.port, "a"), blob).status == create(server, 1).status == 401
        assert read(Caller(server.port, "a", "lab-2"), blob).body == b"secret!!"


def test_blobs_count_against_the_budgets(keys):
    with Server(
        *keys, "--host-memory", "64M", "--max-stored", "10M", "--max-body", "12M"
    ) as server:
        lab, shop, ops = (Caller(server.port, key=f"{name}-1") for name in ["lab", "shop", "ops"])
        assert_problem(create(lab, 13 * MIB), 413, "too_large", None, "--max-body")
        assert_problem(create(lab, 11 * MIB), 413, "too_large", None, "--max-stored")
        blob = new_blob(lab, 9 * MIB)
        assert ops.get("/v1/stats")["host"]["used_bytes"] >= 9 * MIB
        assert_problem(create(lab, 2 * MIB), 507, "out_of_memory", None, "delete some")
        assert_problem(create(shop, 8 * MIB), 503, "overloaded", None, "--host-memory")
        # An output that finds no room in a blob comes in the reply.
        body, asks = to_json({"shape": [MIB], "value": 1}), {"Linalgd-Blob-Bytes": "1"}
        assert decode(lab.request("POST", "/v1/full", body, asks).success()["result"]).sum() == MIB
        delete(lab, blob)
        small = [new_blob(shop, 1) for _ in range(256)]
        assert_problem(create(shop, 1), 507, "out_of_memory", None, "limit of 256 blobs")
        delete(shop, *small)
        assert_nothing_left(ops)


def test_a_blob_expires_unless_it_is_used():
    with Server("--backend", "cpu", "--timeout", "1") as server:
        used, unused = upload(server, b"used"), new_blob(server, MIB)
        until = time.monotonic() + 2.5
        while time.monotonic() < until:
            assert read(server, used).body == b"used"
            time.sleep(0.05)
        assert_problem(write(server, unused, 0, b"x"), 404, "blob_not_found", None, "1 seconds")
        assert_nothing_left(server)


def test_a_stored_tensor_comes_down_as_it_was_when_it_was_asked_for(client):
    client.put("x", x := np.arange(1000.0))
    reply = client.request("GET", "/v1/tensors/x", None, {"Linalgd-Blob-Bytes": "1"}).success()
    client.patch("x?at=0", [-1.0])
    assert read(client, reply["blob"]).body == x.tobytes()
    assert client.result("min", x=ref("x")) == -1
    delete(client, reply["blob"])


def test_a_part_claims_its_whole_length_and_takes_no_content_range(caller):
    blob = new_blob(caller, 9)
    assert write(caller, blob, 8, b"i").status == 204
    with begin_part(caller, blob, 0, 8, b"ab") as sock:
        eventually(lambda: write(caller, blob, 7, b"hi").status == 503)
        sock.sendall(b"cdefgh")
        assert read_reply(sock).status == 204
    refused = caller.request("PUT", f"/v1/blobs/{blob}", b"a", {"Content-Range": "bytes 4-4/9"})
    assert_problem(refused, 400, "invalid_argument", None, "?offset=")
    assert read(caller, blob).body == b"abcdefghi"
    delete(caller, blob)


def test_the_limit_counts_whole_buffers_and_deleted_blobs_in_use():
    with Server("--backend", "cpu", "--host-memory", "64M") as server:
        blobs = [new_blob(server, 2 * MIB + 1) for _ in range(4)]  # Each takes 4 MiB.
        assert write(server, blobs[0], 4, b"e").status == 204
        with begin_part(server, blobs[0], 0, 4, b"a"):
            eventually(lambda: write(server, blobs[0], 3, b"de").status == 503)
            delete(server, blobs[0])
            assert_problem(create(server, MIB), 503, "overloaded", None, f"take {16 * MIB} bytes")
        eventually(lambda: create(server, MIB).status == 200)


def test_a_drain_lets_a_transfer_finish_and_begins_no_other():
    x, asks = np.arange(4.0), {"Linalgd-Blob-Bytes": "1"}
    with Server("--backend", "cpu") as server:
        blob, other = new_blob(server, 32), Caller(server.port, "other")
        server.process.terminate()
        eventually(lambda: other.post("abs", x=1).status == 503)
        assert_problem(create(server, 1), 503, "not_ready")
        assert write(server, blob, 0, x.tobytes()).status == 204
        reply = server.request("POST", "/v1/negative", to_json({"x": in_blob(blob, x)}), asks)
        assert_same(decode(reply.success()["result"]), -x)
        assert server.process.wait(10) == 0
