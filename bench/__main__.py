"""Times linalgd beside its floors and peers, in one run. Answers are checked outside the timing."""

import argparse
import sys

from bench import stored, wire
from bench.report import Table
from tests.service import Server


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--backend", choices=["auto", "cuda", "cpu"], default="auto")
    parser.add_argument(
        "--size",
        type=int,
        default=4096,
        help="the side of the matrices that are sent; stored ones have twice that",
    )
    parser.add_argument("--repeats", type=int, default=21)
    options = parser.parse_args()

    with Server("--backend", options.backend, "--log", "none") as server:
        about = server.get("/v1/devices")
        print(f"{about['devices'][0]['name']}; {about['versions']}")
        table = Table(judged=about["backend"] == "cuda" and options.size == 4096)
        wire.measure(server, table, options.size, options.repeats)
        stored.measure(server, table, 2 * options.size, options.repeats)
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main())
