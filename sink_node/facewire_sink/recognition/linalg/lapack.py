"""LAPACK's eigendecomposition, in place, in single precision, with the GIL released.

SciPy's wrapper holds the GIL for the whole call, which would stall ingest and the API for many seconds. NumPy's
releases it, but works on a copy in double precision, at twice the time and more than twice the memory.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

# Loaded now, since a limit on BLAS threads reaches only the libraries that are loaded, and SciPy has its own.
from scipy.linalg import cython_lapack

from facewire_common.datatypes import Floats


def eigendecompose(matrix: Floats) -> Floats:
    """Overwrite a symmetric matrix with its eigenvectors, one to a row, and return their eigenvalues, ascending."""
    order = len(matrix)
    if matrix.dtype != np.float32 or matrix.shape != (order, order) or not matrix.flags.carray:
        raise ValueError("LAPACK needs a square, contiguous, writable float32 matrix")
    values, status = np.empty(order, np.float32), np.zeros(1, np.int32)
    # The documented minimum workspace, plus space for the blocked routines that it calls.
    work, indices = np.empty(2 * order**2 + 128 * order + 8192, np.float32), np.empty(5 * order + 3, np.int32)
    arguments = (b"V", b"L", order, matrix, order, values, work, len(work), indices, len(indices), status)
    arrays = [np.array(value, np.int32) if isinstance(value, int) else np.asarray(value) for value in arguments]
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    ssyevd = prototype(get_cython_function_address(cython_lapack.__name__, "ssyevd"))
    ssyevd(*(array.ctypes.data for array in arrays))
    if status[0]:
        raise np.linalg.LinAlgError(f"the eigendecomposition failed with status {status[0]}")
    return values
