"""What a GPU's path needs, as far as a CPU can show it."""

import json
import multiprocessing
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from benchmarks.operations import operations_in_a_step
from pipeline import doctor
from pipeline.runtime import cores, hardware
from pipeline.runtime.hardware import Hardware
from pipeline.training import loop
from pipeline.training.loop import CHECKPOINT_SECONDS, checkpoint_interval
from tasks.cli import main
from warehouse.errors import JoganicError


def _claim(folder, replies, release):
    index, _lock = hardware.claim_card("abc", folder)
    replies.put(index)
    release.wait(30)


def test_workers_spread_over_the_cards_and_a_dead_one_frees_its_card(tmp_path):
    fork = multiprocessing.get_context("fork")
    replies, workers, taken = fork.Queue(), [], []
    for _ in range(5):
        workers.append(fork.Process(target=_claim, args=(tmp_path, replies, fork.Event())))
        workers[-1].start()
        taken.append(replies.get(timeout=30))
    workers[1].kill()
    workers[1].join()
    taken.append(hardware.claim_card("abc", tmp_path)[0])
    for worker in workers:
        worker.kill()
    assert taken == [0, 1, 2, 0, 1, 1]


def test_a_gpu_gets_its_own_card_and_no_attention_plans(monkeypatch):
    chosen = []
    monkeypatch.setattr(hardware, "_held_card", hardware._held_card.__wrapped__)
    monkeypatch.setattr(hardware, "claim_card", lambda uuids, folder: (uuids.index("card 1"), None))
    monkeypatch.setattr(torch.backends.cuda, "enable_cudnn_sdp", chosen.append)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=f"card {index}"))
    assert [str(each.device) for each in (Hardware(), Hardware(card=2))] == ["cuda:1", "cuda:2"]
    assert chosen == [1, False, 2, False]


def test_two_trainings_on_two_cards_each_take_all_four(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "_card_names", lambda: ["a", "b", "c", "d"])
    monkeypatch.setattr(hardware, "_lock_folder", lambda: tmp_path)
    first, _first_lock = hardware.claim_card("abcd", tmp_path)
    with hardware.holding_cards(torch.device("cuda", first), 2) as cards:
        second, _second_lock = hardware.claim_card("abcd", tmp_path)
        with hardware.holding_cards(torch.device("cuda", second), 2) as other_cards:
            assert (cards, other_cards) == ([0, 1], [2, 3])
    assert hardware.claim_card("abcd", tmp_path)[0] == 1


def test_a_memory_limit_that_stops_a_model_from_loading_is_named(tmp_path):
    code = """
import resource, sys, torch
from pipeline.runtime.cores import explaining_lack_of_memory
from warehouse.errors import JoganicError
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))
for load in (lambda: torch.UntypedStorage.from_file(sys.argv[1], False, 5 * 10**9), lambda: torch.empty(2 * 10**9)):
    try:
        with explaining_lack_of_memory():
            load()
    except JoganicError as error:
        print(error)
"""
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(5 * 10**9)  # It is sparse, and takes no room.
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "weights"], capture_output=True, text=True)
    assert done.stdout.count("`ulimit -d` allows only 4.0 GB") == 2, done.stderr
    with pytest.raises(RuntimeError, match="another fault"), cores.explaining_lack_of_memory():
        raise RuntimeError("another fault")


def test_a_gpu_that_cannot_be_used_is_never_passed_over_in_silence(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(hardware, "NVIDIA_DEVICE", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert Hardware().device.type == "cpu" and "make cuda" in caplog.text
    for device in ("cuda", "mps"):
        with pytest.raises(JoganicError, match="--device cpu"):
            Hardware(device).describe()


def test_a_stage_that_computes_nothing_needs_no_gpu(desk, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    desk.write(desk.records()[1:])
    assert desk.build("BuildFeatures", device="cuda")["EncodeImages"] == 0


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 8), ("250000 100000", 3), ("9900000 100000", 8)])
def test_a_containers_quota_limits_the_cores(quota, expected, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.delenv("JOGANIC_CORES", raising=False)
    monkeypatch.setattr(cores, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(cores, "_visible_cores", lambda: 8)
    assert cores.cores() == expected


@pytest.mark.parametrize(("megabytes", "expected"), [(64, 0), (200, 2), (1000, 4)])
def test_loaders_fit_the_shared_memory(megabytes, expected, monkeypatch, caplog):
    monkeypatch.setattr(loop, "free_shared_bytes", lambda: megabytes * 10**6)
    assert loop.loaders_that_fit(4, 19 * 10**6) == expected
    assert ("--shm-size" in caplog.text) == (expected < 4)


def test_slow_checkpoints_come_less_often():
    assert (checkpoint_interval(1), checkpoint_interval(60)) == (CHECKPOINT_SECONDS, 3000)


def test_training_ends_when_another_of_its_processes_dies():
    code = """
import multiprocessing, os, threading, time
from pipeline.training.distributed import watch
others = [multiprocessing.get_context("fork").Process(target=f, args=(x,)) for f, x in ((os._exit, 0), (os._exit, 7))]
for each in others:
    each.start()
watch(others, threading.Event(), 0.1)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and "status 7" in done.stderr


def test_a_step_launches_few_operations():
    counts = operations_in_a_step()
    assert counts["optimiser"] < 30 and counts["all"] <= 2800


def test_the_doctor_tries_everything_and_says_how_to_mend_it(tmp_path, capsys, monkeypatch):
    for name in ("http", "https", "all"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)
    command = ["doctor", "--preset=tiny", "--json", f"--data-dir={tmp_path / 'data'}"]
    assert main(command) == 0 and not (tmp_path / "data").exists()
    assert {"device", "precision", "disk", "models"} < {each["check"] for each in json.loads(capsys.readouterr().out)}

    (tmp_path / "data").write_text("A file")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(doctor, "has_java", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}")
        assert main([*command, f"--text-encoder={tmp_path}", "--spacy-model=absent"]) == 1
    output = capsys.readouterr().out
    found = {each["check"]: each for each in json.loads(output)}
    assert {name for name, each in found.items() if each["state"] == "failed"} == {"disk", "proxy", "models", "spaCy"}
    assert found["desk's models"]["state"] == "warning" and "siglip2" in found["desk's models"]["detail"]
    assert found["Java"]["state"] == "warning" and "secret" not in output
