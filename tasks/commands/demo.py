"""The last step of `make demo`. It runs `joganic desk` on the sample story, and then prints the report's path."""

import sys
from pathlib import Path

from pipeline import sample
from tasks import cli
from tasks.report import Report

_OUT = Path("demo")


def main() -> int:
    print("\nThe desk, with no training, on three public-domain photos and a model-written story:\n", flush=True)
    story, photos = sample.STORY / "story.md", sample.STORY / "photos"
    status = cli.main(["desk", str(story), str(photos), "--out", str(_OUT), "--credit-style", "({credit})"])
    print(f"\nThe report on the run that was trained on the sample is {Report(preset='newsroom').document}")
    return status


if __name__ == "__main__":
    sys.exit(main())
