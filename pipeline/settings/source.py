"""Settings of Ingest."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class SourceSettings(Group):
    """Source"""

    source: str = setting("", "File or folder to import; the built-in sample if empty", fingerprinted=False)
    limit: int = setting(0, "Take a stable subset of this many articles; 0 takes all", minimum=0)
    images: str = setting("", "Folder or tar archive of the photos, if not beside the source", fingerprinted=False)
