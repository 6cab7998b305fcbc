"""scripts/check_includes.py catches each kind of fault in a small tree, and passes a sound one."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts/check_includes.py"
PACKAGE = "clients/python/linalgd"


def check(root: Path, files: dict[str, str]) -> tuple[int, str]:
    """Writes the files and checks them. A C file is given as the headers that it includes."""
    sources = [name for name in files if not name.endswith(".py")]
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        includes = "".join(f"#include {header}\n" for header in text.split())
        (root / name).write_text(includes if name in sources else text)
    ended = subprocess.run(
        [sys.executable, SCRIPT, *sources], cwd=root, capture_output=True, text=True
    )
    return ended.returncode, ended.stderr


def test_a_sound_tree_passes(tmp_path: Path) -> None:
    files = {
        "api/http/a.c": '"api/http/a.h" "api/json/b.h" "formats/npy.h" <jansson.h> <stdio.h>',
        "engine/run/run.c": '"program/program.h" "ops/dense/lu.h" <zlib.h>',
        "worker/main.c": '"engine/modules/protocol/tasks.h" "core/util.h"',
        "tests/unit/a.c": '"api/http/a.h" <jansson.h>',
        f"{PACKAGE}/__init__.py": "from .a import A",
        f"{PACKAGE}/a.py": "import json\nfrom . import b",
        f"{PACKAGE}/b.py": "from numpy import a",
    }
    assert check(tmp_path, files) == (0, "")


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("core/memory/a.c", '"ops/op.h"'),
        ("program/a.c", '"engine/engine.h"'),
        ("formats/a.c", '"ops/op.h"'),
        ("engine/a.c", '"formats/npy.h"'),
        ("worker/a.c", '"engine/modules/worker.h"'),
        ("engine/a.c", "<jansson.h>"),
        ("api/http/a.c", "<zlib.h>"),
    ],
)
def test_a_forbidden_include_fails(tmp_path: Path, source: str, header: str) -> None:
    message = f"{source}: {source.split('/')[0]}/ may not include {header[1:-1]}\n"
    assert check(tmp_path, {source: header}) == (1, message)


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("modules", {"gpu/a.c": "gpu/b.h", "gpu/b.cu": "gpu/c.h", "gpu/c.h": "gpu/a.h"}),
        ("folders", {"ops/x/a.c": "ops/y/b.h", "ops/y/c.c": "ops/x/d.h"}),
        ("folders", {"ops/a.c": "ops/x/b.h", "ops/x/c.c": "ops/d.h"}),
    ],
)
def test_a_circle_of_includes_is_printed(tmp_path: Path, kind: str, files: dict[str, str]) -> None:
    status, said = check(tmp_path, {name: f'"{header}"' for name, header in files.items()})
    first, *causes = said.splitlines()
    assert status == 1
    assert first.startswith(f"a circle of {kind}: ")
    assert sorted(causes) == [f"    {name} includes {header}" for name, header in files.items()]


@pytest.mark.parametrize(
    "statement",
    [
        "from .a import A",
        "from . import a",
        "from . import A",
        "import linalgd.a",
        "from linalgd.a import A",
        "if TYPE_CHECKING:\n    from .a import A",
        "def f():\n    from .a import A",
    ],
)
def test_a_circle_of_imports_is_printed(tmp_path: Path, statement: str) -> None:
    files = {"__init__": "from .a import A", "a": "from .b import B", "b": statement}
    status, said = check(tmp_path, {f"{PACKAGE}/{name}.py": text for name, text in files.items()})
    assert status == 1
    assert said.startswith("a circle of imports: ")
    assert f"{PACKAGE}/a.py imports {PACKAGE}/b.py" in said
