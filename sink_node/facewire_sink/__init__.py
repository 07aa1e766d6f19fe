"""The server: ingest, recognition, the event log and the REST API."""
