"""Builds docker/Dockerfile from a fresh clone, and runs it, with no engine and no registry.

The base is Debian as debootstrap makes it. For the CUDA stages, which take minutes and are built
only if LINALGD_CUDA_IMAGE is set, this machine's toolkit is mounted into that.
"""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.http.checks import eventually
from tests.service import ROOT, Caller, children
from tests.tools import answers, assert_solves, free_ports, run, running

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")

TOOLKIT = Path("/usr/local/cuda")


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """The command, with a store of its own that holds the image localhost/base."""
    folder = tmp_path_factory.mktemp("images")
    command = "buildah", "--root", folder / "store", "--runroot", folder / "run"
    run("debootstrap", "--variant=minbase", "bookworm", folder / "base")
    container = run(*command, "from", "scratch").strip()
    run(*command, "add", container, folder / "base", "/")
    run(*command, "commit", "--rm", container, "base")
    yield command
    run(*command, "rm", "--all")
    subprocess.run(["umount", "--quiet", folder / "store/overlay"], check=False)
    run("rm", "-rf", "--one-file-system", folder)


class Container:
    """Of an image built for it. Its root is read-only."""

    def __init__(self, buildah, target, folder, mounts=(), arguments=()):
        self.buildah, self.options = buildah, ["--isolation", "chroot", *mounts]
        bases = [f"{name}_BASE=localhost/base" for name in ["CPU", "CUDA", "CUDA_BUILD"]]
        run("git", "clone", "--quiet", ROOT, folder)
        run(
            *(*buildah, "bud", *self.options, "--format", "docker", "--target", target),
            *(f"--build-arg={each}" for each in [*bases, *arguments]),
            *("--file", "docker/Dockerfile", "--tag", target, "."),
            cwd=folder,
        )
        self.config = json.loads(run(*buildah, "inspect", target))["Docker"]["config"]
        self.name = run(*buildah, "from", "--pull-never", target).strip()
        self.root = Path(run(*buildah, "mount", self.name).strip())
        # What buildah itself writes, which an engine also provides.
        (self.root / "etc/hosts").touch()
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", self.root / "run")
        run("mount", "-o", "remount,bind,ro", self.root)

    def command(self, *words, options=(), **env):
        variables = [f"--env=LINALGD_{name.upper()}={text}" for name, text in env.items()]
        return *self.buildah, "run", *self.options, *options, *variables, self.name, "--", *words

    def run(self, *words, **env):
        return subprocess.run(self.command(*words, **env), capture_output=True, text=True)

    @contextlib.contextmanager
    def serving(self, options=(), **env):
        """Ends it as an engine does, with SIGTERM to the entry point, which must exit 0."""
        (port,) = free_ports(1)
        env |= {"listen": f"127.0.0.1:{port}", "api_key": "key"}
        check = self.config["Healthcheck"]["Test"][1:]
        assert self.run(*check, **env).returncode == 1
        with running(*self.command(*self.config["Entrypoint"], options=options, **env)) as process:
            eventually(lambda: answers(port, "/readyz"))
            entry = first_in_container(process.pid)
            try:
                assert self.run(*check, **env).returncode == 0
                yield Caller(port, key="key")
            finally:
                os.kill(entry, signal.SIGTERM)
            assert process.wait(30) == 0


def first_in_container(pid):
    while "buildah" in Path(f"/proc/{pid}/comm").read_text():
        (pid,) = children(pid)
    assert Path(f"/proc/{pid}/comm").read_text() == "linalgd\n"
    return pid


@pytest.fixture(scope="module")
def cpu(buildah, tmp_path_factory):
    return Container(buildah, "cpu", tmp_path_factory.mktemp("clone"))


def test_the_cpu_image_solves_as_no_root_on_a_read_only_file_system(cpu):
    assert cpu.run("id", "-u").stdout == "65532\n"
    assert "Read-only" in cpu.run("touch", "/tmp/x").stderr
    assert not (cpu.root / "usr/bin/gcc").exists()
    with cpu.serving() as caller:
        assert_solves(caller)


def test_the_image_does_not_start_without_a_key(cpu):
    ended = cpu.run(*cpu.config["Entrypoint"])
    assert ended.returncode == 2
    assert "--no-auth" in ended.stderr


def test_a_volume_keeps_tensors_between_containers(cpu, tmp_path):
    owner = (cpu.root / "var/lib/linalgd").stat()
    os.chown(tmp_path, owner.st_uid, owner.st_gid)  # as an engine does to a new volume
    volume = [f"--volume={tmp_path}:/var/lib/linalgd"]
    with cpu.serving(volume, data_dir="/var/lib/linalgd") as caller:
        caller.put("x?persist=true", 7)
    with cpu.serving(volume, data_dir="/var/lib/linalgd") as caller:
        assert caller.fetch("x") == 7


def test_the_package_has_the_manual_and_a_valid_unit(cpu):
    files = cpu.run("dpkg", "--listfiles", "linalgd").stdout.split()
    unit = "/usr/lib/systemd/system/linalgd.service"
    assert {"/usr/bin/linalgd", "/usr/share/doc/linalgd/docs/running.md", unit} <= set(files)
    clients = {"linalgd.h", "linalgd.pc", "liblinalgd.so", "liblinalgd-preload.so"}
    assert clients <= {Path(file).name for file in files}
    loaded = cpu.run("env", "LD_PRELOAD=liblinalgd-preload.so liblinalgd.so.0", "true")
    assert (loaded.returncode, loaded.stderr) == (0, "")
    command = (
        "systemd-analyze",
        "verify",
        f"--root={cpu.root}",
        "--recursive-errors=no",
        "linalgd.service",
    )
    assert run(*command) == ""


@pytest.mark.skipif("LINALGD_CUDA_IMAGE" not in os.environ, reason="LINALGD_CUDA_IMAGE is not set")
def test_the_cuda_image_fails_without_a_gpu_unless_told_otherwise(buildah, tmp_path):
    mounts = [f"--volume={TOOLKIT.resolve()}:{TOOLKIT}:ro"]
    if "PIP_CERT" in os.environ:  # the build fetches cuDSS, so it must trust what pip trusts here
        (tmp_path / "pip.conf").write_text("[global]\ncert = /etc/pip.pem\n")
        mounts += [f"--volume={os.environ['PIP_CERT']}:/etc/pip.pem:ro"]
        mounts += [f"--volume={tmp_path}/pip.conf:/etc/pip.conf:ro"]
    cuda = Container(buildah, "cuda", tmp_path / "clone", mounts, ["CUDA_ARCHITECTURES=90"])
    assert "CUDA and CPU" in cuda.run("linalgd", "--version").stdout
    assert "/linalgd/libcudss.so.1" in cuda.run("ldd", "/usr/bin/linalgd").stdout
    assert "is started by linalgd" in cuda.run("linalgd-worker").stderr
    ended = cuda.run(*cuda.config["Entrypoint"], api_key="key", listen="127.0.0.1:0")
    assert ended.returncode == 1
    assert "--backend is cuda, and no GPU works" in ended.stderr
    with cuda.serving(backend="cpu") as caller:
        assert_solves(caller)
