"""No operation goes without a numerical test, or without a place in the manual."""

import importlib
import re
from pathlib import Path

from tests.service import ROOT


def test_every_operation_has_a_numerical_test(cpu_server):
    judged = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        for name, test in vars(importlib.import_module(f"tests.http.{path.stem}")).items():
            marks = getattr(test, "pytestmark", []) if name.startswith("test_") else []
            judged.update(op for mark in marks if mark.name == "judges" for op in mark.args)
    assert judged == set(cpu_server.get("/v1/stats")["operations"])


def test_every_operation_and_field_is_in_the_manual(cpu_server):
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    quoted = set(re.findall(r"`(\w+)`", manual))
    for path, item in cpu_server.get("/openapi.json")["paths"].items():
        if "x-example-result" in item.get("post", {}):
            body = item["post"]["requestBody"]["content"]["application/json"]["schema"]
            assert {path.removeprefix("/v1/"), *body["properties"]} <= quoted
