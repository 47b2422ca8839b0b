"""HTTP(S) requests to untrusted addresses, with limits on size, time and rate. Start at `fetcher.Fetcher`."""
