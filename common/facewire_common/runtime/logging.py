"""Configures the daemons' logs, as text or JSON lines. They refer to people by id: no pixels, features or secrets."""

import json
import logging
import os
import time
import traceback
from datetime import UTC, datetime

from facewire_common.errors import ConfigError

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _DuplicateFilter(logging.Filter):
    """Passes each distinct warning once a minute, so that a persistent fault cannot fill the log."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._minute = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._seen = minute, set()
        is_new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return is_new


def _format_traceback(error: BaseException) -> str:
    """The stack and the type. The message is omitted, since it may quote any value, such as a name."""
    if os.environ.get("FACEWIRE_DEBUG"):
        return "".join(traceback.format_exception(error)).rstrip()
    frames = "".join(traceback.format_tb(error.__traceback__))
    inner = (
        "".join(f"\n{_format_traceback(each)}" for each in error.exceptions)
        if isinstance(error, BaseExceptionGroup)
        else ""
    )
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__} (FACEWIRE_DEBUG=1 shows more){inner}"


def _get_error(record: logging.LogRecord) -> BaseException | None:
    return record.exc_info[1] if record.exc_info else None


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record)} {record.levelname} {record.getMessage()}"
        return line if (error := _get_error(record)) is None else f"{line}\n{_format_traceback(error)}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{
                key: value
                for key, value in vars(record).items()
                if key not in _STANDARD_ATTRIBUTES and isinstance(value, str | int)
            },
        }
        if (error := _get_error(record)) is not None:
            fields["error"] = _format_traceback(error)
        return json.dumps(fields)


def start_logging(*packages: str) -> None:
    """Warnings from everything and progress from `packages`, on standard error. Raises ConfigError."""
    style = os.environ.get("FACEWIRE_LOG") or "text"
    if style not in ("text", "json"):
        raise ConfigError(f"FACEWIRE_LOG is {style!r}; use text or json")
    handler = logging.StreamHandler()
    handler.addFilter(_DuplicateFilter())
    handler.setFormatter(_JsonFormatter() if style == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in packages:
        logging.getLogger(name).setLevel(logging.INFO)
