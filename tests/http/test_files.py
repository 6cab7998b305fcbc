""".npy, Matrix Market and multipart, in and out."""

import bz2
import io
import json
import pickle
import shutil
import subprocess
import time

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse

from tests.http.checks import (
    assert_problem,
    assert_same,
    multipart,
    read_reply,
    ref,
    saved,
    send_head,
    to_scipy,
)
from tests.service import decode, encode, to_json

NPY, MTX = "application/x-npy", "text/x-matrix-market"
SYMMETRIC = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2\n2 1 5\n2 2 3\n"
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def npy(values, version=None):
    return saved(np.lib.format.write_array, np.asanyarray(values), version)


def npy_with(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def upload(caller, file, media_type=None):
    body = file.encode() if isinstance(file, str) else file
    return caller.request("PUT", "/v1/tensors/f", body, {"Content-Type": media_type or "x/y"})


def through(caller, file, media_type=None):
    """The dense array that a file is stored as."""
    upload(caller, file, media_type).success()
    reply = caller.send("GET", "f").json
    return to_scipy(reply).toarray() if "format" in reply else decode(reply)


def download(caller, media_type, target="f"):
    reply = caller.request("GET", f"/v1/tensors/{target}", None, {"Accept": media_type})
    assert (reply.status, reply.headers["Content-Type"]) == (200, media_type)
    return io.BytesIO(reply.body)


@pytest.mark.parametrize("code", TYPES)
def test_npy_both_ways(caller, rng, code):
    for shape in [(), (5,), (0, 3), (3, 40, 50)]:
        values = np.asarray(rng.random(shape) * 100).astype(code)
        values = np.asarray(values * (1 + 2j) if code[0] == "c" else values, code)
        swapped = values.astype(values.dtype.newbyteorder(">"))
        for file in npy(values), npy(swapped, (2, 0)), npy(swapped.copy("F"), (3, 0)):
            assert_same(through(caller, file, NPY), values)
        for target in "f", "f?order=F":
            file = download(caller, NPY, target)
            assert_same(np.load(file), values)
            assert (len(file.getvalue()) - values.nbytes) % 64 == 0


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
        '{"shape":(1,2),"fortran_order":False,"descr":"=f8"}',
        "{u'descr': u'<f8',\tu'fortran_order': True, u'shape': ( 1 , 2 , )}\r\n",
    ],
)
def test_headers_from_other_writers(caller, header):
    assert_same(through(caller, npy_with(header, np.arange(2.0).tobytes())), np.array([[0.0, 1]]))


@pytest.mark.parametrize(
    "text",
    [
        SYMMETRIC,
        SYMMETRIC.replace("\n", "\r\n"),
        SYMMETRIC.replace("\n", "\r"),
        "\ufeff" + SYMMETRIC,
        "\n" + SYMMETRIC.replace(" ", " \t "),
        SYMMETRIC.upper(),
        SYMMETRIC.lower().replace("real", "integer"),
        SYMMETRIC.replace("\n", "\n\n  % a comment" + "!" * 5000 + "\n \t\n"),
        SYMMETRIC.replace("\n", " % trailing\n"),
        SYMMETRIC.replace("1 2\n", "1 2.0D+00\n")
        .replace(" 5", " +.5d1")
        .replace("2 2 3\n1", "2 2 3\n01"),
        SYMMETRIC.replace("2 1 5", "1 2 500.0-002"),
        SYMMETRIC.rstrip(),
        SYMMETRIC + "\x1a",
        SYMMETRIC.replace("2 2 3\n1 1 2", "2 2 4\n1 1 1.5\n1 1 .5"),
        "%%MatrixMarket matrix array double symmetric\n2 2\n2\n5\n3",
        "%MatrixMarket matrix array real general\n2 2\n2\n5\n5\n3\n",
        SYMMETRIC.encode("utf-16"),
    ],
    ids=range(17),
)
def test_matrix_market_as_people_have_it(caller, text):
    assert_same(through(caller, text), np.array([[2.0, 5], [5, 3]]))


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("unit", [0, 1j])
def test_matrix_market_both_ways(caller, rng, symmetry, is_sparse, unit):
    a = (rng.standard_normal((40, 40)) + unit * rng.random((40, 40))) * (rng.random((40, 40)) < 0.3)
    a[7] = a[:, 7] = 0
    a = {"general": a[:, 3:], "symmetric": a + a.T, "skew-symmetric": a - a.T}.get(
        symmetry, a + a.conj().T
    )
    file = saved(scipy.io.mmwrite, scipy.sparse.coo_array(a) if is_sparse else a, symmetry=symmetry)
    assert_same(through(caller, file, MTX), a)
    assert ("format" in caller.send("GET", "f").json) == is_sparse
    back = scipy.io.mmread(download(caller, MTX))
    assert_same(back.toarray() if is_sparse else back, a)


def test_matrix_market_for_other_shapes_and_values(caller):
    for values in np.array([2**62 + 1, -3]), np.array([np.nan, -np.inf, 5e-324]), np.array(0.1):
        caller.put("f", values)
        assert_same(scipy.io.mmread(download(caller, MTX)), values.reshape(-1, 1))
    pattern = "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 2\n"
    assert_same(through(caller, pattern), np.array([[0.0, 1]]))
    assert through(caller, "%%MatrixMarket matrix array real general\n0 9\n").shape == (0, 9)


GOOD = npy(np.ones(4))
UNSUPPORTED, MALFORMED = (415, "unsupported_media_type"), (400, "malformed_body")
INVALID, MISMATCH = (400, "invalid_argument"), (400, "shape_mismatch")
BAD_FILES = [
    (bz2.compress(GOOD), UNSUPPORTED, "bzip2"),
    *[(pickle.dumps(np.ones(4), protocol), UNSUPPORTED, "pickle") for protocol in (0, 2, 4, 5)],
    (npy(np.array([{}], object)), INVALID, "pickle"),
    (npy(np.zeros(2, "i4,f4")), INVALID, "structured"),
    (npy(np.array(["a"])), INVALID, "strings"),
    (npy(np.zeros(1, "M8[s]")), INVALID, "dates"),
    (npy(np.zeros((1,) * 9)), INVALID, "8 axes"),
    *[(GOOD[:cut], MALFORMED, "cut short") for cut in (3, 7, 9, 60)],
    (GOOD[:-1], MISMATCH, "cut short"),
    (GOOD + GOOD, MISMATCH, "more than one array"),
    (GOOD.replace(b"Y\1", b"Y\4"), MALFORMED, "version 4"),
    (GOOD.replace(b"(4,)", b"(-4)"), MALFORMED, "-4"),
    (npy_with("{'descr': '<f8', 'shape': ()}"), MALFORMED, "fortran_order"),
    (
        npy_with(f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({9**30},)}}"),
        (413, "too_large"),
        "2^52",
    ),
    (SYMMETRIC[:-6], MISMATCH, "cut short: it has 2 of its 3"),
    (SYMMETRIC[:-3], MALFORMED, "cut short"),
    (SYMMETRIC[:48], MALFORMED, "cut short"),
    (SYMMETRIC.replace("2 2 3\n1", "2 2 999999999999\n1"), MISMATCH, "cut short"),
    (SYMMETRIC + "1 1 1\n", MISMATCH, "line 6"),
    (SYMMETRIC.replace("2 1 5", "0 1 5"), INVALID, "line 4"),
    (SYMMETRIC.replace("2 1 5", "3 1 5").replace("\n", "\r\n"), INVALID, "line 4"),
    (SYMMETRIC.replace("2 1 5", "2 1 5,5"), MALFORMED, '"5,5"'),
    (SYMMETRIC.replace("2 1 5", "2 1 5 6"), MALFORMED, '"6"'),
    (SYMMETRIC.replace("2 1 5", "2 1"), MALFORMED, "line 4"),
    (SYMMETRIC.replace("2 1 5", "2 1 1e999"), INVALID, "too large"),
    (SYMMETRIC.replace("1 1 2", "1 2 5"), MALFORMED, "both (1, 2) and (2, 1)"),
    (SYMMETRIC.replace("symmetric", "skew-symmetric"), INVALID, "diagonal"),
    (SYMMETRIC.replace("symmetric", "banded"), MALFORMED, '"banded"'),
    (SYMMETRIC.replace("2 2 3\n1", "2 3 3\n1"), MISMATCH, "not square"),
    (SYMMETRIC.replace("2 1 5", "2 1 3-1"), MALFORMED, '"3-1"'),
    ("%%MatrixMarket matrix array real general\n2 2\n1 2\n3 4\n", MALFORMED, "several values"),
    (
        SYMMETRIC.replace("2 2 3\n1", "40000000000 40 3\n1").replace("symmetric", "general"),
        (413, "too_large"),
        "rows",
    ),
    ("% no banner\n1 1 1\n", MALFORMED, "%%MatrixMarket"),
]


@pytest.mark.parametrize(("file", "kind", "says"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_told_what_it_is(caller, file, kind, says):
    caller.put("f", [1])
    assert_problem(upload(caller, file), *kind, says=says)
    assert_problem(caller.request("POST", "/v1/det", *multipart({"a": file})), *kind, "/a", says)
    assert caller.fetch("f") == [1]


def test_files_as_tiles_and_in_the_wrong_places(caller):
    caller.put("f", np.zeros((1, 4), "int8"))
    caller.request("PATCH", "/v1/tensors/f?append=true", GOOD).success()
    assert_same(caller.fetch("f"), np.int8([[0] * 4, [1] * 4]))
    for headers in {}, {"Content-Type": NPY}:
        assert_problem(
            caller.request("POST", "/v1/det", GOOD, headers), *UNSUPPORTED, says="curl -F"
        )
    assert_problem(upload(caller, "[1]", NPY), *MALFORMED, says="NUMPY")


def test_reading_a_file_heeds_the_deadline(caller):
    file = b"%%MatrixMarket matrix coordinate real general\n20000000 1 0\n"
    reply = caller.request("PUT", "/v1/tensors/f?timeout_ms=1", file)
    assert_problem(reply, 504, "deadline_exceeded")


def test_accept(caller):
    def post(op, accept, **fields):
        return caller.request("POST", f"/v1/{op}", to_json(fields), {"Accept": accept})

    reply = post("solve", NPY, a=scipy.linalg.hilbert(14), b=np.ones(14))
    assert np.load(io.BytesIO(reply.body)).shape == (14,)
    assert reply.headers["Linalgd-Warnings"] == "ill_conditioned"
    reply = post("lstsq", f"{MTX}, */*", a=[[2]], b=[1])
    assert reply.body == b"%%MatrixMarket matrix array real general\n1 1\n0.5\n"
    assert "Linalgd-Warnings" not in reply.headers
    assert np.load(io.BytesIO(post("svd", NPY, a=[[-2]], vectors=False).body)) == [2]
    for accept in "*/*", "application/*", f"{NPY};q=0.5, application/json":
        assert post("abs", accept, x=1).json["result"]["data"] == 1
    assert "u" in post("svd", f"{NPY}, application/json;q=0.1", a=[[1]]).json
    for reply, says in [
        (post("svd", NPY, a=[[1]]), "3 others"),
        (post("abs", NPY, x=1, store="never"), "0 others"),
        (post("abs", MTX, x=[[[1]]]), "[1, 1, 1]"),
        (post("abs", NPY, x=encode(np.ones(1), "bfloat16")), "bfloat16"),
        (caller.request("GET", "/v1/tensors", None, {"Accept": NPY}), "application/json"),
    ]:
        assert_problem(reply, 406, "not_acceptable", says=says)
    assert caller.locations() == {}
    upload(caller, SYMMETRIC)
    reply = caller.request("GET", "/v1/tensors/f", None, {"Accept": NPY})
    assert_problem(reply, 406, "not_acceptable", says="sparse")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(server, tmp_path):
    (tmp_path / "K.mtx").write_text(SYMMETRIC)
    np.save(tmp_path / "f.npy", [12.0, 11])

    def curl(*arguments):
        *options, path = arguments
        command = ["curl", "-s", "--noproxy", "*", *options, f"127.0.0.1:{server.port}/v1/{path}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    reply = json.loads(curl("-F", "a=@K.mtx", "-F", "b=@f.npy", "-F", "assume=general", "solve"))
    np.testing.assert_allclose(decode(reply["result"]), [1, 2])
    assert json.loads(curl("-T", "K.mtx", "tensors/k"))["format"] == "csr"
    file = curl("-F", 'a={"ref": "k"}', "-F", "b=@f.npy", "-H", f"Accept: {NPY}", "gmres")
    np.testing.assert_allclose(np.load(io.BytesIO(file)), [1, 2])
    assert server.send("DELETE", "k").status == 204


def test_parts_are_files_json_or_parameters(caller, rng):
    a, b = rng.standard_normal((2, 30, 30))
    parts = {"a": to_json(a), "transpose_a": "true", "b": to_json(b), "c": "1", "alpha": "2"}
    reply = caller.request("POST", "/v1/gemm?beta=3", *multipart(parts)).success()
    np.testing.assert_allclose(decode(reply["result"]), 2 * a.T @ b + 3)
    parts = {"a": npy(a), "store": '{"q": "q"}'}
    assert caller.request("POST", "/v1/qr", *multipart(parts)).success()["q"]["ref"] == "q"
    parts = {
        "K": SYMMETRIC,
        "inputs": to_json({"q": ref("q")}),
        "steps": '[{"op": "det", "a": "$K", "as": "d"}]',
        "outputs": '{"d": "$d"}',
        "encoding": "list",
    }
    reply = caller.request("POST", "/v1/program", *multipart(parts)).success()
    assert reply["d"]["data"] == pytest.approx(-19)
    assert caller.request("PUT", "/v1/tensors/f", *multipart({"file": GOOD})).status == 201


def test_a_form_reads_the_same_wherever_it_is_cut(caller):
    near_misses = np.frombuffer(b"\r\r\n\r\n--\r\n--b0undar\r\n--b0undarY\r", np.uint8)
    body, _ = multipart({"x": npy(near_misses), "slice": "::-1"})
    body = b"a preamble\r\n" + body.replace(b'name="x"', b'filename="; name=y"; NAME=x') + b"more"
    head = 'Content-Type: Multipart/Form-Data; boundary="b0undary"; charset=utf-8\r\n'
    for step in 1, 2, 3, 5, 7, 13, len(body):
        with send_head(caller, "/v1/slice", len(body), head) as sock:
            for at in range(0, len(body), step):
                sock.sendall(body[at : at + step])
                time.sleep(0.0005)
            assert_same(decode(read_reply(sock).success()["result"]), near_misses[::-1])


def test_bad_forms(caller):
    body, headers = multipart({"a": "[[1]]", "b": "[1]"})
    for sent, kind, pointer, says in [
        ((body[:-5], headers), MALFORMED, None, "cut short"),
        ((body, {"Content-Type": "multipart/form-data"}), MALFORMED, None, "boundary"),
        ((body.replace(b'"b"', b'"a"'), headers), MALFORMED, "/a", "two parts"),
        ((body.replace(b'; name="b"', b""), headers), MALFORMED, None, "part 2"),
        (multipart({"a": "K.mtx", "b": "[1]"}), MALFORMED, "/a", "-F a=@FILE"),
        (multipart({"a": "[[1]]", "B": GOOD}), INVALID, "/B", "did you mean 'b'"),
        (multipart({"a": "[[1]]", "b": "[1]", "assume": "spd"}), INVALID, "/assume", "general"),
        (multipart({"a": "[[1]]", "b": "[1]", "assume": GOOD}), INVALID, "/assume", "binary"),
        (multipart({"a": "[[1]]", "b": "[1]", "check": "true"}), INVALID, "/check", "both"),
    ]:
        assert_problem(caller.request("POST", "/v1/solve?check=1", *sent), *kind, pointer, says)
    assert_problem(caller.request("PUT", "/v1/tensors/f", body, headers), *INVALID, says="2 parts")


@pytest.mark.parametrize("field", ["integer", "unsigned-integer"])
def test_an_integer_is_read_exactly_or_refused(client, field):
    def put(field, number):
        file = f"%%MatrixMarket matrix array {field} general\n1 1\n{number}\n"
        return client.request("PUT", "/v1/tensors/x", file.encode())

    for kind, number in [(field, 2**53), (field, f"+00{2**63}"), ("real", 2**53 + 1)]:
        put(kind, number).success()
        assert client.fetch("x").item() == float(number)
    for number in [2**53 + 1, -(2**62) - 1, 2**64 - 1]:
        assert_problem(put(field, number), 400, "invalid_argument", None, f"integer {number}")


def test_finite_duplicates_never_sum_to_infinity(client):
    file = b"%%MatrixMarket matrix coordinate real general\n2 2 2\n2 1 1e308\n2 1 1e308\n"
    halves = {"format": "coo", "shape": [2, 2], "row": [1, 1], "col": [0, 0], "dtype": "float16"}
    for reply in [
        client.request("PUT", "/v1/tensors/x", file),
        client.send("PUT", "x", halves | {"values": [60000, 60000]}),
    ]:
        assert_problem(reply, 400, "invalid_argument", None, "duplicates at [1, 0]")
    client.put("x", halves | {"values": [60000, "Infinity"]})
    assert client.get("/v1/tensors/x?encoding=list")["values"]["data"] == ["Infinity"]
