"""Process-level services: logging, signals, systemd, private files and thread pools."""
