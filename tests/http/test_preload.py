"""A caller of BLAS and LAPACK cannot tell that the server did its work."""

import re
import sys

import pytest

from tests.c.harness import PRELOAD, Relay, Session, done_remotely, run_preloaded
from tests.service import ROOT
from tests.tools import run

NUMPY = "import numpy as np; rng = np.random.default_rng(0); a = rng.standard_normal((30, 30))"


@pytest.mark.parametrize(
    ("wheel", "letter"), [("numpy", "d"), ("numpy", "c"), ("scipy", "s"), ("scipy", "z")]
)
def test_each_routine_leaves_what_the_local_one_does(server, wheel, letter):
    _, lines = run_preloaded(server.url, sys.executable, "-m", "tests.c.routines", wheel, letter)
    calls = re.findall(r"^begin\n(.*?)^expected (\w+)", "\n".join(lines), re.M | re.S)
    for trace, expected in calls:
        sent = list(done_remotely(trace.splitlines()).elements())
        assert sent == ([] if expected == "none" else [expected]), trace
    table = (ROOT / "clients/c/preload/routines.h").read_text()
    names = re.findall(rf"ROW\(\w*{letter.upper()}\w*, +(\w+)", table)
    assert {expected for _, expected in calls} == {"none", *(letter + name for name in names)}


def test_numpy_products_in_every_layout_are_exact(server):
    code = """
import itertools
for dtype, m, k, n in itertools.product("fdFD", [2, 67], [3, 129], [5, 33]):
    x, y = (rng.integers(-9, 9, (2 * r, 2 * c, 2)) @ [1, 1j] for r, c in [(m, k), (k, n)])
    x, y = ((each if dtype in "FD" else each.real).astype(dtype) for each in (x, y))
    for left, right in itertools.product("CF", "CF"):
        p, q = x.copy(left)[:m, :k], y.copy(right)[:k, :n]
        assert np.array_equal(p @ q, np.einsum("ij,jk", p, q))
        assert np.array_equal(p @ p.T, np.einsum("ij,kj", p, p))
"""
    with Session(server.url, NUMPY) as session:
        sent = done_remotely(session.run(code))
    assert sent == {letter + name: 32 for letter in "sdcz" for name in ["gemm", "syrk"]}


def test_the_unread_triangle_never_leaves_the_process(cpu_server):
    code = "a = np.eye(30); a[0, 9] = np.frombuffer(b'a secret')[0]; np.linalg.eigh(a)"
    with Relay(cpu_server) as relay, Session(relay.url, NUMPY) as session:
        assert done_remotely(session.run(code)) == {"dsyevd": 1}
        assert b"eigh" in relay.received
        assert b"a secret" not in relay.received


def test_a_singular_matrix_raises_the_programs_own_error_in_silence(server):
    code = """
for function in np.linalg.inv, np.linalg.cholesky:
    try:
        function(np.ones((9, 9)))
        raise SystemExit("no error")
    except np.linalg.LinAlgError:
        pass
"""
    with Session(server.url, NUMPY, LINALGD_TRACE="") as session:
        assert session.run(code) == []


def test_a_large_matrix_goes_in_parts(server):
    code = """
a, x = rng.integers(-9, 9, (1500, 1500)) + 1e4 * np.eye(1500), np.arange(1500.0)
assert abs(np.linalg.solve(a, a @ x) - x).max() < 1e-9
"""
    with Relay(server) as relay, Session(relay.url, NUMPY) as session:
        assert done_remotely(session.run(code)) == {"dgesv": 1}
        assert b"GET /v1/blobs/" in relay.received


def test_a_large_triangle_is_copied_whole_and_alone(server):
    code = """
from tests.c.routines import Routines
routines = Routines("scipy", "z")
a = routines.random(701, 701)
for uplo in "UL":
    given = routines.hermitian(a + a.conj().T + 200 * np.eye(701), uplo)
    routines.compare("potrf", uplo, 701, *given, -9)
"""
    with Session(server.url, NUMPY) as session:
        assert done_remotely(session.run(code)) == {"zpotrf": 2}


def test_a_programs_one_large_svd_is_sent_however_many_cores_it_has(server, backend):
    if backend != "cuda":
        pytest.skip("a CPU server is no faster than the program")
    with Session(server.url, NUMPY, LINALGD_MIN_SIDE="", OPENBLAS_NUM_THREADS="") as session:
        trace = session.run("np.linalg.svd(rng.standard_normal((2000, 2000)))")
        assert done_remotely(trace) == {"dgesdd": 1}
        assert session.run("np.linalg.svd(rng.standard_normal((200, 200)))") == []


def test_a_program_may_handle_faults_in_its_results_memory(cpu_server, tmp_path):
    """As a garbage collector does, to learn which pages are written."""
    source = """#include <signal.h>
    #include <sys/mman.h>
    #include <unistd.h>
    void dgemm_();
    void allow(int signal, siginfo_t *fault, void *context) {
        mprotect((void *)((long)fault->si_addr & -getpagesize()), 1, PROT_READ | PROT_WRITE);
    }
    int n = 1200, k = 1;
    double a[1200] = {[1199] = 3}, one = 1, zero;
    int main(void) {
        double *c = mmap(0, 8 * n * n, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = allow, .sa_flags = SA_SIGINFO}, 0);
        dgemm_("N", "T", &n, &n, &k, &one, a, &n, a, &n, &zero, c, &n);
        return c[n * n - 1] != 9;
    }"""
    run("cc", "-xc", "-", "-o", tmp_path / "barrier", "-l:libblas.so.3", input=source)
    assert done_remotely(run_preloaded(cpu_server.url, tmp_path / "barrier")[1]) == {"dgemm": 1}


def test_the_threads_state_is_kept_and_respected(cpu_server, tmp_path):
    run("localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de")
    code = """
import ctypes, locale, scipy.linalg.blas as blas
locale.setlocale(locale.LC_ALL, "de")
assert np.allclose(blas.dgemm(0.5, a, a), np.einsum("ij,jk", a, a) / 2)
assert locale.localeconv()["decimal_point"] == ","
with np.errstate(all="raise"):
    a @ a
"""
    upward = "ctypes.CDLL('libm.so.6').fesetround(0x800 if 'x86' in str(os.uname()) else 1 << 22)"
    with Session(cpu_server.url, NUMPY, LOCPATH=str(tmp_path)) as session:
        assert done_remotely(session.run(code)) == {"dgemm": 2}
        assert session.run(f"import os; {upward}; a @ a") == []


def test_it_brings_no_other_library_and_exports_only_routines():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", PRELOAD))
    assert set(needed) <= {"libc", "libm", "ld", "libasan", "libubsan"}
    names = run("nm", "-D", "--defined-only", "--format=just-symbols", PRELOAD).split()
    for name in set(names) - {"dlclose"}:
        assert re.fullmatch(r"(scipy_)?(cblas_[sdcz][a-z]{4}(64_)?|[sdcz][a-z]{4,5}_(64_)?)", name)


def test_graded_matrices_keep_the_digits_that_lapack_gives_them(server):
    code = """
import scipy.linalg as sl
def least(x, c):
    values = [sl.eigh(c, lower=lower, driver="ev")[0][0] for lower in (True, False)]
    values += [sl.svd(each, lapack_driver="gesvd")[1][-1] for each in (x, x.T)]
    return [float(each) for each in values]
z = rng.standard_normal((90, 60))
graded = [(z * np.logspace(-k, k, 60)).astype(t) for t, k in [("f", 2.5), ("d", -5)]]
print([least(x, np.einsum("ji,jk", x, x)) for x in graded], file=sys.stderr)
"""
    with Session("", NUMPY) as local, Session(server.url, NUMPY) as sent:
        wanted, got = (eval(each.run(code)[-1]) for each in (local, sent))
        assert got == wanted
        low_rank = (
            "z[:, :9] = z[:, 9:18]; np.linalg.svd(z); np.linalg.eigh(np.einsum('ji,jk', z, z))"
        )
        assert done_remotely(sent.run(low_rank)) == {"dgesdd": 1, "dsyevd": 1}
