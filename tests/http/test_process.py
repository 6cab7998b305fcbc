"""The command: its settings, its log, and how it starts and stops."""

import json
import re
import socket
import time

import pytest

from tests.http.checks import assert_problem, eventually, read_reply, run_command, send_head
from tests.service import ROOT, Server

BODY = b'{"a": [2], "b": [3]}'


def test_help_and_version():
    usage = run_command("--help", LINALGD_CONTEXTS="wrong")
    assert usage.returncode == 0
    assert "--listen HOST:PORT  (default 127.0.0.1:8080)  [LINALGD_LISTEN]" in usage.stdout
    assert "LINALGD_HELP" not in usage.stdout
    assert re.fullmatch(r"linalgd \d+\.\d+\.\d+ \(.*CPU.*\)\n", run_command("--version").stdout)


def test_the_manual_has_every_flag():
    flags = re.findall(r"^  (--[\w-]+)", run_command("--help").stdout, re.MULTILINE)
    manual = (ROOT / "docs" / "running.md").read_text()
    assert len(flags) > 10
    assert [flag for flag in flags if f"`{flag}`" not in manual] == []


@pytest.mark.parametrize(
    ("flags", "env", "says"),
    [
        (["--lisen", "x"], {}, "unknown flag '--lisen'"),
        (["--contexts"], {}, "needs a value"),
        (["--contexts", "0"], {}, "from 1 to 64"),
        (["--contexts=1.5"], {}, "integer"),
        (["--max-body", "4T"], {}, "K, M or G"),
        (["--max-body", "-1"], {}, "size"),
        (["--timeout", "nan"], {}, "positive"),
        (["--backend", "gpu\nx"], {}, "auto|cuda|cpu"),
        (["--devices", "0,"], {}, "0,2"),
        (["--listen", "8080"], {}, "HOST:PORT"),
        (["--listen", "127.0.0.1:65536"], {}, "HOST:PORT"),
        (["--listen", "0.0.0.0:0"], {}, "--no-auth"),
        (["--listen", "127.0.0.1:0", "--backend", "cpu", "--devices", "1"], {}, "device 1"),
        ([], {"LINALGD_MAX_BODY": "lots"}, "LINALGD_MAX_BODY is 'lots'"),
    ],
)
def test_a_bad_setting_exits_2_with_one_line(flags, env, says):
    ended = run_command(*flags, **env)
    assert ended.returncode == 2
    [line] = ended.stderr.splitlines()
    assert says in line


def test_a_flag_beats_its_variable():
    env = {"LINALGD_CONTEXTS": "wrong", "LINALGD_HOST_MEMORY": "1.5g", "LINALGD_UNKNOWN": "1"}
    with Server("--backend=cpu", "--contexts=3", env=env | {"LINALGD_HELP": "1"}) as server:
        stats = server.get("/v1/stats")
    assert stats["devices"][0]["contexts"]["total"] == 3
    assert stats["host"]["limit_bytes"] == 3 << 29


def test_a_port_in_use_is_named(cpu_server):
    ended = run_command("--listen", f"127.0.0.1:{cpu_server.port}")
    assert ended.returncode == 1
    assert f"cannot listen on http://127.0.0.1:{cpu_server.port}" in ended.stderr


def test_auto_says_what_it_chose_and_why(backend):
    with Server(env={"CUDA_VISIBLE_DEVICES": ""} if backend == "cpu" else {}) as server:
        assert f"using the {backend} backend, because" in server.log
        assert server.call("gemm", a=[2], b=[3])["meta"]["backend"] == backend


def test_cuda_without_a_gpu_exits():
    ended = run_command("--backend", "cuda", "--listen", "127.0.0.1:0", CUDA_VISIBLE_DEVICES="")
    assert ended.returncode == 1
    assert "no GPU works: " in ended.stderr


@pytest.mark.parametrize("log", ["text", "json", "none"])
def test_the_log_has_one_safe_line_for_each_request(log):
    with Server("--backend", "cpu", "--log", log) as server:
        started = len(server.log)
        server.request("POST", "/v1/gemm", BODY, {"X-Request-Id": 'a "b" \\'})
        server.request("GET", "/x%0Aforged%1B%22%ff")
        server.process.terminate()
        assert server.process.wait(30) == 0
        lines = [line for line in server.log[started:].splitlines() if "draining" not in line]
    lines.sort(key=lambda line: "GET" in line)
    if log == "none":
        assert lines == []
    elif log == "json":
        first, second = map(json.loads, lines)
        assert (first["method"], first["status"], first["bytes_in"]) == ("POST", 200, len(BODY))
        assert first["id"] == "a %22b%22 %5C"
        assert (second["path"], second["code"]) == ("/x%0Aforged%1B%22%FF", "not_found")
    else:
        first, second = lines
        assert re.fullmatch(r"\S+Z POST /v1/gemm 200 ok [\d.]+ms in=20 out=\d+ id=\S+", first)
        assert " GET /x%0Aforged%1B%22%FF 404 not_found " in second


def start_unfinished_request(server):
    sock = send_head(server, "/v1/gemm", len(BODY))
    sock.sendall(BODY[:5])
    eventually(lambda: server.get("/v1/stats")["host"]["used_bytes"] > 0)
    return sock


def test_the_log_tells_a_silent_client_from_one_that_left():
    with Server("--backend", "cpu", "--timeout", "1") as server:
        start_unfinished_request(server).close()
        eventually(lambda: "/v1/gemm 499 abandoned" in server.log)
        with start_unfinished_request(server):
            eventually(lambda: "/v1/gemm 504 deadline_exceeded" in server.log)


def test_sigterm_finishes_what_is_in_flight(backend):
    with (
        Server("--backend", backend, "--drain-delay", "1") as server,
        start_unfinished_request(server) as sock,
        socket.create_connection(("127.0.0.1", server.port)),  # idle, and must not hold it up
    ):
        server.process.terminate()
        eventually(lambda: server.request("GET", "/readyz").status == 503)
        assert server.result("gemm", a=[2], b=[3]) == 6
        eventually(lambda: server.post("gemm", a=[2], b=[3]).status != 200)
        assert_problem(server.post("gemm", a=[2], b=[3]), 503, "not_ready")
        assert server.request("GET", "/healthz").status == 200
        sock.sendall(BODY[5:])
        assert read_reply(sock).json["result"]["data"] == 6
        assert server.process.wait(20) == 0


def test_the_drain_timeout_exits_1():
    with (
        Server("--backend", "cpu", "--drain-timeout", "0.1") as server,
        start_unfinished_request(server),
    ):
        server.process.terminate()
        assert server.process.wait(20) == 1


def test_a_stop_waits_for_a_refused_upload_but_not_for_a_body_that_never_comes():
    with (
        Server("--backend", "cpu") as server,
        send_head(server, "/v1/nothing", 1),
        start_unfinished_request(server) as last,
    ):
        server.process.terminate()
        eventually(lambda: server.post("gemm", a=[2], b=[3]).status == 503)
        with send_head(server, "/v1/gemm", 1 << 20) as upload:
            eventually(lambda: server.log.count("503 not_ready") == 2)
            last.sendall(BODY[5:])
            assert read_reply(last).status == 200
            for _ in range(16):
                upload.sendall(bytes(1 << 16))
                time.sleep(0.02)
            assert_problem(read_reply(upload), 503, "not_ready")
        assert server.process.wait(10) == 0
