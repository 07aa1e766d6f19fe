"""Another process's resident memory, or 0 once it has ended. Linux only."""

import re
from contextlib import suppress
from pathlib import Path


def read_resident_mb(pid: int) -> int:
    return _read_status_mb(pid, "VmRSS")


def read_peak_mb(pid: int) -> int:
    """Unlike getrusage's, this peak is reset at exec."""
    return _read_status_mb(pid, "VmHWM")


def _read_status_mb(pid: int, field: str) -> int:
    with suppress(OSError):
        if match := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return round(int(match[1]) * 1024 / 1e6)
    return 0
