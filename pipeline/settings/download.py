"""Settings of DownloadImages."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class DownloadSettings(Group):
    """Photos"""

    download_threads: int = setting(32, "Photos fetched at once", minimum=1, fingerprinted=False)
