"""Kills, a full disk, rival builds, workers and clusters."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import luigi
import pytest
from distributed import Client, LocalCluster

from benchmarks.kill_builds import rounds
from pipeline.runtime.cluster import connect
from pipeline.runtime.workspace import compute_missing
from tests.building import Desk, assert_same_features
from tests.servers import in_turn, reply, serve, stall
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.upkeep.verify import verify

LUIGI = """
import luigi.cmdline, multiprocessing, sys
sys.argv[0] = "luigi"
multiprocessing.set_start_method({!r})
luigi.cmdline.luigi_run()
"""


def start(desk, task, *more, method="fork", **how):
    command = [sys.executable, "-c", LUIGI.format(method), "--module", "tasks", task, *desk.flags(), *more]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=desk.folder, **how)


def succeeds(process):
    log = process.communicate()[1]
    assert process.returncode == 0, log
    return True


@pytest.fixture
def empty(tmp_path):
    return Desk(tmp_path / "empty").furnish()


def test_killed_builds_resume_to_the_same_results(tmp_path):
    done = dict(rounds(tmp_path, 3, seed=0, only=("EncodeImages", "TrainDecoder", "GenerateCaptions")))
    assert list(done.values()) == [[]] * 3, done


@pytest.mark.parametrize(
    ("task", "limit"), [("Ingest", 2_000), ("DownloadImages", 30_000), ("EncodeArticles", 150_000)]
)
def test_a_write_that_fails_leaves_nothing_that_passes_for_complete(empty, task, limit):
    """The system's limit on a file's size fails a write part-way, as a full disk does."""
    full = start(empty, task, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    log = full.communicate()[1]
    assert full.returncode and "Traceback" not in log, log
    assert empty.task(task).built() is None and not verify(empty.data).faults
    assert empty.build(task)[task]


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_keeps_finished_work_and_leaves_nothing_behind(empty, tmp_path, workers):
    photo, stalled = reply((empty.source.parent / empty.records()[0]["image"]).read_bytes()), threading.Event()
    (scratch := tmp_path / "scratch").mkdir()
    with serve({"/p": in_turn(*[photo] * 6, lambda handler: (stalled.set(), stall(handler)))}) as server:
        empty.write([row | {"image": server.url(f"/p?{row['id']}")} for row in empty.records()])
        flags = ["--allow-private-hosts=true", "--host-connections=1", f"--workers={workers}"]
        build = start(empty, "DownloadImages", *flags, env=os.environ | {"TMPDIR": str(scratch)})
        assert stalled.wait(120)
        build.terminate()
        log = build.communicate()[1]  # which ends only once no worker holds the pipe
        assert build.returncode == 143 and "run the same command again" in log and "Traceback" not in log, log
        assert list(scratch.iterdir()) == []
        server.routes["/p"] = photo
        assert empty.build("DownloadImages", allow_private_hosts=True)["DownloadImages"] <= 9


def test_two_builds_at_once_repeat_nothing(desk, empty):
    rivals = [start(empty, "BuildFeatures"), start(empty, "BuildFeatures", "--limit=5")]
    assert all(map(succeeds, rivals))
    computed = Counter()
    for row in empty.executions():
        computed[row.stage] += row.computed
    stages = ("DownloadImages", "EncodeImages", "LabelComponents", "EncodeArticles")
    assert [computed[stage] for stage in stages] == [14, 14, 7, 7]
    assert not verify(empty.data).faults


def test_a_build_goes_on_when_a_rival_becomes_current(desk):
    displaced = desk.task(seed=1)
    desk.build("BuildFeatures", limit=3)
    assert luigi.build([displaced], local_scheduler=True)
    assert len(desk.samples()) == 6
    assert desk.build(seed=1) == {} and len(desk.samples()) == 14


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_luigi_and_loader_workers(desk, method):
    features, forced = desk.features(), "--force=EncodeImages,EncodeArticles"
    assert succeeds(start(desk, "TrainDecoder", "--workers=2", "--loader-workers=1", forced, method=method))
    assert_same_features(desk.features(), features)
    assert "TrainDecoder" not in desk.build()


def test_luigid(desk):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (desk.folder / "luigi.cfg").write_text(f"[core]\nlocal_scheduler=false\nscheduler_url=http://127.0.0.1:{port}\n")
    command = [Path(sys.executable).with_name("luigid"), "--address=127.0.0.1", f"--port={port}", "--state-path=state"]
    with subprocess.Popen(command, cwd=desk.folder, stderr=subprocess.PIPE, text=True) as luigid:
        try:
            assert any("Scheduler starting up" in line for line in luigid.stderr)
            threading.Thread(target=luigid.stderr.read, daemon=True).start()
            for date in ("2024-01-01", "2024-01-02"):  # the second time, luigid remembers the very same task as done
                desk.write([{**record, "date": date} for record in desk.records()])
                assert succeeds(start(desk, "BuildFeatures", "--workers=2"))
                assert [sample.date for sample in desk.samples().values()] == [date] * 14
        finally:
            luigid.kill()


def test_workers_share_the_cores():
    code = "from pipeline.runtime.cores import *; share_cores(cores())"
    code += "; import torch; print(torch.get_num_threads())"
    plain = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=plain) == "1\n"


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    ) as running:
        yield running


@dataclass(frozen=True)
class Fatal:
    """Answers with the time at which its model was loaded, and kills the first worker that meets item 20."""

    mark: Path
    chunk_size = 2

    @cached_property
    def model(self):
        return os.getpid(), time.time_ns()

    def __call__(self, numbers):
        if 20 in numbers and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [json.dumps([number, *self.model]).encode() for number in numbers]


def test_a_worker_killed_mid_run_loses_nothing(cluster, tmp_path):
    store, job = DataDir(tmp_path).store("numbers", "store"), Fatal(tmp_path / "killed")
    assert job.model[0] == os.getpid()  # which must not travel
    inputs = [(digest(number), number) for number in range(40)]
    assert (
        compute_missing(tmp_path, store, lambda: inputs, job, "Counting", "numbers", cluster.scheduler_address).computed
        == 40
    )
    numbers, processes, loads = zip(*(json.loads(store[key]) for key, _ in inputs), strict=True)
    assert job.mark.exists() and list(numbers) == list(range(40))
    assert os.getpid() not in processes and 2 <= len(set(processes)) == len(set(loads))


def test_a_worker_with_too_little_memory_is_refused(tmp_path):
    small = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "memory_limit": "3.9GB"}
    with (
        LocalCluster(dashboard_address=None, **small) as running,
        pytest.raises(JoganicError, match="--memory-limit 0"),
        connect(running.scheduler_address, str(tmp_path)),
    ):
        pass


def test_a_cluster_builds_what_one_machine_does(desk, empty, cluster):
    records = empty.records()
    routes = {f"/{row['image']}": reply((empty.source.parent / row["image"]).read_bytes()) for row in records}
    with serve(routes) as server, Client(cluster, set_as_default=False) as client:
        empty.write([{**row, "image": server.url("/" + row["image"])} for row in records[:6]] + records[6:])
        options = {"cluster": cluster.scheduler_address, "allow_private_hosts": True}
        done = empty.build("GenerateCaptions", **options)
        loaded = client.run(lambda: set(sys.modules))
    assert (done["DownloadImages"], done["EncodeArticles"], done["GenerateCaptions"]) == (14, 7, 8)
    jobs = {
        "pipeline.photos.scheduler",
        "spacy",
        "pipeline.features.image_encoders",
        "pipeline.drafting.drafter",
    }
    assert jobs <= set().union(*loaded.values())
    assert_same_features(empty.features(**options), desk.features())
    assert empty.drafts(**options) == desk.drafts()
