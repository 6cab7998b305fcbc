"""The example in each language, and a client that a public generator makes."""

import os
import shutil
import sys

import pytest

from tests.c.harness import done_remotely, run_preloaded
from tests.service import BUILD, ROOT, Caller, Server, without_proxy
from tests.tools import run

EXAMPLES = {
    "solve.sh": [],
    "solve.mjs": ["node"],
    "solve.go": ["go", "run"],
    "Solve.java": ["java", "-cp", "/usr/share/java/gson.jar"],
    "solve.R": ["Rscript"],
}
GENERATED_CALL = """
import sys
from linalgd_client import AuthenticatedClient
from linalgd_client.api.default import solve
from linalgd_client.models import Dense, DType, SolveJsonBody

body = SolveJsonBody(a=Dense([2, 1, 0, 4], DType.FLOAT64, [2, 2]), b=Dense([4, 8]))
print(solve.sync(client=AuthenticatedClient(sys.argv[1], "key"), body=body).result.data)
"""


@pytest.mark.parametrize("key", ["key", ""])
@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, key):
    with Server("--backend", "cpu", env={"LINALGD_API_KEY": key}) as server:
        command = *EXAMPLES[name], ROOT / "examples" / name, server.url
        said = run(*command, env=without_proxy(LINALGD_API_KEY=key))
        solved, stored, refused = said.splitlines()
        assert (solved, stored) == ("solved: 1 2", "with the stored matrix: 3 4")
        assert refused.startswith("refused: singular_matrix: ")
        assert Caller(server.port, "example", key).fetch("a").tolist() == [[2, 1], [0, 4]]


def test_the_c_example_builds_against_the_installed_library(tmp_path):
    run("cmake", "--install", BUILD / "clients/c", "--prefix", tmp_path / "usr")
    (description,) = tmp_path.glob("usr/**/linalgd.pc")
    libraries = description.parents[1]
    env = without_proxy(PKG_CONFIG_PATH=str(description.parent), LD_LIBRARY_PATH=str(libraries))
    flags = run("pkg-config", "--cflags", "--libs", "linalgd", env=env).split()
    shutil.copy(ROOT / "examples/solve.c", tmp_path)
    run("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "solve.c", *flags, cwd=tmp_path)
    run("c++", "-xc++", "-fsyntax-only", "-", *flags, input="#include <linalgd.h>")
    with Server("--backend", "cpu") as server:
        said = run(tmp_path / "a.out", server.url, env=env).splitlines()
        assert said[:2] == ["solved: 1 2", "with the stored matrix: 3 4"]
        assert said[2].startswith("refused: singular_matrix: ")
        script = sys.executable, ROOT / "tests/c/analysis.py"
        installed = str(libraries / "liblinalgd-preload.so")
        assert done_remotely(run_preloaded(server.url, *script, LD_PRELOAD=installed)[1])


def test_a_generated_client_solves(tmp_path):
    tools = without_proxy(PATH=f"{sys.prefix}/bin:{os.environ['PATH']}")
    with Server("--backend", "cpu", env={"LINALGD_API_KEY": "key"}) as server:
        options = (
            "--url",
            f"{server.url}/openapi.json",
            "--meta",
            "none",
            "--output-path",
            "linalgd_client",
        )
        print(run("openapi-python-client", "generate", *options, cwd=tmp_path, env=tools))
        said = run(sys.executable, "-c", GENERATED_CALL, server.url, cwd=tmp_path, env=tools)
    assert said == "[1.0, 2.0]\n"


def test_vector_search_from_curl():
    with Server("--backend", "cpu") as server:
        said = run(ROOT / "examples" / "search.sh", server.url, env=without_proxy())
    assert said.splitlines() == [
        "group 1: [103,101]",
        "group 2: [104]",
        "group 1, without 103: [101,102]",
    ]
