"""Other people's programs and tests under the preload library, and its choice of what to send.

With LINALGD_FULL_SIZE, netlib's programs run on their own inputs, which takes about ten minutes.
"""

import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.c.harness import Relay, Session, done_remotely, run_preloaded
from tests.http.checks import eventually
from tests.service import ROOT, Server
from tests.tools import run

SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
BLAS, LAPACK = SYSTEM / "blas", SYSTEM / "lapack"
FULL = "LINALGD_FULL_SIZE" in os.environ
TYPES = "sdcz" if FULL else "dc"


@pytest.fixture(scope="module")
def url():
    backend = "cuda" if "LINALGD_REQUIRE_GPU" in os.environ else "cpu"
    with Server("--backend", backend, "--log", "none") as server:
        yield server.url


def shortened(path, values):
    """Replaces the lists of sizes that these lines, from 0, count."""
    lines = path.read_text().splitlines()
    for line, sizes in ({} if FULL else values).items():
        lines[line : line + 2] = str(len(sizes.split())), sizes
    return "\n".join(lines) + "\n"


def assert_passes(url, program, given, routines, folder, **variables):
    """It must say just what it says without the library, apart from timings."""

    def verdicts(url):
        said, trace = run_preloaded(url, program, given=given, cwd=folder, **variables)
        said += "".join(path.read_text() for path in folder.glob("*.out"))
        return [line for line in said.lower().splitlines() if "time" not in line], trace

    (plain, _), (said, trace) = verdicts(""), verdicts(url)
    assert said == plain
    assert any("passed" in line for line in said)
    assert not any("fail" in line for line in said[15:])
    assert {program.name[-1] + name for name in routines} - set(done_remotely(trace)) == set()


@pytest.mark.parametrize("letter", TYPES)
def test_netlibs_blas(url, letter, tmp_path):
    routines = ["gemm", "syrk", "herk"][: 3 if letter in "cz" else 2]
    given = shortened(BLAS / f"{letter}blat3.in", {8: "0 1 5"})
    assert_passes(url, BLAS / f"xblat3{letter}", given, routines, tmp_path)


@pytest.mark.parametrize("letter", TYPES)
def test_netlibs_cblas(url, letter, tmp_path):
    """Its tests of errors work only with the reference library."""
    (tmp_path / letter).symlink_to(BLAS / f"x{letter}cblat3")
    routines = ["gemm", "syrk", "herk"][: 3 if letter in "cz" else 2]
    given = shortened(BLAS / f"{letter}in3", {7: "2 5"})
    assert_passes(url, tmp_path / letter, given, routines, tmp_path, LD_LIBRARY_PATH=str(BLAS))


@pytest.mark.parametrize("letter", TYPES)
def test_netlibs_linear_equations(url, letter, tmp_path):
    sizes = {1: "0 1 10", 3: "0 1 10", 5: "2"}
    lines = shortened(LAPACK / f"{letter}test.in", sizes).splitlines(keepends=True)
    lines[7:10] = lines[7:10] if FULL else ["1\n", "20\n", "128\n"]
    given = "".join(lines[:16] + [line for line in lines if line[1:3] in ("GE", "PO", "LS")])
    routines = ["gesv", "getrf", "getrs", "getri", "posv", "potrf", "potrs", "potri", "gelsd"]
    assert_passes(url, LAPACK / f"xlintst{letter}", given, routines, tmp_path)


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize(
    ("problem", "sizes", "routines"),
    [
        ("sep", ["3", "0 1 5", "1", "20", "2", "1"], "{0}ev {0}evd {0}evr"),
        ("{}sg", ["3", "0 1 5", "1", "20", "2", "1"], "{0}gv {0}gvd"),
        ("svd", ["3", "1 10 3", "1 3 4", "1", "20", "2", "1", "2"], "gesvd gesdd"),
    ],
)
def test_netlibs_decompositions(url, letter, problem, sizes, routines, tmp_path):
    lines = (LAPACK / f"{problem.format(letter)}.in").read_text().splitlines()
    if not FULL:
        lines[1 : 1 + len(sizes)] = sizes
    names = routines.format("he" if letter in "cz" else "sy").split()
    assert_passes(url, LAPACK / f"xeigtst{letter}", "\n".join(lines) + "\n", names, tmp_path)


def test_numpys_own_tests(url, tmp_path):
    command = "-m", "pytest", "-qs", "-p", "no:cacheprovider", "--pyargs", "numpy.linalg"
    chosen = ["-k", "" if FULL else "not (generalized or Norm or QR or blas64 or sdot_bug)"]
    _, trace = run_preloaded(url, sys.executable, *command, *chosen, cwd=tmp_path)
    routines = "dgesv zgesv dgetrf dpotrf zpotrf dgelsd zgelsd dsyevd zheevd dgesdd zgesdd sgemm"
    assert set(routines.split()) <= set(done_remotely(trace))


SCRIPTS = {
    "analysis.R": (["Rscript"], "dgemm dsyrk dgesv dpotrf dpotri dsyevr dgesdd zgesv zheev"),
    "analysis.m": (
        ["octave-cli", "--norc", "--no-history"],
        "dgemm dsyrk dgetrf dgetrs dgetri dpotrf dpotrs dgelsd dsyev dgesvd zherk sgetrf",
    ),
    "analysis.py": (
        [sys.executable],
        "dgemm dsyrk dgesv dgetrf dgetri dpotrf dgelsd dsyevd dsyevr dgesdd dsygvd",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_unchanged_script_prints_the_same(url, name):
    command, routines = SCRIPTS[name]
    script = ROOT / "tests/c" / name
    said, trace = run_preloaded(url, *command, script)
    assert said == run(*command, script)
    assert "singular" in said.lower()
    assert set(routines.split()) - set(done_remotely(trace)) == set()


def test_libraries_of_both_widths_under_the_same_symbols(url, tmp_path):
    """Each module is loaded privately, and must reach the LAPACK that it was linked to."""
    source = """void dgesv_();
    int solve(void) {
        INT n = 2, one = 1, pivots[] = {-1, -1}, info = -1;
        double a[] = {1, 4, 2, 2}, b[] = {5, 8};
        dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
        return info == 0 && pivots[0] == 2 && pivots[1] == 2 && b[0] == 1 && b[1] == 2;
    }"""
    for kind, library in ("int", "liblapack.so.3"), ("long", "liblapack64.so.3"):
        options = "-shared", "-fPIC", f"-DINT={kind}", "-o", tmp_path / kind
        run("cc", "-xc", "-", *options, f"-l:{library}", input=source)
    code = "import ctypes; assert all(ctypes.CDLL(m).solve() for m in ['./int', './long'] * 2)"
    for side, sent in ("0", {"dgesv": 4}), ("3", {}):
        ran = run_preloaded(url, sys.executable, "-c", code, cwd=tmp_path, LINALGD_MIN_SIDE=side)
        assert done_remotely(ran[1]) == sent


# The reference BLAS is as much slower than a server's OpenBLAS as that is than a GPU.
SLOW_CLIENT = f"""
import ctypes, time, numpy as np
ctypes.CDLL("{BLAS}/libblas.so.3", ctypes.RTLD_GLOBAL)
def multiply(n, seconds=0):
    a, c, start = np.ones((n, n)), np.zeros((n, n)), time.monotonic()
    side, one, zero = (np.array(x).ctypes for x in [n, 1.0, 0.0])
    factors = one, a.ctypes, side, a.ctypes, side, zero
    while not c.any() or time.monotonic() < start + seconds:
        ctypes.CDLL(None).dgemm_(b"T", b"T", side, side, side, *factors, c.ctypes, side)
    assert (c == n).all()
"""


def test_a_faster_server_gets_the_large_calls_and_loses_them_when_it_slows():
    with (
        Server("--backend", "cpu") as server,
        Relay(server) as relay,
        Session(relay.url, SLOW_CLIENT, LINALGD_MIN_SIDE="") as session,
    ):
        eventually(lambda: done_remotely(session.run("multiply(500); multiply(500)"))["dgemm"] == 2)
        assert session.run("multiply(100)") == []
        relay.bytes_per_second = 3e6
        assert len(session.run("for _ in range(6): multiply(500)")) <= 1


def test_a_slow_link_gets_nothing():
    with (
        Server("--backend", "cpu") as server,
        Relay(server) as relay,
        Session(relay.url, SLOW_CLIENT, LINALGD_MIN_SIDE="") as session,
    ):
        relay.bytes_per_second = 3e6
        assert session.run("multiply(500, 2)") == []
        assert re.search(rb"POST /v1/program", relay.received)
