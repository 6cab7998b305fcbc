"""liblinalgd, through the scenarios of tests/c/client.c."""

import contextlib
import subprocess

import pytest

from tests.c.harness import Relay
from tests.http.checks import assert_nothing_left
from tests.http.test_access import make_certificate
from tests.service import BUILD, Caller, Server, without_proxy
from tests.tools import free_ports, run, running

PROGRAM = BUILD / "c_client_tests"
SCENARIOS = "every_type layouts sparse replies mistakes saved_programs_and_jobs threads_and_forks"


def play(scenario, url, **variables):
    run(PROGRAM, scenario, env=without_proxy(LINALGD_URL=url, **variables))


@contextlib.contextmanager
def asking(url):
    """Gives a function that sends a request, and gives "ok" or the error."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(PROGRAM, "requests", env=without_proxy(LINALGD_URL=url), **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask
        process.stdin.close()
        assert process.wait() == 0


@pytest.fixture(scope="module")
def own_server():
    with Server("--backend", "cpu") as started:
        yield started


@pytest.mark.parametrize("scenario", SCENARIOS.split())
def test_scenario(own_server, scenario):
    play(scenario, f"{own_server.url}/")


def test_large_tensors_go_in_parts_and_leave_no_blob(cpu_server):
    play("large", cpu_server.url)
    assert cpu_server.log.count("/v1/blobs") > 20
    assert_nothing_left(cpu_server)


def test_with_no_room_for_blobs_large_tensors_go_whole():
    with Server("--backend", "cpu", "--host-memory", "64M") as server:
        play("large", server.url)


def test_threads_and_forks_with_a_key_over_tls(tmp_path):
    with Server("--backend", "cpu", *make_certificate(tmp_path), env={"LINALGD_API_KEY": "k"}) as s:
        url = s.url.replace("http", "https")
        play("threads_and_forks", url, LINALGD_API_KEY="k", LINALGD_CA_FILE=str(tmp_path / "cert"))
        with asking(url) as ask:
            assert "certificate" in ask("GET /healthz")


def test_an_absent_server():
    with asking(f"http://127.0.0.1:{free_ports(1)[0]}") as ask:
        assert ask("GET /healthz").startswith("connection_failed 0 0 ")


@pytest.mark.parametrize(
    "change",
    ['POST /v1/add {"a": {"ref": "x"}, "b": 1, "store": "x"}', "DELETE /v1/tensors/x"],
)
def test_a_change_whose_reply_is_lost_is_not_sent_again(own_server, change):
    Caller(own_server.port, "c").put("x", 1)
    with Relay(own_server) as relay, asking(relay.url) as ask:
        assert ask("GET /v1/tensors/x") == "ok"
        relay.spoil = lambda _: None
        assert ask(change).startswith("connection_failed")
        assert relay.received.count(change.split(" {")[0].encode()) == 1


def answer(status, headers, body):
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


def frame(text, raw=b""):
    headers = "Linalgd-Instance: 1\r\nContent-Type: application/x-linalgd\r\n"
    return answer(200, headers, len(text).to_bytes(8, "little") + text.encode() + raw)


def tensor(shape, offset):
    return f'{{"dtype": "float64", "shape": {shape}, "offset": {offset}}}'.ljust(120)


ANSWERS = [
    (answer(503, "Retry-After: 7\r\n", b"<h1>No server</h1>"), "http_error 503 7"),
    (answer(200, "", b"{}"), "bad_reply"),
    (answer(200, "Linalgd-Instance: 1\r\n", b"{"), "bad_reply"),
    (frame("{}").replace(b"\2\0\0\0\0\0\0\0", b"\xff" * 8), "bad_reply"),
    (frame(tensor([2], 0), bytes(16)), "ok"),
    (frame(tensor([3], 0), bytes(16)), "bad_reply"),
    (frame(tensor([1], -8), bytes(16)), "bad_reply"),
    (frame(tensor([1], 3), bytes(16)), "bad_reply"),
    (frame(tensor([1 << 61, 8], 0), bytes(16)), "bad_reply"),
    (frame(tensor([-1, -1], 0), bytes(16)), "bad_reply"),
    (b"", "timed_out"),
]


def test_replies_are_not_trusted(own_server):
    for given, says in ANSWERS:
        with Relay(own_server) as relay, asking(relay.url) as ask:
            relay.spoil = lambda data, given=given: given if data.startswith(b"HTTP") else b""
            assert ask("GET /healthz").startswith(says), given
