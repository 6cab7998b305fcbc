"""Headers that guard private data: Host on the way in, and Cache-Control on the way out."""

import socket

import pytest

from tests.http.checks import assert_problem, read_reply, run_command
from tests.service import Caller, Server
from tests.tools import free_ports

OWN = ["localhost", "LocalHost:80", "localhost.", "127.0.0.1 ", "10.1.2.3:", "[::1]", "[FE80::1]:9"]
OWN += ["[fe80::1%25eth0]:80", "[fe80::1%eth0.7]"]
FOREIGN = [
    "[page.example%25eth0]",
    "[fe80::1%25eth0].page.example",
    "127.0.0.1%25.page.example",
    "page.example",
    "page.example:8080",
    "localhost.page.example",
    "127.0.0.1.page.example",
    "xlocalhost",
    "localhost:80@page.example",
    "localhost page.example",
    "localhost,page.example",
    "[::1].page.example",
    "[localhost]",
    "[::1",
    "::1",
    ".",
    "a" * 300,
]


def send_raw(port, line, *headers):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as sock:
        sock.sendall("\r\n".join([line, *headers, "", ""]).encode())
        return read_reply(sock)


def list_as(caller, host):
    return caller.request("GET", "/v1/tensors", None, {"Host": host})


def test_a_keyless_server_answers_to_localhost_and_addresses_alone(cpu_server):
    for host in OWN:
        assert list_as(cpu_server, host).status == 200, host
    for host in FOREIGN:
        assert_problem(list_as(cpu_server, host), 403, "forbidden", None, "--allowed-hosts")


def test_a_rebound_name_does_not_pass_as_the_servers_own_origin(cpu_server):
    caller, host = Caller(cpu_server.port, "rebound"), f"page.example:{cpu_server.port}"
    caller.put("x", [7])
    for method, path in [("DELETE", "/v1/tensors/x"), ("OPTIONS", "/v1/abs"), ("GET", "/")]:
        reply = caller.request(method, path, None, {"Host": host, "Origin": f"http://{host}"})
        assert_problem(reply, 403, "forbidden", None, "--allowed-hosts")
    assert caller.send("DELETE", "x").status == 204


@pytest.mark.parametrize(
    ("env", "listed", "other"),
    [
        ({"LINALGD_NO_AUTH": "true"}, 403, 403),
        ({"LINALGD_ALLOWED_HOSTS": "gpu_1, GPU.lab.example"}, 200, 403),
        ({"LINALGD_ALLOWED_HOSTS": "*"}, 200, 200),
        ({"LINALGD_API_KEY": "k"}, 200, 200),
        ({"LINALGD_API_KEY": "k", "LINALGD_ALLOWED_HOSTS": "gpu.lab.example,[::1]"}, 200, 403),
    ],
)
def test_the_flag_or_keys_admit_names(env, listed, other):
    (probe_port,) = free_ports(1)
    with Server("--backend", "cpu", "--probe-listen", f"127.0.0.1:{probe_port}", env=env) as server:
        caller = Caller(server.port, key="k")
        assert list_as(caller, "localhost").status == 200
        assert list_as(caller, "gpu.Lab.example:8080").status == listed
        assert list_as(caller, "lab.example").status == other
        assert send_raw(server.port, "GET /v1/tensors HTTP/1.1").status == 400
        assert send_raw(probe_port, "GET /metrics HTTP/1.1", "Host: linalgd:9090").status == 200


def test_a_list_of_hosts_that_could_never_match_exits_2():
    for hosts in ["gpu:8080", "http://gpu", "*.example", "a,,b", ""]:
        ended = run_command("--allowed-hosts", hosts)
        assert (ended.returncode, "whole names" in ended.stderr) == (2, True), ended.stderr


@pytest.mark.parametrize(
    ("headers", "says"),
    [
        ([], "no Host"),
        (["Host:"], "no Host"),
        (["Host: localhost", "host: page.example"], "more than one Host"),
        (["Host: localhost", "Linalgd-Namespace: a", "Linalgd-Namespace: b"], "more than one"),
    ],
)
def test_a_missing_or_doubled_header_is_refused(cpu_server, headers, says):
    for version in ["1.0", "1.1"]:
        reply = send_raw(cpu_server.port, f"GET /v1/tensors HTTP/{version}", *headers)
        assert_problem(reply, 400, "malformed_body", None, says)


def test_a_folded_header_is_never_taken_for_an_absent_one(cpu_server):
    """libmicrohttpd 1.0 unfolds it, and before that the server refuses it."""
    for header, unfolded in [
        ("Linalgd-Namespace:\r\n .x", "Linalgd-Namespace"),
        ("Linalgd-Namespace: a\r\n -b", "Linalgd-Namespace"),
        ("Linalgd-Namespace: a\r\n\t-b\r\n c\r\nAccept: */*", "Linalgd-Namespace"),
        ("Content-Length:\r\n 99999999999", "--max-body"),
    ]:
        reply = send_raw(cpu_server.port, "GET /v1/tensors HTTP/1.1", "Host: localhost", header)
        assert reply.status in (400, 413)
        assert "folded" in reply.json["detail"] or unfolded in reply.json["detail"]


def test_a_fold_at_the_end_of_the_read_buffer_is_not_missed(cpu_server):
    line, folded = "GET /v1/tensors HTTP/1.1", "Linalgd-Namespace: a\r\n b"
    for length in range(128 * 1024 - 90, 128 * 1024 - 70, 4):
        reply = send_raw(cpu_server.port, line, "Host: localhost", "X: " + "x" * length, folded)
        assert_problem(reply, 400, "malformed_body", None, "header")


def test_a_header_on_one_line_is_never_taken_for_a_folded_one(cpu_server):
    many = [f"X-{number}: {'x' * 1000}" for number in range(40)]
    for headers in [["Linalgd-Namespaces: x"], ["Content-Lengthy:1"], ["A:", "B: \t "], many]:
        reply = send_raw(cpu_server.port, "GET /v1/tensors HTTP/1.1", "Host: localhost", *headers)
        assert reply.status == 200, headers


def test_health_checks_need_no_host(cpu_server):
    for path in ["/healthz", "/readyz", "/metrics"]:
        assert send_raw(cpu_server.port, f"GET {path} HTTP/1.0").status == 200


def test_no_cache_may_keep_a_reply_that_is_not_public_and_static(cpu_server):
    caller = Caller(cpu_server.port, "cached")
    for status, reply in [
        (201, caller.send("PUT", "x", [[1]])),
        (200, caller.send("GET", "x")),
        (200, caller.send("HEAD", "x")),
        (200, caller.request("GET", "/v1/tensors/x", None, {"Accept": "application/x-npy"})),
        (200, caller.request("GET", "/v1/tensors")),
        (200, caller.post("abs", x=1)),
        (200, caller.request("GET", "/v1/stats")),
        (200, caller.request("GET", "/readyz")),
        (204, caller.send("DELETE", "x")),
        (404, caller.send("GET", "x")),
        (404, caller.request("GET", "/page/none")),
        (404, caller.request("GET", "/none")),
        (403, caller.request("GET", "/", None, {"Host": "page.example"})),
        (400, caller.request("POST", "/v1/abs", iter([b"]"]))),
    ]:
        assert (reply.status, reply.headers.get_all("Cache-Control")) == (status, ["no-store"])
        assert {"Authorization", "Linalgd-Namespace"} < set(reply.headers["Vary"].split(", "))
    for path in ["/", "/page/main.js", "/openapi.json"]:
        assert caller.request("GET", path).headers.get_all("Cache-Control") == ["no-cache"]
