"""Requests that schemathesis makes up from /openapi.json, valid and not."""

import subprocess
import sys

import pytest

from tests.http.checks import assert_only_stored_is_used
from tests.service import Server

pytest.importorskip("schemathesis")


def test_replies_to_generated_requests_match_the_specification(tmp_path):
    limits = ["--max-work", "1e8", "--device-memory", "16M", "--host-memory", "256M"]
    with Server("--backend", "cpu", *limits, env={"LINALGD_API_KEY": "key"}) as server:
        server.headers["Authorization"] = "Bearer key"
        ended = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run"),
                f"http://127.0.0.1:{server.port}/openapi.json",
                *("--header", "Authorization: Bearer key", "--max-examples", "10", "--seed", "1"),
                # A schema cannot say which shapes agree, so a valid request may rightly fail.
                *("--exclude-checks", "positive_data_acceptance"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr
        counts = server.get("/v1/stats")["operations"]["gemm"]
        assert counts["count"] > counts["errors"] > 0
        assert_only_stored_is_used(server)
