"""Checks the direction of includes, which folder uses which library, and that nothing is circular.

Run it in the repository's root, with the C and CUDA files as its arguments.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# Besides its own headers, a folder may include those under these folders.
MAY_INCLUDE = {
    "core": set(),
    "ops": {"core"},
    "program": {"ops", "core"},
    "engine": {"program", "ops", "core"},
    "formats": {"core"},
    "api": {"engine", "program", "ops", "formats", "core"},
    "cpu": {"core"},
    "kernels": {"core"},
    "gpu": {"kernels", "cpu/klu.h", "core"},
    "worker": {"engine/modules/protocol", "core"},
    "server": {"api", "engine", "program", "ops", "formats", "gpu", "cpu", "core"},
}

# Maps the start of a library's header names to the only folders that may include them.
LIBRARY_USERS = {
    r"microhttpd|gnutls": {"server"},
    r"jansson": {"api", "formats"},
    r"zlib": {"engine", "formats"},
    r"archive|csv|fast_float": {"formats"},
    r"cblas|lapacke|suitesparse": {"cpu"},
    r"cublas|cusolver|cusparse|cufft|cudnn|cudss": {"gpu"},
    r"cuda": {"gpu", "kernels", "worker"},
    r"nvrtc": {"gpu", "worker"},
    r"nvJitLink": {"worker"},
}

INCLUDE = re.compile(r'^ *# *include *(["<])([^">]+)', re.MULTILINE)
PACKAGE = Path("clients/python/linalgd")

# Maps each pair (user, used) to one line of source that makes the first depend on the second.
Edges = dict[tuple[Path, Path], str]


def is_allowed(folder: str, bracket: str, header: str) -> bool:
    if folder not in MAY_INCLUDE:
        return True
    if bracket == '"':
        return any(map(Path(header).is_relative_to, {folder, *MAY_INCLUDE[folder]}))
    return all(folder in users for name, users in LIBRARY_USERS.items() if re.match(name, header))


def imports(path: Path) -> Iterator[Path]:
    """Yields the package's files that `path` imports, wherever in it the statement stands."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            targets = [PACKAGE.parent.joinpath(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[node.level - 1] if node.level else PACKAGE.parent
            targets = [start.joinpath(*(node.module or "").split("."), a.name) for a in node.names]
        else:
            continue
        for target in targets:
            # The last name is either a module or something that its parent defines.
            files = (
                f"{t}{end}" for t in (target, target.parent) for end in (".py", "/__init__.py")
            )
            if found := next(filter(Path.is_file, map(Path, files)), None):
                yield found


def circles(kind: str, edges: Edges) -> Iterator[str]:
    """Describes circles, dropping one edge of each, until the graph has none."""
    users: dict[Path, list[Path]] = defaultdict(list)
    for user, used in edges:
        if user != used:
            users[used].append(user)
    while True:
        try:
            TopologicalSorter(users).prepare()
            return
        except CycleError as error:
            circle: list[Path] = error.args[1]
        causes = "".join(f"\n    {edges[pair]}" for pair in pairwise(circle))
        yield f"a circle of {kind}: {' -> '.join(map(str, circle))}{causes}"
        users[circle[1]].remove(circle[0])


def faults(sources: list[Path]) -> Iterator[str]:
    modules: Edges = {}
    folders: Edges = {}
    for path in sources:
        for bracket, header in INCLUDE.findall(path.read_text()):
            if not is_allowed(path.parts[0], bracket, header):
                yield f"{path}: {path.parts[0]}/ may not include {header}"
            if bracket == '"':
                cause = f"{path} includes {header}"
                modules[path.with_suffix(""), Path(header).with_suffix("")] = cause
                folders[path.parent, Path(header).parent] = cause
    yield from circles("modules", modules)
    yield from circles("folders", folders)
    files = sorted(PACKAGE.rglob("*.py"))
    yield from circles("imports", {(a, b): f"{a} imports {b}" for a in files for b in imports(a)})


def main() -> int:
    found = list(faults([Path(name) for name in sys.argv[1:]]))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
