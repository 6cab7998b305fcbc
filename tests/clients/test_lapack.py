"""Other people's programs and tests under the preload library.

With LINALGD_FULL_SIZE, netlib's programs run on their own inputs, which takes about ten minutes.
"""

import os
import sys

import pytest

from tests.c.harness import BLAS, LAPACK, done_remotely, run_preloaded
from tests.service import ROOT, Server
from tests.tools import run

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


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """A folder with two, each linked to a LAPACK of its own width under the usual symbols."""
    source = """void dgesv_(), dpotrf_();
    int solve(void) {
        INT n = 2, one = 1, pivots[] = {-1, -1}, info = -1;
        double a[] = {1, 4, 2, 2}, b[] = {5, 8};
        dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
        return info == 0 && pivots[0] == 2 && pivots[1] == 2 && b[0] == 1 && b[1] == 2;
    }
    static INT one = 1, info;
    static double four = 4;
    void tail_call(void) { dpotrf_("L", &one, &four, &one, &info, 1L); }
    int root(void) { return four; }"""
    folder = tmp_path_factory.mktemp("modules")
    for kind, library in ("int", "liblapack.so.3"), ("long", "liblapack64.so.3"):
        options = "-O2", "-shared", "-fPIC", f"-DINT={kind}", "-o", folder / kind
        run("cc", "-xc", "-", *options, f"-l:{library}", input=source)
    return folder


def in_python(code):
    return sys.executable, "-c", f"from ctypes import *; from _ctypes import dlclose; {code}"


LOADINGS = {
    "side by side": "assert all(CDLL(m).solve() for m in ['./int', './long'])",
    "before a global library": "m = CDLL('./long'); CDLL('liblapack.so.3', RTLD_GLOBAL); "
    "assert m.solve() and CDLL('./int').solve()",
    "one in the other's place": "CDLL('liblapack.so.3'); CDLL('liblapack64.so.3'); "
    "m = CDLL('./int'); assert m.solve(); dlclose(m._handle); assert CDLL('./long').solve()",
}


@pytest.mark.parametrize("loading", LOADINGS)
def test_each_module_reaches_the_lapack_that_it_was_bound_to(url, modules, loading):
    for where, sent in (url, {"dgesv": 2}), ("", {}):
        _, trace = run_preloaded(where, *in_python(LOADINGS[loading]), cwd=modules)
        assert done_remotely(trace) == sent


def test_a_tail_calls_width_is_not_guessed(modules):
    code = "m = CDLL('./long'); m.tail_call(); assert m.root() == 2"
    run_preloaded("", *in_python(code), cwd=modules)
    with pytest.raises(AssertionError, match="32-bit and 64-bit integers define it"):
        run_preloaded("", *in_python(f"CDLL('./int'); {code}"), cwd=modules)


def test_calls_are_still_sent_after_an_error_handler_jumps_out(url, tmp_path):
    source = """#include <math.h>
    #include <setjmp.h>
    void dgelsd_(), dgemm_();
    jmp_buf out;
    void xerbla_(void) { longjmp(out, 1); }
    double a[] = {NAN, 1, 2, 3}, b[4], c[4], s[2], work[9999], one = 1;
    int n = 2, room = 9999, integers[999], rank, info;
    int main(void) {
        if (!setjmp(out)) {
            dgelsd_(&n, &n, &n, a, &n, b, &n, s, &one, &rank, work, &room, integers, &info);
            return 1;
        }
        dgemm_("N", "N", &n, &n, &n, &one, b, &n, b, &n, &one, c, &n);
    }"""
    libraries = "-l:liblapack.so.3", "-l:libblas.so.3"
    run("cc", "-xc", "-", "-o", tmp_path / "jump", *libraries, input=source)
    assert done_remotely(run_preloaded(url, tmp_path / "jump")[1]) == {"dgemm": 1}
