"""Reading what several steps are given: text files, tables, stories and pages. `ingest` reads whole archives."""
