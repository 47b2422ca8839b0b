"""Settings of Ingest and DownloadImages. Those of downloading also govern the fetching of article pages."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting


@dataclass(frozen=True, kw_only=True)
class SourceSettings(Group):
    """Source"""

    source: str = setting(
        "",
        "The file or folder to import, or `nyt-api`. If empty, it is the built-in sample of invented stories",
        fingerprinted=False,
    )
    format: str = setting(
        "", "The source's format, as in `csv` or `wordpress`; recognised from its content if empty", fingerprinted=False
    )
    images: str = setting("", "Folder or tar archive of the photos, if not beside the source", fingerprinted=False)
    limit: int = setting(0, "Take a stable subset of this many articles; 0 takes all", minimum=0)
    columns: str = setting("", "The table's column for each field, as in `article=Story,caption=Cutline`")
    encoding: str = setting(
        "",
        "The encoding of text files that are not in UTF-8, UTF-16 or Windows-1252, as in `cp1250` or `mac-roman`",
        before="",
    )
    date_order: str = setting(
        "auto", "How to read 01/02/2024; `auto` leaves such a date empty", choices=("auto", "mdy", "dmy")
    )
    keep_credits: bool = setting(False, "Leave photo credits at the end of captions")
    post_types: str = setting(
        "post", "The types in a WordPress export that are stories, as in `post,review`", before="post"
    )
    begin_date: str = setting("", "First day to take from the NYT API, as YYYY-MM-DD")
    end_date: str = setting("", "Last day to take from the NYT API")
    query: str = setting("", "Words to find with the NYT Article Search API; if empty, the Archive API is used")
    fetch_pages: str = setting(
        "auto",
        "Fetch each NYT article's page for its body; `auto` does so for `nyt-api`, not for saved replies",
        choices=("auto", "true", "false"),
    )
    api_address: str = setting("https://api.nytimes.com", "The NYT API, or a gateway that stands in for it")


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
