"""Keeps a sensor's resident memory small, for a Pi with 512 MB."""

import ctypes
import mmap
import re
import sys
from pathlib import Path

import numpy as np

from facewire_common.codec import embedding_codec

# In /proc/self/smaps: a read-only mapping of a shared library, and the kilobytes of it that the loader modified.
_LIBRARY_MAPPING = re.compile(
    rb"^(\w+)-(\w+) r-.p .*\.so(?:\.[\d.]+)?\n(?:[A-Z].*\n)*?Anonymous: +(\d+)",
    re.MULTILINE,
)


def initialise_jit() -> None:
    """Initialise numba before the models load, so that their memory peaks do not coincide."""
    # numba imports SciPy's BLAS if it is installed. No kernel here calls it, and it takes 12 MB.
    sys.modules.setdefault("scipy.linalg.cython_blas", None)  # type: ignore[arg-type]
    embedding_codec(2).encode(np.ones(2, np.float32))
    release_memory()


def release_memory() -> None:
    """Return freed heap to the system, and unmap the libraries' code, most of which ran only while loading."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)
    for start, end, written_kb in _LIBRARY_MAPPING.findall(Path("/proc/self/smaps").read_bytes()):
        # A page that was never written to is read back from the file, if it is needed again.
        if written_kb == b"0":
            span = ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(int(end, 16) - int(start, 16))
            libc.madvise(*span, mmap.MADV_DONTNEED)
