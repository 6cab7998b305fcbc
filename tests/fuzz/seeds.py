"""Writes each fuzzing target's first inputs into a folder of its name, under the one given."""

import base64
import gzip
import io
import json
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from tests.service import FRAME, Array, Server, to_frame, to_json

MATRIX = np.arange(6.0).reshape(2, 3)
SPARSE = {"format": "csr", "shape": [2, 2], "indptr": [0, 1, 2], "indices": [1, 0]}
PROGRAM = {
    "inputs": {"x": MATRIX, "s": SPARSE | {"values": np.ones(2)}},
    "steps": [
        {"op": "gemm", "a": "$x", "b": "$x", "transpose_b": True, "as": "g"},
        {"op": "eigh", "a": "$g", "as": "e"},
    ],
    "outputs": {"result": "$e.eigenvalues", "s": "$s"},
    "store": {"s": "kept"},
}
BODY = [
    {"op": "take", "x": "$x", "indices": "$i", "as": "row"},
    {"op": "add", "a": "$sum", "b": "$row", "as": "sum"},
    {"op": "greater", "a": "$i", "b": 0, "as": "done"},
]
LOOP = {"op": "repeat", "count": 2, "index": "i", "steps": BODY, "until": "$done", "as": "loop"}
LOOPING = {
    "inputs": {"x": MATRIX},
    "steps": [LOOP | {"carry": {"sum": [[0, 0, 0], "$sum"]}, "collect": ["row"]}],
    "outputs": {"result": "$loop.sum", "rows": "$loop.row"},
}
SAVED = [
    (LOOPING | {"inputs": {}, "arguments": ["x"]}, {"x": MATRIX, "store": {"rows": "kept"}}),
    (
        {
            "arguments": ["x", "k"],
            "batch": True,
            "steps": [{"op": "topk", "x": "$x", "k": "$k", "as": "best"}],
            "outputs": {"result": "$best.values"},
        },
        {"x": [[1, 3, 2]], "k": 2},
    ),
    (PROGRAM, {}),
]
MARKET = [
    b"%%MatrixMarket matrix " + rest
    for rest in [
        b"array real general\n% a comment\n2 2\n1\n2.5e-3\n-inf\n4\n",
        b"array integer skew-symmetric\r\n3 3\r\n1\r\n2\r\n3\r\n",
        b"coordinate complex hermitian\n3 3 2\n1 1 1 0\n3 2 0.5 -1\n",
        b"coordinate pattern symmetric\n\n4 4 3\n2 1\n2 1\n4 4",
    ]
]

TABLES = [
    b'\n\n# note\nTitle,,\n,a,b\r\n0,1.5,NA\r\n1,"1,200.5",-inf\r\n,,\r\n',
    b"columns\nb,1-2\nsep=;\na;b\n[m];[s]\n1,5;2\n3;4e5;\n",
    b'empty\nnan\n"a" "b"\n"1" 1 ""\n"2"\t3 4\n',
    b"header\ntrue\n2019\t2020\n1\t2",
    b"decimal\ncomma\nx\n1,5\n1.200\n",
    b"\n\n0,1\n2,5\n",
    b"\n\n" + "x,y\n1.5,2\n".encode("utf-16"),
]


def examples() -> Iterator[tuple[str, Any]]:
    with Server("--backend", "cpu") as server:
        paths = server.get("/openapi.json")["paths"]
    for item in paths.values():
        if "x-example-result" in (post := item.get("post", {})):
            yield post["operationId"], post["requestBody"]["content"]["application/json"]["example"]


def with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    inputs = [name for name in "abxw" if isinstance(fields.get(name), list)]
    return fields | {name: np.array(fields[name], np.float32) for name in inputs}


def npy(values: Array) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def archives() -> Iterator[bytes]:
    for name in ["csr", "coo", "dia", "bsr"]:
        matrix = scipy.sparse.coo_array(MATRIX).asformat(name)
        scipy.sparse.save_npz(file := io.BytesIO(), matrix, compressed=False)
        yield file.getvalue()
    np.savez_compressed(file := io.BytesIO(), a=MATRIX, b=MATRIX.T)
    yield file.getvalue()
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("k/k.mtx")
        member.size = len(MARKET[2])
        archive.addfile(member, io.BytesIO(MARKET[2]))
    yield file.getvalue()[:2048]


def safetensors(*types: str) -> bytes:
    header = {
        f"w{i}": {"dtype": name, "shape": [1, 2], "data_offsets": [8 * i, 8 * i + 8]}
        for i, name in enumerate(types)
    }
    text = json.dumps(header | {"__metadata__": {"a": "b"}}).encode()
    return len(text).to_bytes(8, "little") + text + bytes(8 * len(types))


def form(**parts: bytes) -> bytes:
    head = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'
    return b"".join(head % k.encode() + v + b"\r\n" for k, v in parts.items()) + b"--b--\r\n"


def seeds() -> dict[str, list[bytes]]:
    programs: list[tuple[str, Any]] = [("program", PROGRAM), ("program", LOOPING)]
    calls = [(f"{op}\n".encode(), fields) for op, fields in [*examples(), *programs]]
    arrays = [MATRIX, MATRIX.T.astype(">c8"), np.array(True), np.zeros((0, 3), np.uint16)]
    solve = form(a=npy(np.eye(2)), b=MARKET[0], assume=b"lower")
    return {
        "base64": [base64.encodebytes(bytes(range(200))), base64.urlsafe_b64encode(b"\xff" * 100)],
        "json": [op + to_json(f) for op, fields in calls for f in (fields, with_arrays(fields))],
        "frame": [op + to_frame(with_arrays(fields)) for op, fields in calls],
        "npy": [npy(values) for values in arrays],
        "matrix_market": MARKET,
        "table": TABLES,
        "gzip": [gzip.compress(x, 0) * 2 for x in [b"1.5,2\n", b" ", MARKET[0], npy(MATRIX)]],
        "archive": list(archives()),
        "safetensors": [safetensors("F32"), safetensors("I32", "U32")],
        "lists": [
            b"1,\n[*2.5]",
            b'[true,"NaN"],\n{"data":[*[1,-0]],"dtype":"complex64"}',
            b"1 ,\n[[*1],[*2]]",
        ],
        "multipart": [b"solve\n" + solve, b"sum\n" + form(x=TABLES[0], axis=b"0,1")]
        + [op + form(**{k: to_json(v) for k, v in fields.items()}) for op, fields in calls],
        "saved": [to_json(call) + b"\n" + to_json(definition) for definition, call in SAVED],
        "slice": [b"0:10,::2", b"-1, 1:, ::-1", b":,3999999999:"],
        "conditions": [b"*\n", b'W/"a", "b,c"\n"d"', b'wait=5; x="a,\\"b"\n Respond-Async;y'],
        "headers": [
            b'/v1/solve\nmultipart/form-data; boundary="b"\ntext/*;q=0.5\ncheck\nfalse\n' + solve,
            f"/v1/conv\ntext/plain; charset=utf-8\n{FRAME}, */*;q=0\npadding\n[[1, 2]]\n".encode()
            + json.dumps({"x": [[[1, 2]]], "w": [[[3]]]}).encode(),
            b"/v1/gemm\n\napplication/x-npy\nalpha\n1.5\n" + to_json({"a": [1], "b": [2]}),
        ],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        (folder := Path(sys.argv[1]) / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / str(number)).write_bytes(content)
