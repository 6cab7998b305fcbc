"""docker/haproxy in front of three real replicas."""

import contextlib
import os
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import linalgd
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.http.checks import assert_problem, eventually, read_reply, ref, send_head
from tests.service import FRAME, Caller, Server, from_frame, process_memory, to_frame, to_json
from tests.tools import DOCKER, answers, free_ports, running

NAMES = ["one", "two", "three"]
SPACES = [f"team-{number}" for number in range(30)]
MIB = 1 << 20
# The ids of SPACES' homes among three replicas and among two, from HAProxy 2.6's own hashing.
AMONG_THREE, AMONG_TWO = "111213131313123113312213122312", "111212121212122112212211122212"


class Balancer(Caller):
    def __init__(self, folder, stack, listed, **env):
        port, self.probe_port = free_ports(2)
        super().__init__(port)
        (folder / f"{port}.cfg").write_text(listed)
        files = "-f", DOCKER / "haproxy/haproxy.cfg", "-f", folder / f"{port}.cfg"
        env["BALANCER_LISTEN"] = f"127.0.0.1:{port}"
        env["BALANCER_PROBE_LISTEN"] = f"127.0.0.1:{self.probe_port}"
        self.balancer = stack.enter_context(running("haproxy", *files, env=os.environ | env))
        eventually(lambda: answers(self.probe_port, "/healthz"))

    def space(self, name):
        return Caller(self.port, name)

    def home(self, space):
        reply = Caller(self.probe_port).request("GET", f"/home?namespace={space}")
        return reply.body.decode().strip()

    def await_up(self, *names):
        def up():
            text = Caller(self.probe_port).request("GET", "/metrics").body.decode()
            return {
                sample.labels["server"]
                for family in text_string_to_metric_families(text)
                for sample in family.samples
                if (sample.name, sample.labels.get("state"), sample.value)
                == ("haproxy_server_status", "UP", 1)
            }

        eventually(lambda: up() == set(names))


class Cluster(Balancer):
    def __init__(self, folder, stack):
        self.folder, self.stack, self.replicas = folder, stack, {}
        shipped = ["8081", "8082", "8083", "9091", "9092", "9093"]
        self.ports = dict(zip(shipped, free_ports(6), strict=True))
        listed = (DOCKER / "haproxy/replicas.cfg").read_text()
        self.listed = re.sub(r"\b\d{4}\b", lambda found: str(self.ports[found[0]]), listed)
        for name in NAMES:
            self.start(name)
        super().__init__(folder, stack, self.listed)

    def another_balancer(self, listed, **env):
        return Balancer(self.folder, self.stack, listed, **env)

    def start(self, name, *flags):
        number = NAMES.index(name) + 1
        self.replicas[name] = self.stack.enter_context(
            Server(
                *("--backend", "cpu", "--drain-delay", "3", "--data-dir", str(self.folder / name)),
                *("--listen", f"127.0.0.1:{self.ports[f'808{number}']}"),
                *("--probe-listen", f"127.0.0.1:{self.ports[f'909{number}']}"),
                *("--max-body", "512M", "--log", "none", *flags),
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
        )

    def kill(self, name):
        self.replicas[name].process.kill()
        self.replicas[name].process.wait()

    def homes(self):
        """Stores a lasting and a passing tensor in each namespace, and tells where they went."""
        for number, space in enumerate(SPACES):
            self.space(space).put("lasting?persist=true", number)
            self.space(space).put("passing", -number)
        return {
            space: name
            for name, replica in self.replicas.items()
            for space in SPACES
            if Caller(replica.port, space).locations()
        }


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        yield cluster
        for name in NAMES:
            cluster.kill(name)


def instance(reply):
    return reply.headers["Linalgd-Instance"]


def assert_away(reply, says="is away"):
    """The refusal comes from a replica, which tells a client that nothing was changed."""
    assert_problem(reply, 503, "not_ready", None, says)
    assert reply.headers["Retry-After"] == "1"
    assert instance(reply)


def test_a_namespace_finds_its_tensors_and_other_requests_are_spread(cluster):
    wanted = {space: NAMES[int(id_) - 1] for space, id_ in zip(SPACES, AMONG_THREE, strict=True)}
    assert cluster.homes() == {space: cluster.home(space) for space in SPACES} == wanted
    with contextlib.closing(HTTPConnection("127.0.0.1", cluster.port)) as kept_alive:
        for number, space in list(enumerate(SPACES)) * 5:
            path = "/v1/tensors/passing?encoding=list"
            kept_alive.request("GET", path, headers={"Linalgd-Namespace": space})
            assert f'"data": {-number}'.encode() in kept_alive.getresponse().read()
    shares = Counter(instance(cluster.post("abs", x=1)) for _ in range(90))
    assert len(shares) == 3
    assert min(shares.values()) >= 20


def test_the_parts_of_a_large_tensor_meet_on_one_replica(cluster):
    def total(field):
        routes = [replica.get("/v1/stats")["routes"] for replica in cluster.replicas.values()]
        return [sum(each.get(name, {}).get(field, 0) for each in routes) for name in names]

    x, names = np.arange(2.0 * MIB), ["put_blob", "get_blob"]
    for namespace in [None, None, "team-1"]:
        with linalgd.Client(cluster.url, namespace=namespace) as c:
            assert np.array_equal(c.negative(x), -x)
            assert np.array_equal(c.put("x", x).numpy(), x)
            assert np.array_equal(c.arange(len(x)), x)
    # Without a namespace, arange may run away from the home, and is then answered in one piece.
    assert total("count") in ([24, 28], [24, 32], [24, 36])
    assert total("errors") == [0, 0]


def test_a_drained_and_restarted_replica_fails_no_stateless_request_and_loses_no_write(cluster):
    done = threading.Event()

    def load(side):
        """The larger sides do not fit the balancer's buffer, so cannot be retried."""
        a, seen, until = np.full((side, side), 2.0), set(), time.monotonic() + 60
        body = to_frame({"a": a, "b": a})
        with contextlib.closing(
            HTTPConnection("127.0.0.1", cluster.port, timeout=30)
        ) as kept_alive:
            while not done.is_set() and time.monotonic() < until:
                kept_alive.request("POST", "/v1/gemm", body, {"Content-Type": FRAME})
                reply = kept_alive.getresponse()
                content = reply.read()
                assert reply.status == 200, content
                assert np.all(from_frame(content)["result"] == 4 * side)
                seen.add(instance(reply))
        return seen

    def count():
        """Returns how many writes were refused."""
        caller = cluster.space(next(space for space in SPACES if cluster.home(space) == "two"))
        caller.put("count?persist=true", written := 0)
        refused = 0
        while not done.wait(0.02):
            reply = caller.post("add", a=ref("count"), b=1, store="count")
            assert reply.status in (200, 503), reply.body
            written, refused = written + (reply.status == 200), refused + (reply.status == 503)
        assert caller.fetch("count") == written > 0
        return refused

    with ThreadPoolExecutor(9) as threads:
        counter = threads.submit(count)
        clients = [threads.submit(load, side) for side in [2, 30, 200, 300] * 2]
        try:
            time.sleep(1)
            cluster.replicas["two"].process.terminate()
            assert cluster.replicas["two"].process.wait(30) == 0
            cluster.start("two")
            cluster.await_up(*NAMES)
            time.sleep(1)
        finally:
            done.set()
        assert len(set().union(*(client.result() for client in clients))) == 4
        assert counter.result() > 0


def test_while_its_home_is_away_a_namespace_is_refused_what_is_stored(cluster):
    homes = cluster.homes()
    cluster.kill("two")
    # This one starts without the home, and from a file that has nothing but its servers.
    second = cluster.another_balancer(re.sub(r".*use-server.*", "", cluster.listed))
    forged = {"Linalgd-Home": "one", "Linalgd-Replica": "two"}
    for balancer in [cluster, second]:
        for number, space in enumerate(SPACES):
            caller = balancer.space(space)
            if homes[space] != "two":
                assert caller.fetch("passing") == -number
                continue
            assert_away(caller.send("PUT", "lasting?persist=true", 99))
            assert_away(caller.send("DELETE", "lasting"))
            assert_away(caller.request("GET", "/v1/tensors/lasting", None, forged))
            assert_away(caller.post("abs", x=ref("lasting")))
            assert_away(caller.post("abs?store=lasting", x=99))
            assert caller.result("abs", x=-1) == 1
        away = balancer.space(next(space for space in SPACES if homes[space] == "two"))
        assert_away(away.send("PUT", "lasting", np.zeros(MIB)))
    cluster.start("two")
    for balancer in [cluster, second]:
        balancer.await_up(*NAMES)
        for number, space in enumerate(SPACES):
            assert balancer.space(space).fetch("lasting") == number
            assert ("passing" in balancer.space(space).locations()) == (homes[space] != "two")


def test_without_a_proper_header_only_the_home_of_default_stores(cluster):
    home = cluster.home("default")
    for number in range(6):
        cluster.put("x", number)
        cluster.call("negative?store=y", x=number)
        cluster.call("abs", x=number, store="z")
        assert cluster.result("add", a=ref("x"), b=ref("y")) == 0
        assert (
            cluster.request(
                "GET", "/v1/tensors/z", None, {"Linalgd-Namespace": " default\t "}
            ).status
            == 200
        )

    # The balancer cannot see that this body stores, so only the turn of the home succeeds.
    replies = [cluster.post("abs", x=np.zeros(MIB // 8), store="large") for _ in range(6)]
    assert {reply.status for reply in replies} == {200, 503}
    for reply in replies:
        if reply.status == 503:
            assert_away(reply, "Linalgd-Namespace: default")

    for names in [[""], ["default, team-0"], ["default", "team-0"], ["", "team-0"]] * 3:
        headers = "".join(f"Linalgd-Namespace: {name}\r\n" for name in names)
        with send_head(cluster, "/v1/abs?store=odd", 8, headers) as sock:
            sock.sendall(b'{"x": 1}')
            assert read_reply(sock).status == 400
    for name, replica in cluster.replicas.items():
        assert set(replica.locations()) == ({"x", "y", "z", "large"} if name == home else set())

    cluster.kill(home)
    for _ in range(4):
        assert_away(cluster.send("PUT", "x", 1))
        assert_away(cluster.post("abs", x=ref("x")))


def test_a_replica_past_the_last_home_takes_only_stateless_requests(cluster):
    balancer = cluster.another_balancer(cluster.listed, BALANCER_LAST_HOME="2")
    instances = [instance(replica.post("abs", x=1)) for replica in cluster.replicas.values()]
    for space, id_ in zip(SPACES, AMONG_TWO, strict=True):
        assert instance(balancer.space(space).send("PUT", "x", 1)) == instances[int(id_) - 1]
    assert {instance(balancer.post("abs", x=1)) for _ in range(12)} == set(instances)


def test_only_pods_that_the_autoscaler_keeps_are_homes(tmp_path):
    scaler = yaml.safe_load((DOCKER / "kubernetes/scaling.yaml").read_text())["spec"]
    listed = (DOCKER / "kubernetes/replicas.cfg").read_text()
    listed = listed.replace("parse-resolv-conf", f"nameserver none 127.0.0.1:{free_ports(1)[0]}")
    with contextlib.ExitStack() as stack:
        balancer = Balancer(tmp_path, stack, listed, REPLICAS_DOMAIN="replicas.test")
        pods = [int(balancer.home(space).removeprefix("linalgd-")) for space in SPACES]
    assert pods == [int(id_) - 1 for id_ in AMONG_TWO]
    assert max(pods) < scaler["minReplicas"]


def test_a_full_replica_passes_on_only_stateless_requests(cluster):
    home = cluster.home("default")
    cluster.kill(home)
    cluster.start(home, "--max-connections", "1")
    with send_head(cluster.replicas[home], "/v1/abs", 100):
        cluster.await_up(*NAMES)
        assert_problem(cluster.space("default").post("abs", x=1), 503, "overloaded")
        for _ in range(6):  # the escape hides this store from the balancer, which retries it
            assert cluster.request("POST", "/v1/abs", rb'{"x": 1, "st\u006fre": "x"}').status == 503
        for body in [to_json({"x": 1}), to_json({"x": 1}).ljust(99_999)] * 6:
            with send_head(cluster, "/v1/abs", len(body)) as sock:
                time.sleep(0.05)  # so that the balancer sees the head alone
                sock.sendall(body)
                assert read_reply(sock).status == 200


def test_large_bodies_stream_through(cluster):
    def held():
        return sum(r.get("/v1/stats")["host"]["used_bytes"] for r in cluster.replicas.values())

    x = np.arange(32 * MIB, dtype=np.float64)
    body = memoryview(to_frame({"x": x}))
    with send_head(cluster, "/v1/negative", len(body), f"Content-Type: {FRAME}\r\n") as sock:
        sock.sendall(body[: 128 * MIB])
        eventually(lambda: held() >= 127 * MIB)
        sock.sendall(body[128 * MIB :])
        assert np.array_equal(from_frame(read_reply(sock).body)["result"], -x)
    assert process_memory(cluster.balancer.pid, "VmHWM") < 64 * MIB


def test_refusals_come_through_and_the_balancers_own_are_problems_too(cluster):
    with send_head(cluster, "/v1/abs", 1024 * MIB, "Expect: 100-continue\r\n") as sock:
        assert_problem(read_reply(sock), 413, "too_large")
    for name in NAMES:
        cluster.kill(name)
    reply = cluster.request("POST", "/v1/abs", to_json({"x": 1}))
    assert_problem(reply, 503, "not_ready", None, "no replica")
    assert (reply.headers["Retry-After"], reply.headers["Cache-Control"]) == ("1", "no-store")
