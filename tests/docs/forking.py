"""Run `luigi`, `joganic` and `python` in forks of one process that has the slow libraries imported.

Importing them takes several times as long as a documented command does with minute models. None of the project's own
code is imported beforehand, so each command starts as it does for a user.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import socket
import sys
import traceback
from pathlib import Path

PROGRAMS = ("luigi", "joganic", "python")
SLOW_LIBRARIES = (
    "dask.dataframe",
    "gensim",
    "h5py",
    "httpx",
    "matplotlib.figure",
    "pyarrow.parquet",
    "scipy.optimize",
    "spacy.lang.en",
    "torch",
    "torch._dynamo",
    "torch.utils.tensorboard",
    "torchvision",
    "transformers.models.auto.image_processing_auto",
    "transformers.models.auto.modeling_auto",
    "transformers.models.bart.modeling_bart",
    "transformers.models.roberta.modeling_roberta",
    "transformers.models.siglip.modeling_siglip",
)


def _run_program(words: list[str]) -> None:
    match words:
        case ["python", "-m", module, *arguments]:
            sys.argv = [module, *arguments]
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["python", script, *arguments]:
            sys.argv = [script, *arguments]
            runpy.run_path(script, run_name="__main__")
        case [program, *arguments]:
            installed_script = str(Path(sys.executable).with_name(program))
            sys.argv = [installed_script, *arguments]
            runpy.run_path(installed_script, run_name="__main__")


def _exit_status(words: list[str]) -> int:
    """Run a program, and turn its end into a status as Python does."""
    try:
        _run_program(words)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _become(request: dict, streams: list[int]) -> None:
    """Take the launcher's place, run its program and exit."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[:0] = os.environ["PYTHONPATH"].split(os.pathsep)
    atexit._clear()
    status = _exit_status(request["words"])
    # An ordinary exit would spend most of a second on taking the libraries apart.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def serve(launchers: socket.socket) -> None:
    """Run one program at a time, until the tests close their end of the socket."""
    for library in SLOW_LIBRARIES:
        importlib.import_module(library)
    importlib.import_module("spacy").blank("en")  # its patterns are slow to compile, and Python keeps them
    gc.freeze()
    while streams := socket.recv_fds(launchers, 1, 3)[1]:
        request = json.loads(launchers.makefile().readline())
        child = os.fork()
        if child == 0:
            _become(request, streams)
        for stream in streams:
            os.close(stream)
        _, ending = os.waitpid(child, 0)
        launchers.sendall(f"{os.waitstatus_to_exitcode(ending)}\n".encode())


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
