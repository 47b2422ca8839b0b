"""DownloadImages: a small copy of every photo, from the web, a folder or a tar archive."""
