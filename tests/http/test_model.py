"""Eight clients at random on small devices, each reply checked against NumPy.

Each has a namespace that its model knows exactly. They also share one, where what must hold is
that no write is torn or lost. Values are small integers, so products are exact.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.http.checks import assert_nothing_left, assert_only_stored_is_used, ref
from tests.service import FRAME, Caller, Server, decode, encode, from_frame, to_frame

CLIENTS, ROUNDS, N = 8, 300, 96


class Client:
    def __init__(self, port, seed, devices):
        self.last_device = devices - 1
        self.own, self.shared = Caller(port, f"client{seed}"), Caller(port, "shared")
        self.rng = np.random.default_rng(seed)
        self.model = {}
        self.increments = 0

    def integers(self, *shape):
        return self.rng.integers(-4, 5, shape).astype(float)

    def any_name(self):
        return f"t{self.rng.integers(6)}"

    def held(self):
        return sorted(self.model)[self.rng.integers(len(self.model))]

    def placement(self):
        return [{}, {}, {"device": 0}, {"device": self.last_device, "priority": "high"}][
            self.rng.integers(4)
        ]

    def put(self):
        name, x = self.any_name(), self.integers(N + self.rng.integers(9), N)
        query = self.rng.choice(
            ["", "", "?persist=true", "?ttl_s=999", f"?device={self.last_device}"]
        )
        reply = self.own.send("PUT", name + query, encode(x, order=self.rng.choice(["C", "F"])))
        assert reply.status == (200 if name in self.model else 201), reply.body
        self.model[name] = x

    def get(self):
        name, (top, step) = self.held(), self.rng.integers(1, 9, 2)
        assert np.array_equal(self.own.fetch(name), self.model[name])
        assert np.array_equal(
            self.own.fetch(f"{name}?slice={top}:,::-{step}"), self.model[name][top:, ::-step]
        )

    def write_tile(self):
        name, (top, left), tile = self.held(), self.rng.integers(N - 9, size=2), self.integers(9, 7)
        self.own.patch(f"{name}?at={top},{left}", tile)
        self.model[name] = self.model[name].copy()
        self.model[name][top : top + 9, left : left + 7] = tile

    def append(self):
        name, row = self.held(), self.integers(N)
        self.own.patch(f"{name}?append=true", row)
        self.model[name] = np.vstack([self.model[name], row])

    def copy(self):
        source, target = self.held(), self.any_name()
        self.own.put(target, ref(source))
        self.model[target] = self.model[source]

    def delete(self):
        name = self.any_name()
        assert self.own.send("DELETE", name).status == (204 if name in self.model else 404)
        self.model.pop(name, None)
        assert sorted(self.own.locations()) == sorted([*self.model, "system"])

    def multiply(self):
        a, b = self.held(), self.held()
        body = to_frame({"a": ref(a), "b": ref(b), "transpose_b": True} | self.placement())
        reply = self.own.request("POST", "/v1/gemm", body, {"Content-Type": FRAME})
        assert reply.status == 200, reply.body
        assert np.array_equal(from_frame(reply.body)["result"], self.model[a] @ self.model[b].T)

    def program(self):
        source, target, v = self.held(), self.any_name(), self.integers(N)
        shuffle = self.rng.permutation(np.eye(N))
        reply = self.own.call(
            "program",
            inputs={"x": ref(source), "v": v},
            steps=[
                {"op": "gemm", "a": "$x", "b": shuffle, "c": "$v", "as": "x"},
                {"op": "gemm", "a": "$x", "b": "$v", "as": "y"},
            ],
            outputs={"x": "$x", "y": "$y"},
            store={"x": target},
            **self.placement(),
        )
        self.model[target] = self.model[source] @ shuffle + v
        assert np.array_equal(decode(reply["y"]), self.model[target] @ v)

    def solve(self):
        if self.rng.integers(3) == 0:
            self.system[0, 1:] = self.integers(N - 1)
            self.own.patch("system?at=0,1", self.system[0, 1:])
        x = self.integers(N)
        result = self.own.result("solve", a=ref("system"), b=self.system @ x, **self.placement())
        np.testing.assert_allclose(result, x, rtol=0, atol=1e-12)

    def write_shared(self):
        self.shared.patch("level", np.full((N, N), self.rng.integers(1000)))
        level = np.full((N, N), self.rng.integers(1000), float)
        names = {"left": "left", "right": "right"}
        self.shared.call(
            "program",
            inputs={"x": level, "y": -level},
            outputs={"left": "$x", "right": "$y"},
            store=names,
        )

    def count_shared(self):
        self.shared.call(
            "gemm", a=[[1]], b=[[1]], c=ref("count"), store="count", **self.placement()
        )
        self.shared.patch("log?append=true", [1])
        self.increments += 1

    def read_shared(self):
        assert len(np.unique(self.shared.fetch("level"))) == 1
        assert (
            len(
                np.unique(self.shared.result("gemm", a=ref("level"), b=[1] * N, **self.placement()))
            )
            == 1
        )
        assert not self.shared.result("gemm", a=ref("left"), b=np.eye(N), c=ref("right")).any()

    def run(self):
        self.system = self.integers(N, N) + 1000 * np.eye(N)
        self.own.put("system", self.system)
        actions = [self.put, self.get, self.write_tile, self.append, self.copy, self.delete]
        actions += [self.multiply, self.program, self.solve]
        actions += [self.write_shared, self.count_shared, self.read_shared]
        for _ in range(ROUNDS):
            self.rng.choice(actions if self.model else [self.put])()
        for name, x in self.model.items():
            assert np.array_equal(self.own.fetch(name), x)
        return self.increments


@pytest.mark.parametrize("devices", ["0", "0,0"])
def test_every_reply_agrees_with_the_model(backend, devices, tmp_path):
    flags = ["--devices", devices, "--device-memory", "512K", "--data-dir", str(tmp_path)]
    with Server("--backend", backend, *flags, "--log", "none") as server:
        shared = Caller(server.port, "shared")
        for name in ["level", "left", "right"]:
            shared.put(name, np.zeros((N, N)))
        shared.put("count?persist=true", [[0]])
        shared.put("log", [])

        clients = [Client(server.port, seed, devices.count("0")) for seed in range(CLIENTS)]
        with ThreadPoolExecutor(CLIENTS) as pool:
            increments = sum(pool.map(Client.run, clients))
        assert shared.fetch("count") == shared.fetch("log").sum() == increments

        assert_only_stored_is_used(server)
        for device in server.get("/v1/stats")["devices"]:
            assert device["memory"]["evictions"] > 100
            assert device["memory"]["peak_bytes"] <= 512 << 10
        for caller in [shared, *(client.own for client in clients)]:
            caller.request("DELETE", "/v1/tensors?all=true")
        assert_nothing_left(server)
