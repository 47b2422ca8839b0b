"""Reads photos and their metadata, and stores a small copy of each photo of a build (the task DownloadImages).

`stage` finds the photos that are not stored yet and queues them in a `backlog`. The `scheduler` then gets them from
the web, a `folder` or a `tar` archive. `prepare` converts each one, `metadata` reads its tags, and `results` caches it.
"""
