"""The manual's examples run, and its links lead somewhere."""

import re
import sys
from textwrap import dedent

import numpy as np
import pytest

from tests.service import ROOT, Server, without_proxy
from tests.tools import run

PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
MATRIX = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n"


def with_text(pattern):
    return [name for name, path in PAGES.items() if re.search(pattern, path.read_text(), re.M)]


def shell_blocks(page, starts):
    return re.findall(rf"^    (?:{starts}).*\n(?:    .*\n)*", page, re.M)


def aimed(text, server):
    return re.sub(r"(localhost|127\.0\.0\.1):8080", f"127.0.0.1:{server.port}", text)


@pytest.mark.parametrize("name", with_text("^ +curl "))
def test_every_curl_example_succeeds(name, tmp_path):
    page = PAGES[name].read_text()
    blocks = shell_blocks(page, "curl|cat >|printf|tar")
    assert "".join(blocks).count("    curl ") == page.count("  curl ")
    (tmp_path / "K.mtx").write_text(MATRIX)
    np.save(tmp_path / "f.npy", [6.0, 7.0])
    (tmp_path / "scale.cu").write_text("".join(re.findall(r"```cuda\n(.*?)```", page, re.S)))
    key = "secret" if "Bearer secret" in page else ""
    flags = "--backend", "cpu", "--allow-modules"
    script = 'curl() { command curl -sS --noproxy "*" --fail-with-body "$@"; }\n' + dedent(
        "".join(blocks)
    )
    with Server(*flags, env={"LINALGD_API_KEY": key}, program="linalgd_faulty") as server:
        said = run("bash", "-ec", aimed(script, server), cwd=tmp_path)
    for shown in re.findall(r'^    {("\w+": {"dtype".*?}),', page, re.M):
        assert shown in said


@pytest.mark.parametrize("name", with_text("^```python"))
def test_every_python_example_runs(name, tmp_path):
    run(
        "bash", "-ec", dedent("".join(shell_blocks(PAGES[name].read_text(), "cat >"))), cwd=tmp_path
    )
    code = "".join(re.findall(r"```python\n(.*?)```", PAGES[name].read_text(), re.S))
    with Server("--backend", "cpu") as server:
        run(
            sys.executable,
            "-W",
            "error::UserWarning",
            "-c",
            aimed(code, server),
            env=without_proxy(LINALGD_URL=server.url, SCIPY_ARRAY_API="1"),
            cwd=tmp_path,
        )
        assert re.search(" 20[01] ok ", server.log)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[name].read_text()):
        target = PAGES[name].parent / (file or name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
