"""Settings of DownloadImages, which also govern the fetching of article pages."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class DownloadSettings(Group):
    """Photos"""

    # These only permit a request, and do not change the photo that it brings.
    not_in_store_name = ("obey_robots", "allow_private_hosts", "allow_outside_paths")

    photo_side: int = setting(
        256, "Pixels that a stored photo keeps on its shorter side", minimum=32, maximum=2048, before=256
    )
    download_threads: int = setting(32, "Photos fetched at once", minimum=1, maximum=512, fingerprinted=False)
    host_connections: int = setting(8, "Requests to one host at once", minimum=1, maximum=512, fingerprinted=False)
    download_timeout: float = setting(
        30.0,
        "Seconds for one response, from connecting to its last byte",
        minimum=0.1,
        maximum=3600,
        fingerprinted=False,
    )
    download_attempts: int = setting(
        3, "Tries of a URL that times out, breaks off or gets 429 or 5xx", minimum=1, maximum=20, fingerprinted=False
    )
    retry_failed: bool = setting(False, "Try again every photo that has failed", fingerprinted=False)
    obey_robots: bool = setting(True, "Follow robots.txt and X-Robots-Tag; turn off only for a site of your own")
    allow_private_hosts: bool = setting(
        False, "Fetch from private, loopback and link-local addresses too; only for a source that you trust"
    )
    allow_outside_paths: bool = setting(
        False, "Read photos whose path or link leads out of the source's folder; only for a source that you trust"
    )
