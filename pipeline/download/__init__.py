"""Getting every photo of a source into the store, from the web, a folder or a tar archive."""

from pipeline.download.gathering import Gathered, gather_photos
from pipeline.download.places import local_stamps

__all__ = ["Gathered", "gather_photos", "local_stamps"]
