"""A replica that is not a namespace's home uses nothing stored. tests/deploy has the balancer."""

import pytest

from tests.http.checks import assert_problem, ref
from tests.service import Caller, Server


@pytest.fixture(scope="module")
def replica():
    flags = "--backend", "cpu", "--allow-modules", "--replica-name", "one"
    with Server(*flags, env={"LINALGD_API_KEY": "k"}, program="linalgd_faulty") as server:
        yield server


def through_balancer(server, home, chosen=None):
    caller = Caller(server.port, "homed", key="k")
    caller.headers |= {"Linalgd-Home": home} | ({"Linalgd-Replica": chosen} if chosen else {})
    return caller


def test_every_use_of_stored_things_is_refused(replica):
    home, away = through_balancer(replica, "one"), through_balancer(replica, "two")
    home.put("x", [7])
    steps = [{"op": "abs", "x": ref("x"), "as": "y"}]
    for reply in [
        *(away.send(method, "x", [1]) for method in ["PUT", "PATCH", "POST", "GET", "DELETE"]),
        away.request("GET", "/v1/tensors"),
        away.request("DELETE", "/v1/tensors?all=true"),
        away.post("abs", x=ref("x")),
        away.post("abs", x=1, store="x"),
        away.post("abs?store=x", x=1),
        away.post("program", steps=steps, outputs={"y": "$y"}),
        *(away.request(method, "/v1/modules/m") for method in ["PUT", "GET", "DELETE"]),
        away.request("GET", "/v1/modules"),
        away.post("modules/m/kernel"),
    ]:
        assert_problem(reply, 503, "not_ready", None, "stored on replica 'two'")
    assert away.result("abs", x=-1) == 1
    assert home.fetch("x") == [7]


def test_a_replica_believes_its_own_name_before_the_balancers(replica, cpu_server):
    for server, home, chosen, status in [
        (replica, "two", "two", 503),
        (cpu_server, "two", "two", 200),
        (cpu_server, "two", "one", 503),
        (cpu_server, "two", None, 503),
        (cpu_server, "", "one", 503),
    ]:
        assert through_balancer(server, home, chosen).request("GET", "/v1/tensors").status == status
