"""The sink's commands. All but `sink` and `restore` are clients of the REST API."""
