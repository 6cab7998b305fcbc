"""gzip, .npz, tar and safetensors, in and out."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile
from functools import reduce

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from tests.http.checks import (
    anything,
    assert_nothing_left,
    assert_problem,
    assert_same,
    multipart,
    peak_growth,
    ref,
    saved,
    to_scipy,
)
from tests.service import FRAME, Server, decode, encode, to_bfloat16, to_frame, to_json

MIB = 1 << 20
NPZ = {"Accept": "application/x-npz"}
GZIP = {"Content-Encoding": "gzip"}
X = np.arange(6.0).reshape(2, 3)
NPY = saved(np.save, X)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    """A member that is None is a folder, and one that is a str a link."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                member.type = tarfile.SYMTYPE if content else tarfile.DIRTYPE
                member.linkname = content or ""
            archive.addfile(member, io.BytesIO(content) if member.size else None)
    return file.getvalue()


def with_header(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def safetensors(arrays, notes=""):
    header, data = {"__metadata__": {"notes": notes}}, b""
    for name, values in arrays.items():
        kind = {"b": "BOOL"}.get(
            values.dtype.kind, f"{values.dtype.kind.upper()}{8 * values.itemsize}"
        )
        ends = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": ends}
        data += values.tobytes()
    return with_header(header, data)


def put_all(caller, file, query="prefix=m."):
    return caller.request("PUT", f"/v1/tensors?{query}", file)


def put_one(caller, file, headers=None):
    return caller.request("PUT", "/v1/tensors/x", file, headers)


def dense(caller, name):
    reply = caller.send("GET", name).json
    return to_scipy(reply).toarray() if "format" in reply else decode(reply)


def test_gzip_as_a_file_and_as_an_encoding(caller):
    files = [NPY, saved(scipy.io.mmwrite, sp.coo_array(X)), to_json(X), safetensors({"w": X})]
    for file in [*files, saved(np.savez, X), b"0.0 1 2\n3 4 5\n"]:
        packed = gzip.compress(file)
        halves = gzip.compress(file[:9]) + gzip.compress(file[9:]) + bytes(100)
        for body, headers in [
            (packed, {}),
            (halves, {"Content-Type": "application/gzip"}),
            (packed, GZIP),
            (gzip.compress(packed), {"Content-Encoding": "X-GZIP"}),
            multipart({"file": packed}),
        ]:
            caller.put("x", 0)
            put_one(caller, body, headers).success()
            assert_same(dense(caller, "x"), X)
    for body, headers in [
        (to_json({"x": X}), {}),
        (to_frame({"x": X}), {"Content-Type": FRAME, "Accept": "application/json"}),
        multipart({"x": NPY}),
    ]:
        reply = caller.request("POST", "/v1/abs", gzip.compress(body), headers | GZIP)
        assert_same(decode(reply.success()["result"]), X)


@pytest.mark.parametrize("kind", ["sparse", "symmetric", "general"])
def test_matrix_market_is_read_in_batches(caller, rng, kind):
    a = rng.standard_normal((480, 480))
    a = a + a.T
    symmetry = "general" if kind == "sparse" else kind
    file = saved(scipy.io.mmwrite, sp.coo_array(a) if kind == "sparse" else a, symmetry=symmetry)
    assert len(file) > 2 * MIB
    put_one(caller, gzip.compress(file.replace(b"\n", b"\r\n"), 1)).success()
    assert_same(dense(caller, "x"), a)
    says = f"line {len(file.splitlines()) + 1} "
    assert_problem(put_one(caller, file + b"1\n"), 400, "shape_mismatch", says=says)


TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, None])
def test_every_member_is_stored(client, rng, save):
    arrays = {f"layer.{i}.w": anything(rng, code, 3, i) for i, code in enumerate(TYPES)}
    arrays |= {"format": np.array(2.5), "large": rng.random((700, 1001))}
    if save:
        arrays["by-columns"] = np.asfortranarray(X)
    file = saved(save, **arrays) if save else safetensors(arrays)
    listed = put_all(client, file).success()["tensors"]
    assert sorted(listed, key=lambda item: item["ref"]) == client.get("/v1/tensors")["tensors"]
    assert len(listed) == len(arrays)
    for name, values in arrays.items():
        assert_same(client.fetch(f"m.{name}"), values)


def test_safetensors_of_bfloat16_and_of_any_header_length(caller):
    entry = {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}
    assert (
        put_one(caller, with_header({"w": entry}, to_bfloat16(X).tobytes())).json["dtype"]
        == "bfloat16"
    )
    assert np.array_equal(caller.fetch("x"), X)
    shortest = int.from_bytes(safetensors({"w": X})[:8], "little")
    for magic in [b"{\1", b'{"', b"[1", b"\x1f\x8b", b"\xff\xfe", b"\x80\2", b"%%", b"\x93N"]:
        file = safetensors({"w": X}, "n" * (int.from_bytes(magic, "little") - shortest))
        assert file.startswith(magic)
        assert put_one(caller, file).success()["shape"] == [2, 3]


def test_collections_as_they_are_downloaded(caller):
    matrix = saved(scipy.io.mmwrite, sp.coo_array(X))
    put_all(caller, tarred({"k": None, "k/k.mtx": matrix, "k/k_b.mtx": matrix}), "").success()
    table = {"data/": "", "data/Größe.CSV": "a,b,c\n0,1,2\n3,4,5\n", "__MACOSX/data/._x": "\0"}
    assert put_one(caller, zipped(table)).success()["columns"] == ["a", "b", "c"]
    put_all(caller, zipped({"t.csv.gz": gzip.compress(b"0,1,2\n3,4,5\n")}), "ttl_s=60").success()
    assert put_one(caller, zipped({"one.csv": "1.5\n"})).success()["shape"] == [1]
    put_one(caller, NPY).success()
    put_all(caller, NPY, "prefix=lone").success()
    assert list(caller.locations()) == ["k", "k_b", "lone", "t", "x"]
    for name in caller.locations():
        assert_same(dense(caller, name), X)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_scipys_sparse_files(client, rng, form):
    for dtype, shape in [("f8", (6, 9)), ("c8", (12, 3)), ("i4", (2, 3))]:
        a = anything(rng, dtype, *shape) * (rng.random(shape) < 0.4)
        matrix = (
            sp.bsr_array(a, blocksize=(2, 3)) if form == "bsr" else sp.coo_matrix(a).asformat(form)
        )
        file = saved(sp.save_npz, matrix, compressed=dtype == "f8")
        assert put_one(client, file).success()["format"] == "csr"
        assert np.array_equal(dense(client, "x"), a)
        back = sp.load_npz(io.BytesIO(client.request("GET", "/v1/tensors/x", None, NPZ).body))
        assert_same(back.toarray(), a + 0)
    reply = client.request("POST", "/v1/sum?promotion=standard", *multipart({"x": file}))
    assert decode(reply.success()["result"]) == a.sum()


def sparse_with(**changes):
    members = dict(np.load(io.BytesIO(saved(sp.save_npz, sp.csr_array(X))))) | changes
    return saved(np.savez, **{name: x for name, x in members.items() if x is not None})


def entry_with(**changes):
    entry = {"dtype": "F64", "shape": [2, 3], "data_offsets": [0, 48]}
    return with_header(
        {"good": entry, "w": entry | {"data_offsets": [48, 96]} | changes}, bytes(96)
    )


STORED = zipped({"good.npy": NPY, "w.npy": NPY}, zipfile.ZIP_STORED)
UNSUPPORTED, MALFORMED = (415, "unsupported_media_type"), (400, "malformed_body")
INVALID, MISMATCH = (400, "invalid_argument"), (400, "shape_mismatch")
BAD = [
    (saved(np.savez, good=X, w=np.array([{}])), INVALID, "'w.npy': the .npy holds Python objects"),
    (saved(np.savez, good=X, w=np.array(["a"])), INVALID, "strings"),
    (saved(np.savez, good=X, **{"../w": X}), INVALID, "'m.../w'"),
    (saved(np.savez, good=X, **{"w" * 200: X}), INVALID, "1 to 128"),
    (zipped({"good.npy": NPY, "good.csv": "1\n2\n"}), INVALID, "two members"),
    (zipped({"good.npy": NPY, "model/data.pkl": pickle.dumps([1], 2)}), UNSUPPORTED, "pickle"),
    (zipped({"good.npy": NPY, "w.json": "[1]"}), UNSUPPORTED, "'w.json'"),
    (zipped({"good.npy": NPY, "w.npz": STORED}), UNSUPPORTED, "'w.npz'"),
    (zipped({"good.npy": NPY, "w.npy": NPY[:-1]}), MISMATCH, "cut short"),
    (zipped({"[Content_Types].xml": "<x/>"}), UNSUPPORTED, "save the sheet as CSV"),
    (tarred({"good.npy": NPY, "w.npy": "/etc/passwd"}), UNSUPPORTED, "link"),
    (zipped({}), UNSUPPORTED, "empty"),
    (zipped({"folder/": ""}), INVALID, "empty"),
    (STORED[:-30], MALFORMED, "cut short"),
    (STORED[::-1].replace(X.tobytes()[::-1], bytes(48), 1)[::-1], MALFORMED, "CRC"),
    (gzip.compress(STORED)[:-3], MALFORMED, "cut short"),
    (gzip.compress(STORED)[:-8] + b"12345678", MALFORMED, "damaged"),
    (gzip.compress(STORED) + b"more", MALFORMED, "damaged"),
    (gzip.compress(pickle.dumps(X)), UNSUPPORTED, "pickle"),
    (gzip.compress(b"X\n\0\0\0\3"), UNSUPPORTED, "write.csv"),
    (reduce(lambda x, _: gzip.compress(x), range(5), NPY), UNSUPPORTED, "4 times"),
    (to_json(X), UNSUPPORTED, "takes an archive"),
    (to_frame(X), MALFORMED, FRAME),
    (entry_with()[:-1], MISMATCH, "cut short"),
    (entry_with()[:40], MALFORMED, "cut short"),
    (entry_with() + b"\0", MISMATCH, "goes on"),
    (entry_with(data_offsets=[0, 48]), MALFORMED, "overlap"),
    (entry_with(data_offsets=[-48, 0]), MALFORMED, "out of order"),
    (entry_with(shape=[2, 4]), MISMATCH, "'w' 48 bytes"),
    (entry_with(shape=[2, -3]), MALFORMED, "length"),
    (entry_with(dtype="F8_E4M3"), INVALID, "'w' is F8_E4M3"),
    (sparse_with(indices=np.array([1, 2, 0, 1, 3])), INVALID, "indices[4] is 3"),
    (sparse_with(indptr=None), INVALID, "'indptr'"),
    (sparse_with(shape=np.array([6])), MISMATCH, "'shape'"),
    (sparse_with(format=b"lil"), INVALID, "'lil'"),
    (sparse_with(labels=X), INVALID, "'labels'"),
]  # fmt: skip


@pytest.mark.parametrize(("file", "kind", "says"), BAD, ids=range(len(BAD)))
def test_an_archive_is_stored_whole_or_not_at_all(caller, file, kind, says):
    caller.put("m.good", [1])
    assert_problem(put_all(caller, file), *kind, says=says)
    assert list(caller.locations()) == ["m.good"]
    assert caller.fetch("m.good") == [1]


def test_where_one_tensor_belongs_several_are_refused(caller):
    for file in STORED, entry_with():
        assert_problem(put_one(caller, file), *INVALID, says="?prefix=")
        reply = caller.request("POST", "/v1/abs", *multipart({"x": file}))
        assert_problem(reply, *INVALID, "/x", "'good', 'w'")
    assert_problem(put_all(caller, NPY, ""), *INVALID, says="/v1/tensors/NAME")


def test_archives_persist_and_meet_the_stores_limit_together(tmp_path):
    flags = "--backend", "cpu", "--data-dir", str(tmp_path), "--max-stored", "1M"
    with Server(*flags) as server:
        put_all(server, STORED, "persist=true").success()
        thirds = saved(np.savez, **{name: np.zeros(50_000) for name in ["good", "v", "w"]})
        assert_problem(put_all(server, thirds, ""), 507, "out_of_memory", says="--max-stored")
    with Server(*flags) as server:
        assert list(server.locations()) == ["good", "w"]
        assert_same(server.fetch("w"), X)


def bomb(start, filler, size=256 * MIB):
    """gzip joins streams, so one small one can be repeated."""
    piece = gzip.compress(filler * (MIB // len(filler)))
    return gzip.compress(start) + piece * (size // MIB)


def test_what_unpacks_past_a_limit_is_refused_within_the_budget():
    np.lib.format.write_array_header_1_0(
        huge := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": (40 * MIB,)}
    )
    honest = zipped({"w.csv": "#" * 50 * MIB})
    with Server("--backend", "cpu", "--host-memory", "32M", "--max-body", "48M") as server:
        for body, headers, status, says in [
            (bomb(huge.getvalue(), b"\0"), {}, 413, "--host-memory"),
            (bomb(NPY, b"\0"), {}, 400, "more than one array"),
            (bomb(b"", b"1.5,0,0\n"), {}, 413, "--host-memory"),
            (bomb(b"", b"0,"), {}, 413, "--host-memory"),
            (bomb(b"1.5\n" * 2000, b"#" * 1023 + b"\n"), {}, 413, "--max-body"),
            (bomb(b"[", b" " * 8), GZIP, 413, "--host-memory"),
            (gzip.compress(bomb(b"", b"1.5,0,0\n")), GZIP, 413, "--host-memory"),
            (honest, {}, 413, "--max-body"),
            (zipped({"w.npy": huge.getvalue() + bytes(40 * MIB)}), {}, 413, "--host-memory"),
            (zipped({f"{i}/": "" for i in range(10_001)}), {}, 413, "10000 members"),
        ]:
            assert len(body) < MIB
            reply, growth = peak_growth(server, lambda: put_one(server, body, headers))  # noqa: B023
            assert (reply.status, says in reply.json["detail"]) == (status, True), reply.json
            assert growth < 48 * MIB
        assert_nothing_left(server)


def test_a_table_larger_than_the_budget_streams():
    row = b"1.000000000000000000e+00 " * 40 + b"\n"
    with Server("--backend", "cpu", "--host-memory", "16M") as server:
        reply = put_one(server, row * 24_000, {"Content-Type": "text/csv"})
        assert reply.success()["shape"] == [24_000, 40]


def test_a_reply_as_npz(client, rng):
    def post(op, headers=NPZ, **fields):
        return client.request("POST", f"/v1/{op}", to_json(fields), headers)

    large = rng.standard_normal((1100, 1001))
    outputs = {"large": "$large", "none": "$none", "flag": "$flag", "kept": "$flag"}
    inputs = {"large": large, "none": np.zeros((0, 2), "i2"), "flag": np.array(True)}
    for order in "CF":
        reply = post("program", inputs=inputs, outputs=outputs, store={"kept": "k"}, order=order)
        assert zipfile.ZipFile(io.BytesIO(reply.body)).testzip() is None
        members = np.load(io.BytesIO(reply.body))
        assert members.files == list(inputs)
        for name, values in inputs.items():
            assert_same(members[name], values)
    assert len(put_all(client, reply.body).success()["tensors"]) == 3
    job = post("svd", NPZ | {"Prefer": "respond-async"}, a=X).json
    reply = client.request("GET", f"/v1/jobs/{job['id']}/result?wait_s=30")
    np.testing.assert_allclose(np.load(io.BytesIO(reply.body))["s"], np.linalg.svd(X)[1])
    assert client.request("DELETE", f"/v1/jobs/{job['id']}").status == 204
    client.request("PUT", "/v1/tensors/s", saved(sp.save_npz, sp.csr_array(X))).success()
    for reply, says in [
        (post("program", inputs={"x": 1}, outputs={"../x": "$x"}), "'../x'"),
        (post("program", inputs={"s": ref("s")}, outputs={"a": "$s", "b": "$s"}), "by itself"),
        (post("abs", x=encode(np.ones(1), "bfloat16")), "bfloat16"),
        (post("abs", x=1, store="never"), "stores all"),
    ]:
        assert_problem(reply, 406, "not_acceptable", says=says)
