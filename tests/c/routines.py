"""Calls each routine through the preload library and past it, and compares all that they leave.

Run it under LD_PRELOAD, with the wheel whose library it is to use: numpy, with 64-bit integers, or
scipy, and the letter of a type. Around each call's trace, it says what the server must have done.
"""

import ctypes
import importlib
import itertools
import sys
from pathlib import Path

import numpy as np

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
SHAPES = [(1, 1), (7, 7), (33, 18), (5, 21), (131, 131)]
RNG = np.random.default_rng(3)


class Routines:
    """Arrays have padding, which like all else that must be neither read nor written is NaN."""

    def __init__(self, wheel, letter):
        folder = Path(importlib.import_module(wheel).__file__).parents[1] / f"{wheel}.libs"
        (path,) = folder.glob("libscipy_openblas*")
        self.local, self.preload = ctypes.CDLL(path), ctypes.CDLL(None)
        self.integer, self.suffix = (np.int64, "_64_") if wheel == "numpy" else (np.int32, "_")
        self.letter, self.dtype = letter, np.dtype(TYPES[letter])
        self.real, self.complex = np.finfo(self.dtype).dtype, self.dtype.kind == "c"
        self.tolerance = 400 * np.finfo(self.dtype).eps

    def random(self, m, n):
        values = RNG.standard_normal((m, n)) + 1j * RNG.standard_normal((m, n))
        return (values if self.complex else values.real).astype(self.dtype)

    def conditioned(self, m, n):
        u, _, vh = np.linalg.svd(self.random(m, n), full_matrices=False)
        return ((u * np.linspace(2, 1, min(m, n))) @ vh).astype(self.dtype)

    def definite(self, n):
        return (a := self.conditioned(n, n)) @ a.conj().T

    def blank(self, *shape, real=False):
        return np.full(shape, np.nan, self.real if real else self.dtype, order="F")

    def padded(self, values, uplo=None, rows=0):
        """The array and its leading dimension."""
        m, n = values.shape
        array = self.blank(max(m, rows) + 3, n + 1)
        array[:m, :n] = values
        if uplo:
            unread = np.tril_indices(n, -1) if uplo in "Uu" else np.triu_indices(n, 1)
            array[unread] = np.nan
        return array, len(array)

    def hermitian(self, values, uplo):
        """The diagonal's imaginary parts must be ignored too."""
        return self.padded(values + 5j * np.eye(len(values)) if self.complex else values, uplo)

    def integers(self, count):
        return np.full(count + 1, -7, self.integer)

    def invoke(self, library, name, arguments):
        """Gives the arguments, of which arrays are copies, as the routine leaves them."""
        held = [
            np.array(each.encode()) if isinstance(each, str)
            else np.array(each, self.integer) if isinstance(each, int)
            else np.array(each, order="F")
            for each in arguments
        ]  # fmt: skip
        function = getattr(library, f"scipy_{self.letter}{name}{self.suffix}")
        function(*(ctypes.c_void_p(each.ctypes.data) for each in held), *[ctypes.c_size_t(1)] * 3)
        return held

    def compare(self, name, *arguments, phases=(), destroyed=(), sent=True):
        """Gives what the preload library left. `phases` and `destroyed` index the arguments."""
        wanted = self.invoke(self.local, name, arguments)
        print("begin", file=sys.stderr, flush=True)
        got = self.invoke(self.preload, name, arguments)
        print(f"expected {self.letter + name if sent else 'none'}", file=sys.stderr, flush=True)
        for place, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
            about = (
                f"{self.letter}{name}, argument {place}, of {[np.shape(a) or a for a in arguments]}"
            )
            if ours.dtype.kind in "Si":
                assert place in destroyed or np.array_equal(ours, theirs), about
            elif place in destroyed:
                assert np.isnan(ours[np.isnan(theirs)]).all(), about
            else:
                assert np.array_equal(np.isnan(ours), np.isnan(theirs)), about
                scale = self.tolerance * np.nanmax(abs(theirs), initial=1)
                assert place in phases or not np.any(abs(ours - theirs) > scale), about
        return got

    def with_workspace(self, name, *arguments, spaces, destroyed=(), **options):
        """Adds the workspaces that a query asks for, and `info`. A space is work, rwork or iwork,
        and with a capital it comes with its length."""
        spaces = [each for each in spaces.split() if self.complex or each.lower() != "rwork"]
        kinds = {"work": self.dtype, "rwork": self.real, "iwork": self.integer}

        def make(lengths):
            for each in spaces:
                yield np.zeros(max(lengths.get(each, 200_000), 1), kinds[each.lower()])
                if each.istitle():
                    yield lengths[each]

        asked = dict.fromkeys(filter(str.istitle, spaces), -1)
        answers = self.compare(name, *arguments, *make(asked), -9, sent=False)[len(arguments) :]
        arrays = [each for each in answers if each.ndim]
        lengths = {s: int(a[0].real) for s, a in zip(spaces, arrays, strict=True) if s in asked}
        added = list(make(lengths))
        scratch = range(len(arguments), len(arguments) + len(added))
        got = self.compare(
            name, *arguments, *added, -9, destroyed=[*destroyed, *scratch], **options
        )
        assert got[len(arguments)][0].real == lengths["Work"]
        return got

    def assert_close(self, got, wanted):
        assert abs(got - wanted).max() <= self.tolerance * max(abs(wanted).max(), 1)

    def scalar(self, value, real=False):
        return self.dtype.type(value) if self.complex and not real else self.real.type(value.real)

    def products(self, m, n):
        for (ta, tb), beta in zip(itertools.product("NtC", "nTC"), itertools.cycle([0j, 0.3 - 2j])):
            a = self.random(*(m, 9)[:: 1 if ta == "N" else -1])
            b = self.random(*(9, n)[:: 1 if tb == "n" else -1])
            c = self.random(m, n) if beta else self.blank(m, n)
            factors = self.scalar(0.7 + 1j), *self.padded(a), *self.padded(b), self.scalar(beta)
            self.compare("gemm", ta, tb, m, n, 9, *factors, *self.padded(c))
        names = {"syrk": "NT", "herk": "NC"} if self.complex else {"syrk": "NTC"}
        for name, uplo, beta in itertools.product(names, "uL", [0j, 0.3 - 2j]):
            for trans in names[name]:
                a, real = self.random(*(n, m)[:: 1 if trans == "N" else -1]), name == "herk"
                c = self.padded(self.random(n, n) if beta else self.blank(n, n), uplo)
                factors = self.scalar(0.7 + 1j, real), *self.padded(a), self.scalar(beta, real)
                self.compare(name, uplo, trans, n, m, *factors, *c)

    def lu(self, m, n):
        """Each column has one element that is clearly the pivot."""
        a = self.random(m, n) / max(m, n) + 9 * np.eye(m, n)[RNG.permutation(m)].astype(self.real)
        if m < n:
            a[:, :m] = a[:, RNG.permutation(m)]
        _, _, factors, lda, pivots, _ = self.compare(
            "getrf", m, n, *self.padded(a), self.integers(min(m, n)), -9
        )
        if m == n:
            b = self.padded(self.random(n, 3))
            self.compare("gesv", n, 3, *self.padded(a), self.integers(n), *b, -9)
            for trans in "nTC":
                self.compare("getrs", trans, n, 3, factors, lda, pivots, *b, -9)
            self.with_workspace("getri", n, factors, lda, pivots, spaces="Work")

    def cholesky(self, _, n):
        for uplo in "Ul":
            a, b = self.hermitian(self.definite(n), uplo), self.padded(self.random(n, 2))
            factor = self.compare("potrf", uplo, n, *a, -9)[2:4]
            self.compare("posv", uplo, n, 2, *a, *b, -9)
            self.compare("potrs", uplo, n, 2, *factor, *b, -9)
            self.compare("potri", uplo, n, *factor, -9)

    def eigenvalues(self, _, n):
        prefix, a, b = "he" if self.complex else "sy", self.definite(n), self.definite(n)
        w, zero = self.blank(n + 1, real=True), self.real.type(0)

        def assert_pairs(values, vectors, b):
            self.assert_close(a @ vectors, b @ vectors * values)
            self.assert_close(vectors.conj().T @ b @ vectors, np.eye(len(values)))

        for jobz, uplo in itertools.product("Nv", "UL"):
            given, metric = self.hermitian(a, uplo), self.hermitian(b, uplo)
            for end, spaces in [("", "Work rwork"), ("d", "Work Rwork Iwork")]:
                got = self.with_workspace(
                    f"{prefix}ev{end}", jobz, uplo, n, *given, w, spaces=spaces, destroyed=[3]
                )
                if jobz == "v":
                    assert_pairs(got[5][:n], got[3][:n, :n], np.eye(n))
                arguments = f"{prefix}gv{end}", 1, jobz, uplo, n, *given, *metric, w
                got = self.with_workspace(*arguments, spaces=spaces, destroyed=[4])
                if jobz == "v":
                    assert_pairs(got[8][:n], got[4][:n, :n], b)
            for which, first, last in [("A", 1, n), ("I", (n + 1) // 2, min(n, n // 2 + 2))]:
                count = last - first + 1
                outputs = -9, w, *self.padded(self.blank(n, count)), self.integers(2 * n)
                got = self.with_workspace(
                    *(f"{prefix}evr", jobz, which, uplo, n, *given, zero, zero, first, last, zero),
                    *outputs,
                    spaces="Work Rwork Iwork",
                    destroyed=[4, 12, 15],
                    phases=[13],
                )
                self.assert_close(got[12][:count], np.linalg.eigvalsh(a)[first - 1 : last])
                if jobz == "v":
                    assert_pairs(got[12][:count], got[13][:n, :count], np.eye(n))

    def svd(self, m, n):
        a, k = self.conditioned(m, n), min(m, n)
        outputs = self.blank(k + 1, real=True), *self.padded(self.blank(m, m))
        arguments = m, n, *self.padded(a), *outputs, *self.padded(self.blank(n, n))
        for jobs in ["A", "S", "O", "N", "AA", "SS", "OS", "AO", "NA", "SN", "NN"]:
            name, spaces = ("gesvd", "Work rwork") if jobs[1:] else ("gesdd", "Work rwork iwork")
            at = len(jobs) + 2
            got = self.with_workspace(
                name, *jobs, *arguments, spaces=spaces, destroyed=[at], phases=[at + 3, at + 5]
            )
            left, right = ("OS" if m >= n else "SO") if jobs == "O" else jobs[0] + jobs[-1]
            u = got[at if left == "O" else at + 3][:m, : m if left == "A" else k]
            vh = got[at if right == "O" else at + 5][: n if right == "A" else k, :n]
            if left != "N":
                self.assert_close(u.conj().T @ u, np.eye(u.shape[1]))
            if right != "N":
                self.assert_close(vh @ vh.conj().T, np.eye(len(vh)))
            if "N" not in jobs:
                self.assert_close(u[:, :k] * got[at + 2][:k] @ vh[:k], a)

    def least_squares(self, m, n):
        k, b = min(m, n), self.random(m, 2)
        for rcond in -1, 0.777:
            a = self.conditioned(m, n)
            got = self.with_workspace(
                *("gelsd", m, n, 2, *self.padded(a), *self.padded(b, rows=n)),
                *(self.blank(k + 1, real=True), self.real.type(rcond), -9),
                spaces="Work rwork iwork",
                destroyed=[3],
                phases=[5],
            )
            x, rest = got[5][:n, :2], got[5][n:m, :2]
            error = abs(x - np.linalg.lstsq(a, b, rcond)[0]).max()
            assert error <= self.tolerance * (k if rcond > 0 else 4)
            if m > n == got[9]:
                self.assert_close((abs(rest) ** 2).sum(0), (abs(b - a @ x) ** 2).sum(0))

    def failures(self):
        """The local library must report these, with its own `info` and partial results."""
        n, pivots = 40, self.integers(40)
        twice, zero, nan, indefinite = (self.definite(n) for _ in range(4))
        twice[31], zero[:, 9], nan[20, 3], indefinite[17, 17] = twice[4], 0, np.nan, -1
        b = self.padded(self.random(n, 1))
        for a in twice, zero, nan:
            self.compare("gesv", n, 1, *self.padded(a), pivots, *b, -9, sent=False)
        assert self.compare("getrf", n, n, *self.padded(zero), pivots, -9, sent=False)[-1] == 10
        assert self.compare("potrf", "L", n, *self.padded(indefinite), -9, sent=False)[-1] == 18
        assert self.compare("potrf", "L", n, *self.padded(np.ones((n, n))), -9, sent=False)[-1] == 2
        assert self.compare("potri", "U", n, *self.padded(zero), -9, sent=False)[-1] == 10
        assert self.compare("potrf", "X", n, *self.padded(twice), -9, sent=False)[-1] == -1
        assert self.compare("getrf", n, n, twice, n - 1, pivots, -9, sent=False)[-1] == -4
        pivots[:] = np.arange(1, n + 2)
        short = self.blank(n), n - 1
        assert self.compare("getri", n, indefinite, n, pivots, *short, -9, sent=False)[-1] == -6
        nothing, one = self.scalar(0j), self.scalar(1 + 0j)
        self.compare("gemm", "N", "N", n, n, n, nothing, nan, n, nan, n, one, zero, n, sent=False)


if __name__ == "__main__":
    routines = Routines(*sys.argv[1:])
    for shape in SHAPES:
        for family in "products", "lu", "cholesky", "eigenvalues", "svd", "least_squares":
            getattr(routines, family)(*shape)
    routines.failures()
