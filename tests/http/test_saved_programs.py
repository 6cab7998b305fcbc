"""The routes under /v1/programs, and the joining of calls."""

import io
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from tests.http.checks import (
    assert_nothing_left,
    assert_problem,
    device_stats,
    eventually,
    multipart,
    npy,
    read_reply,
    ref,
    send_head,
    step,
)
from tests.service import FRAME, ROOT, Caller, Server, decode, to_frame, to_json

SCALE = {
    "arguments": ["x"],
    "steps": [step("multiply", "y", a="$x", b=2)],
    "outputs": {"y": "$y"},
}
BEST = {
    "arguments": ["x", "k"],
    "steps": [step("topk", "best", x="$x", k="$k")],
    "outputs": {"y": "$best.values"},
}


def save(caller, target, definition):
    return caller.request("PUT", f"/v1/programs/{target}", to_json(definition))


def call(caller, name, **fields):
    return decode(caller.call(f"programs/{name}", **fields)["y"])


@pytest.fixture
def caller(cpu_server):
    own = Caller(cpu_server.port, "saved")
    yield own
    for each in own.get("/v1/programs")["programs"]:
        assert own.request("DELETE", f"/v1/programs/{each['name']}").status == 204
    own.request("DELETE", "/v1/tensors?all=true")
    assert_nothing_left(cpu_server)


def test_the_routes(caller, cpu_server):
    assert [save(caller, "f", each).status for each in (BEST, SCALE)] == [201, 200]
    assert caller.get("/v1/programs/f") == SCALE
    entry = {"name": "f", "arguments": ["x"], "outputs": ["y"]}
    assert caller.get("/v1/programs") == {"programs": [entry]}
    assert caller.get("/v1/tensors") == {"tensors": []}
    caller.request("DELETE", "/v1/tensors?all=true")
    reply = caller.call("programs/f", x=[1, 2])
    assert (reply["y"]["data"], reply["meta"]["batch_size"]) == ([2, 4], 1)
    assert_problem(cpu_server.post("programs/f", x=1), 404, "not_found", None, "no program 'f'")
    assert caller.request("DELETE", "/v1/programs/f").status == 204
    for method in "GET", "DELETE", "POST":
        assert_problem(caller.request(method, "/v1/programs/f"), 404, "not_found")
    assert_problem(save(caller, ".f", SCALE), 400, "invalid_argument", None, "program's name")


def test_a_long_listing(caller):
    names = sorted(f"p{i}" for i in range(150))
    for name in names:
        save(caller, name, SCALE)
    assert [each["name"] for each in caller.get("/v1/programs")["programs"]] == names


def test_they_are_private_to_a_key(tmp_path):
    (tmp_path / "keys").write_text("one:first-secret\ntwo:second-secret\n")
    with Server("--backend", "cpu", "--api-keys", str(tmp_path / "keys")) as server:
        one, two = (Caller(server.port, key=f"{which}-secret") for which in ["first", "second"])
        save(one, "f", SCALE).success()
        assert call(one, "f", x=1) == 2
        assert two.get("/v1/programs") == {"programs": []}
        assert two.post("programs/f", x=1).status == 404


@pytest.mark.parametrize(
    ("change", "pointer", "says"),
    [
        ({"arguments": ["x", "device"]}, "/arguments/1", "every call takes"),
        ({"arguments": ["x", "x"]}, "/arguments/1", "already"),
        ({"inputs": {"x": 1}}, "/arguments/0", "already"),
        ({"arguments": []}, "/steps/0/a", "neither"),
        ({"steps": [step("multiply", "y", a="$x")]}, "/steps/0/b", "needs the input"),
        ({"steps": [step("topk", "y", x="$x", k=-1)]}, "/steps/0/k", "-1"),
        ({"steps": [step("topk", "y", x="$x", k="$n")]}, "/steps/0/k", "neither"),
        ({"steps": [step("slice", "y", x="$x", slice="0,a:b")]}, "/steps/0/slice", "ranges"),
        ({"outputs": {"y": "$z"}}, "/outputs/y", "neither"),
        ({"store": {"z": "z"}}, "/store/z", "output"),
        ({"batch": "yes"}, "/batch", "true or false"),
        ({"precision": "low"}, "/precision", "tf32"),
        ({"argument": []}, "/argument", "arguments"),
    ],
)
def test_what_does_not_depend_on_shapes_is_checked_at_once(caller, change, pointer, says):
    assert_problem(save(caller, "f", SCALE | change), 400, "invalid_argument", pointer, says)


def test_a_call_is_checked(caller):
    save(caller, "f", BEST)
    for fields, pointer, says in [
        ({"x": [1]}, "/k", "needs the argument 'k'"),
        ({"x": [1], "k": 1, "kk": 1}, "/kk", "k"),
        ({"x": [1], "k": [1, 2]}, "/steps/0/k", "not one number"),
        ({"x": [1], "k": 0.5}, "/steps/0/k", "0.5"),
        ({"x": "a", "k": 1}, "/x", "tensor"),
    ]:
        assert_problem(caller.post("programs/f", **fields), 400, "invalid_argument", pointer, says)


def test_arguments_may_be_parameters(caller):
    save(caller, "f", BEST)
    for k in 2, 2.0, [2], np.array(2, np.int8):
        assert call(caller, "f", x=[1, 3, 2], k=k).tolist() == [3, 2]
    drawing = step("random", "r", shape=["$n", 2], seed="$seed")
    steps = [{"op": "repeat", "count": "$n", "steps": [drawing], "collect": ["r"], "as": "loop"}]
    save(caller, "g", {"arguments": ["n", "seed"], "steps": steps, "outputs": {"y": "$loop.r"}})
    draws = [call(caller, "g", n=3, seed=2**60 + i) for i in (0, 0, 1)]
    assert draws[0].shape == (3, 3, 2)
    assert np.array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])


def test_references_and_random_numbers_are_new_at_each_call(caller):
    steps = [
        step("random", "r", shape=[1], distribution="uniform"),
        step("add", "y", a="$r", b="$t"),
    ]
    save(caller, "f", {"inputs": {"t": ref("t")}, "steps": steps, "outputs": {"y": "$y"}}).success()
    assert_problem(caller.request("POST", "/v1/programs/f"), 404, "tensor_not_found", "/inputs/t")
    for value in 10, 20:
        caller.put("t", value)
        first, second = (call(caller, "f").item() for _ in range(2))
        assert first != second
        assert int(first) == int(second) == value


def test_a_call_adds_to_the_definitions_fields_and_overrides_them(caller):
    more = {"outputs": {"y": "$y", "x": "$x"}, "store": {"y": "kept"}, "promotion": "standard"}
    save(caller, "f", SCALE | more)
    assert caller.call("programs/f", x=[1])["y"] == {"ref": "kept", "dtype": "int64", "shape": [1]}
    caller.call("programs/f", x=[2], store={"x": "given"}, promotion="floating")
    assert (caller.fetch("kept").dtype, caller.fetch("given")) == (np.float64, 2)
    assert call(caller, "f", x=[3], store={"y": None}) == 6


def test_every_form_of_body(caller, rng):
    w, x = np.asfortranarray(rng.standard_normal((50, 40))), rng.standard_normal(40)
    parts = {
        "arguments": ["x"],
        "steps": [step("gemm", "y", a="$w", b="$x")],
        "outputs": {"y": "$y"},
    }
    texts = {name: to_json(part) for name, part in parts.items()}
    scipy.io.mmwrite(market := io.BytesIO(), scipy.sparse.coo_array(w))
    for body in [
        (to_json(parts | {"inputs": {"w": w}}), {}),
        (to_json(parts | {"inputs": {"w": w.tolist()}}), {}),
        (to_frame(parts | {"inputs": {"w": w}}), {"Content-Type": FRAME}),
        multipart(texts | {"w": npy(w)}),
        multipart(texts | {"w": market.getvalue()}),
    ]:
        assert caller.request("PUT", "/v1/programs/f", *body).status < 300
        save(caller, "g", caller.get("/v1/programs/f")).success()
        for arguments in [
            (to_frame({"x": x}), {"Content-Type": FRAME}),
            multipart({"x": npy(x), "device": b"0"}),
        ]:
            headers = arguments[1] | {"Accept": "application/x-npy"}
            reply = caller.request("POST", "/v1/programs/g", arguments[0], headers)
            assert reply.status == 200, reply.body
            np.testing.assert_allclose(np.load(io.BytesIO(reply.body)), w @ x)


def test_odd_text_and_large_integers_survive(caller):
    name, big = 'é "\n\\', {"dtype": "uint64", "data": [2**64 - 1]}
    definition = {"inputs": {name: big}, "outputs": {name: f"${name}"}}
    assert save(caller, "f", definition).json["outputs"] == [name]
    assert caller.get("/v1/programs/f") == definition
    assert caller.call("programs/f")[name]["data"] == [2**64 - 1]


def test_it_expires_unless_it_is_called(caller):
    for name in "used", "listed":
        save(caller, f"{name}?ttl_s=1", SCALE)
    for _ in range(13):
        time.sleep(0.1)
        call(caller, "used", x=1)
        names = [each["name"] for each in caller.get("/v1/programs")["programs"]]
    assert names == ["used"]


def test_persistence(tmp_path):
    flags = "--backend", "cpu", "--data-dir", str(tmp_path)
    with Server(*flags) as server:
        for target in "kept?persist=true", "damaged?persist=true", "gone?persist=true", "plain":
            save(server, target, BEST)
        save(server, "kept", SCALE)
        server.request("DELETE", "/v1/programs/gone")
        server.request("DELETE", "/v1/tensors?all=true")
    damaged = tmp_path / "default" / "default@programs" / "damaged.tensor"
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    with Server(*flags) as server:
        assert [each["name"] for each in server.get("/v1/programs")["programs"]] == ["kept"]
        assert call(server, "kept", x=4) == 8
        assert "is damaged" in server.log


def test_the_fixture_opens(tmp_path):
    shutil.copytree(ROOT / "tests" / "fixtures" / "programs", tmp_path / "data")
    with Server("--backend", "cpu", "--data-dir", str(tmp_path / "data")) as server:
        assert call(server, "total", scale=2) == 2 * np.arange(6).sum()


@pytest.fixture
def lone(backend):
    flags = "--backend", backend, "--devices", "0", "--contexts", "1"
    with Server(*flags, program="linalgd_faulty") as server:
        server.call("negative", x=[1], store="warm")
        yield server


def together(server, name, calls):
    """The replies to calls that all wait while the one context is busy."""
    body = to_json({"x": [1], "store": "stalled"})
    with (
        send_head(server, "/v1/negative", len(body), "Test-Fault: stall 700\r\n") as sock,
        ThreadPoolExecutor(len(calls)) as threads,
    ):
        sock.sendall(body)
        eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
        replies = list(threads.map(lambda each: server.post(f"programs/{name}", **each), calls))
        read_reply(sock).success()
    return replies


def sizes(replies):
    return [reply.json["meta"]["batch_size"] for reply in replies]


def test_waiting_calls_that_agree_are_joined(lone, rng):
    save(lone, "f", BEST | {"batch": True})
    save(lone, "apart", BEST)
    calls = [{"x": rng.standard_normal((rows, 9)), "k": 2} for rows in (1, 3, 1, 2)]
    calls += [{"x": rng.standard_normal((1, 9)).tolist(), "k": 3} for _ in range(2)]
    calls += [calls[0] | {"x": rng.standard_normal((1, 8))}, calls[0] | {"k": 4}]
    calls += [calls[0] | {"x": np.ones((1, 9), np.float32)}, calls[0] | {"x": np.arange(9.0)}]
    replies = together(lone, "f", calls)
    assert sizes(replies) == [4] * 4 + [2] * 2 + [1] * 4
    for reply, each in zip(replies, calls, strict=True):
        assert np.array_equal(
            decode(reply.json["y"]), -np.sort(np.negative(each["x"]))[..., : each["k"]]
        )
    assert sizes(together(lone, "apart", calls[:2])) == [1, 1]
    lone.request("DELETE", "/v1/tensors?all=true")
    assert device_stats(lone)["used_bytes"] == 0


@pytest.mark.parametrize("fills_device", [True, False])
def test_calls_follow_a_run_only_if_it_takes_the_devices_bandwidth(backend, fills_device):
    rows = (300_000 if backend == "cuda" else 30_000) if fills_device else 100
    product = step("gemm", "s", a="$a", b=ref("v"), transpose_b=True)
    steps = [step("abs", "a", x="$x"), product, step("max", "y", x="$s", axis=1)]
    x = np.ones((1, 400), np.float32)
    with Server("--backend", backend, "--devices", "0", program="linalgd_faulty") as server:
        server.call("full", shape=[rows, 400], value=2, dtype="float32", store="v")
        save(
            server, "f", {"arguments": ["x"], "batch": True, "steps": steps, "outputs": {"y": "$y"}}
        )
        call(server, "f", x=x)  # loading kernels would wait for the stall
        eventually(lambda: server.get("/v1/stats")["fused_kernels"]["pending"] == 0)
        body, stall = to_json({"x": x}), "Test-Fault: stall 700\r\n"
        with send_head(server, "/v1/programs/f", len(body), stall) as sock:
            sock.sendall(body)
            eventually(lambda: device_stats(server, "contexts")["busy"] == 1)
            time.sleep(0.05)
            assert call(server, "f", x=x, priority="high", timeout_ms=300) == 800
            with ThreadPoolExecutor(3) as threads:
                replies = list(threads.map(lambda i: server.post("programs/f", x=i * x), range(3)))
            read_reply(sock).success()
    assert [decode(reply.json["y"]).item() for reply in replies] == [0, 800, 1600]
    assert sizes(replies) == [3 if fills_device else 1] * 3


def test_parameters_that_round_alike_are_not_joined(lone):
    steps = [
        step("full", "n", shape=[], value="$n", dtype="int64"),
        step("maximum", "y", a="$x", b="$n"),
    ]
    save(lone, "f", SCALE | {"arguments": ["x", "n"], "steps": steps, "batch": True})
    replies = together(lone, "f", [{"x": [0], "n": 2**60 + i} for i in (1, 2)])
    assert [reply.json["y"]["data"] for reply in replies] == [[2**60 + 1], [2**60 + 2]]


def test_an_error_or_a_warning_stays_with_its_call(lone):
    steps = [
        step("take", "y", x=np.array([1, 2, 2**60 + 1]), indices="$x"),
        step("sqrt", "y", x="$y"),
    ]
    save(lone, "f", SCALE | {"batch": True, "steps": steps})
    good, bad, other = together(lone, "f", [{"x": [0]}, {"x": [0, 7]}, {"x": [0, 0]}])
    assert_problem(bad, 422, "index_out_of_range", "/steps/0/indices", "indices[1] is 7")
    assert [decode(each.json["y"]).tolist() for each in (good, other)] == [[1], [1, 1]]
    replies = together(lone, "f", [{"x": [0]}, {"x": [2]}, {"x": [1], "timeout_ms": 100}])
    assert [len(each.json["meta"]["warnings"]) for each in replies[:2]] == [0, 1]
    assert replies[2].status == 504


def test_a_joined_loop_takes_turns_and_ends_when_all_have_left(lone):
    adding = {
        "op": "repeat",
        "count": "$n",
        "carry": ["x"],
        "steps": [step("add", "x", a="$x", b=1)],
    }
    parts = {"arguments": ["x", "n"], "steps": [adding | {"as": "l"}], "outputs": {"y": "$l.x"}}
    save(lone, "f", parts | {"batch": True})
    replies = together(lone, "f", [{"x": [i], "n": n} for n in (20_000, 20_001) for i in (0, 5)])
    assert sizes(replies) == [2] * 4
    assert [each.json["y"]["data"] for each in replies] == [[20_000], [20_005], [20_001], [20_006]]
    body = to_json({"x": [1], "n": 2**31 - 1})
    sockets = [send_head(lone, "/v1/programs/f", len(body)) for _ in range(4)]
    for sock in sockets:
        sock.sendall(body)
    assert lone.result("add", a=1, b=2) == 3
    for sock in sockets:
        sock.close()
    eventually(lambda: device_stats(lone, "contexts")["busy"] == 0)


def test_a_definition_can_say_which_shapes_it_takes(client):
    def save(shapes):
        definition = {"arguments": ["x", "y"], "shapes": shapes, "outputs": {"result": "$x"}}
        return client.request("PUT", "/v1/programs/f", to_json(definition))

    assert_problem(save({"z": []}), 400, "invalid_argument", "/shapes/z", "argument")
    assert_problem(save({"x": [-2]}), 400, "invalid_argument", "/shapes/x/0", "-1")
    assert_problem(save({"x": [1] * 9}), 400, "invalid_argument", "/shapes/x", "up to 8")
    save({"x": [-1, 2]}).success()
    client.put("wide", [[1, 2, 3]])
    assert client.result("programs/f", x=np.ones((5, 2)), y=1).shape == (5, 2)
    for x in ([1, 2], [[1]], ref("wide")):
        assert_problem(client.post("programs/f", x=x, y=1), 400, "shape_mismatch", "/x", "[-1, 2]")
    client.request("DELETE", "/v1/programs/f")
