"""Polling for a condition that another thread or process will meet."""

import inspect
import time


def wait_until(condition, timeout_s=60, *, description=None, interval_s=0.02):
    """Return the first truthy result of `condition()`. A timeout reports `description` or its source."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise AssertionError(f"timed out after {timeout_s} s waiting for {description or _get_source(condition)}")
        time.sleep(interval_s)
    return result


def _get_source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else repr(condition)
