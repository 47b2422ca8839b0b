"""The documented commands that no test runs. Their flags are still checked."""

# Each key is a part of one or more commands, and its value is the reason.
NOT_RUN = {
    "make test": "It would run these tests again.",
    "make cuda": "It needs a GPU and the network.",
    "make bench": "It is a measurement of speed.",
    "python -m benchmarks.captions": "It is a measurement.",
    "python -m benchmarks.witnesses": "It is a measurement.",
    "python -m benchmarks.planted": "It takes minutes. tests/test_planted.py runs its quick form.",
    "--device cuda": "It needs a GPU and the whole data set.",
    "--source nyt-api": "It needs the network and a key.",
    "dask scheduler": "It needs a cluster.",
    "dask worker": "It needs a cluster.",
    "--cluster tcp://": "It needs a cluster.",
}


def is_run(command: str) -> bool:
    return not any(part in command for part in NOT_RUN)
