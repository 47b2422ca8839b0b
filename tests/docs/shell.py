"""A bash in which the documented commands run as they are written, offline."""

import json
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.docs import forking, launcher
from tests.docs.markdown import ROOT

_PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


@contextmanager
def quick_programs(folder: Path, hub: Path) -> Iterator[dict[str, str]]:
    """Start `forking.py` and put its launchers in `folder`. Yield an environment in which they are found first."""
    for program in forking.PROGRAMS:
        start = shlex.join([sys.executable, "-S", launcher.__file__, program])
        (folder / program).write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        (folder / program).chmod(0o755)
    launchers_end, servers_end = socket.socketpair()
    environment = os.environ | {
        "PATH": os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "FORKING_SOCKET": str(launchers_end.fileno()),
        "HF_HUB_CACHE": str(hub),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "MAKEFLAGS": "",  # `make test` would hand its own down to a page's `make`
    }
    command = [sys.executable, "-P", forking.__file__, str(servers_end.fileno())]
    # Python learns at its start whether its output can seek, so the server gets a pipe, as its forks will.
    server = subprocess.Popen(command, env=environment, pass_fds=[servers_end.fileno()], stdout=subprocess.PIPE)
    servers_end.close()
    with server, launchers_end:
        yield environment


class Shell:
    """It keeps its folder and its exported variables from one command to the next."""

    def __init__(self, folder: Path, environment: dict[str, str]):
        packages = folder / ".packages"
        self._state = folder / ".environment.json"
        self._environment = environment | {
            "PWD": str(folder),
            "HOME": str(folder / "home"),
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(packages)]),
            # A page's `pip install` downloads nothing, and leaves the tests' own environment alone.
            "PIP_TARGET": str(packages),
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
        }

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        """Run a command, which must succeed."""
        save_state = f"{shlex.join([sys.executable, '-S', '-c', _PRINT_ENVIRONMENT])} > {shlex.quote(str(self._state))}"
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f"{command}\n{save_state}"],
            cwd=self._environment["PWD"],
            env=self._environment,
            pass_fds=[int(self._environment["FORKING_SOCKET"])],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"`{command}` exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
        self._environment = json.loads(self._state.read_text())
        return done
