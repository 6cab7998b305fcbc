"""Runs programs on the C client or under the preload library, and spoils their connections."""

import contextlib
import functools
import re
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.service import BUILD, ROOT, without_proxy
from tests.tools import run

PRELOAD = (BUILD / "liblinalgd-preload.so").resolve()
SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
BLAS, LAPACK = SYSTEM / "blas", SYSTEM / "lapack"


@functools.cache
def preloading():
    """A sanitized library needs its runtime first, and that runtime's dlopen ignores RUNPATH."""
    runtime = re.findall(r"=> (\S+/libasan\S+)", run("ldd", PRELOAD))
    variables = {"LD_PRELOAD": " ".join([*runtime, str(PRELOAD)])}
    if runtime:
        variables |= {"LD_LIBRARY_PATH": str(PRELOAD.parent), "ASAN_OPTIONS": "detect_leaks=0"}
    return variables


def environment(url, **variables):
    """Sends and traces every call. An empty variable is unset."""
    own = {"LINALGD_URL": url, "LINALGD_MIN_SIDE": "0", "LINALGD_TRACE": "1"}
    return without_proxy(**own | preloading() | {"OPENBLAS_NUM_THREADS": "1"} | variables)


def run_preloaded(url, *command, given=None, cwd=ROOT, **variables):
    """Gives what a command that must succeed prints, and its lines on standard error."""
    ended = subprocess.run(
        [str(word) for word in command],
        input=given,
        env=environment(url, **variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout[-3000:] + ended.stderr[-3000:]
    return ended.stdout, ended.stderr.splitlines()


def done_remotely(lines):
    return Counter(line.split()[1] for line in lines if line.endswith("on the server"))


class Session:
    """Python under the preload library, which runs one statement at a time."""

    LOOP = "import sys\nfor line in sys.stdin: exec(eval(line)); print('done', flush=True)"

    def __init__(self, url, setup, **variables):
        self.folder = tempfile.TemporaryDirectory()
        self.log, self.seen = Path(self.folder.name) / "log", 0
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", self.LOOP],
                env=environment(url, **variables),
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.run(setup)

    def run(self, code):
        """Gives the lines that it wrote on standard error."""
        print(repr(code), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n", self.log.read_text()[-3000:]
        lines = self.log.read_text().splitlines()[self.seen :]
        self.seen += len(lines)
        return lines

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        self.folder.cleanup()


class Relay:
    """Passes bytes to and from a server. `spoil` may change those of replies; None closes."""

    def __init__(self, server):
        self.behind, self.spoil, self.bytes_per_second = server.port, None, None
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets, self.received, self.delay = [], b"", 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.behind))
                self.sockets += [near, far]
                for ends in (near, far, False), (far, near, True):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, target, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not is_reply:
                    self.received = self.received[-(1 << 20) :] + data
                elif self.spoil and (data := self.spoil(data)) is None:
                    break
                time.sleep(self.delay)
                if self.bytes_per_second:
                    time.sleep(len(data) / self.bytes_per_second)
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in [self.listener, *self.sockets]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
