"""Opens single-threaded ONNX Runtime sessions."""

import os
from typing import Any

from facewire_common.errors import ModelLoadError


def open_session(model: bytes) -> Any:
    """An ONNX Runtime session that works in its caller's thread, for any number of callers."""
    # Its official builds send telemetry unless this is set first, which a metered link or a private site cannot allow.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # A memory pattern is cached for each input size, and the detector's input sizes are unbounded.
    options.enable_mem_pattern = False
    options.log_severity_level = 4  # Failures are raised as exceptions.
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise ModelLoadError(f"ONNX Runtime cannot load it ({str(error).strip()})") from None
    # The wrapper keeps the file's bytes only so that it can fall back to another execution provider.
    session.disable_fallback()
    session._model_bytes = None
    return session
