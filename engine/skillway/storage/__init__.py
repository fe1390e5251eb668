"""The only SQL: typed repositories over one database, and the files of runs."""
