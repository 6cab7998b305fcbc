"""Times linalgd beside its floors and peers, in one run. Answers are checked outside the timing."""

import argparse
import sys
from importlib.util import find_spec

from bench import (
    arrays,
    custom,
    elements,
    files,
    indexing,
    kernels,
    loops,
    namespace,
    preload,
    process,
    programs,
    saved,
    sharing,
    small,
    sparse,
    stored,
    sweep,
    wire,
)
from bench.report import Table
from bench.run import FULL_SIZE, Run
from tests.service import Server

SECTIONS = {
    "wire": wire.measure,
    "small": small.measure,
    "files": files.measure,
    "arrays": arrays.measure,
    "stored": stored.measure,
    "programs": programs.measure,
    "loops": loops.measure,
    "saved": saved.measure,
    "xp": namespace.measure,
    "preload": preload.measure,
    "sharing": sharing.measure,
    "kernels": kernels.measure,
    "elements": elements.measure,
    "indexing": indexing.measure,
    "sparse": sparse.measure,
    "sweep": sweep.measure,
    "custom": custom.measure,
    "scaling": process.measure_scaling,
    "start": process.measure_start,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--backend", choices=["auto", "cuda", "cpu"], default="auto")
    parser.add_argument(
        "--size",
        type=int,
        choices=[FULL_SIZE >> i for i in range(5)],
        help="the side of the matrices that are sent, which all other large sizes follow; "
        f"by default {FULL_SIZE} on a GPU and {FULL_SIZE // 4} on the CPU",
    )
    parser.add_argument("--repeats", type=int, default=21)
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; there are {', '.join(SECTIONS)}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    table = Table()
    for i, name in enumerate(options.sections or SECTIONS):
        with Server("--backend", options.backend, "--log", "none") as server:
            about = server.get("/v1/devices")
            gpu = about["backend"] == "cuda"
            if gpu and not (find_spec("torch") and find_spec("cupy")):
                parser.error("a GPU's peers are missing: .venv/bin/pip install torch cupy-cuda13x")
            if i == 0:
                print(f"{about['devices'][0]['name']}; {about['versions']}")
            print(f"\n== {name}")
            size = options.size or (FULL_SIZE if gpu else FULL_SIZE // 4)
            table.judged = gpu and size == FULL_SIZE
            table.judges_cpu = not gpu and size == FULL_SIZE // 4
            SECTIONS[name](Run(server, table, gpu, size, options.repeats))
    if table.missed:
        print(f"\nTargets missed: {table.missed}")
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main())
