"""All of the sink's SQL. Functions take a connection, so that callers choose what commits together.

Upserts are built with PostgreSQL's `insert`. SQLite has the same syntax, and its dialect compiles them too.
"""
