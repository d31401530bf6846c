"""The database, which is the daemon's only state.

Each module holds the queries of one subject as functions of a `Transaction`, so that callers
decide what commits together.
"""
