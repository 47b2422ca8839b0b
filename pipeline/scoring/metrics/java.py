"""Whether METEOR can run. Light to import, so that a task can put the answer in its fingerprint."""

import subprocess


def has_java() -> bool:
    """Finding `java` on the path is not enough: macOS has one that only offers to install Java."""
    try:
        return subprocess.run(["java", "-Xmx32m", "-version"], capture_output=True).returncode == 0
    except OSError:
        return False
