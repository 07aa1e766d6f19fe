"""One-vs-all linear SVMs by the thesis's protocol: C = 1e5, on a precomputed kernel divided by its trace.

Few photos end up as support vectors. So scikit-learn is given a working set of likely ones, which grows until no photo
outside it breaks the margin. The answer is that of the whole problem, unless people overlap so much, as in a space of a
few components, that it passes the limits on time and memory below.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from facewire_common.datatypes import Floats, Ids
from facewire_sink.recognition.training.context import SINGLE_THREADED, ExecutionContext

THESIS_C = 1e5
STAGE = "Training SVMs"
_TOLERANCE = 1e-3
_APPROXIMATION_TOLERANCE = 0.03
_APPROXIMATION_SWEEPS = 30
_APPROXIMATION_MARGIN = 1.08
# A solve cannot be interrupted. Past this many iterations it starts again with a softer margin.
_MAX_ITERATIONS = 50_000
_SOFTENING = 30
# Past this many photos on either side, the working set is thinned evenly and solved once.
_MAX_SIDE = 3_000

warnings.filterwarnings("ignore", "Solver terminated early", module="sklearn")


class Solution(NamedTuple):
    coefficients: Floats
    bias: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Svms:
    person_ids: Ids
    coefficients: Floats
    """(people, n). A face's margins are these times its inner products with the training photos, plus the biases."""
    biases: Floats

    def rank(self, test_kernel: Floats) -> Ids:
        """The best person for each row of (m, n) inner products, centred as the training kernel was."""
        best: Ids = self.person_ids[(test_kernel @ self.coefficients.T + self.biases).argmax(axis=1)]
        return best


def solve(kernel: NDArray[np.float64], own: NDArray[np.bool_], costs: tuple[float, float]) -> Solution:
    """One SVM. `costs` are C for the others' photos and for the person's own."""
    # Imported here, in the training thread, because scikit-learn would add about a second to the sink's start.
    from sklearn import config_context
    from sklearn.svm import SVC

    model = SVC(
        kernel="precomputed",
        class_weight=dict(enumerate(costs)),
        tol=_TOLERANCE,
        max_iter=_MAX_ITERATIONS,
        random_state=0,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        model.fit(kernel, own.astype(np.int64))
    coefficients = np.zeros(len(own), np.float32)
    coefficients[model.support_] = model.dual_coef_[0]
    return Solution(coefficients, float(model.intercept_[0]), converged=not model.fit_status_)


def train_svms(kernel: Floats, labels: Ids, context: ExecutionContext = SINGLE_THREADED) -> Svms:
    """`kernel` is (n, n), of centred vectors, not yet divided by its trace. There must be two people or more."""
    kernel = np.ascontiguousarray(kernel, np.float32)
    labels = np.asarray(labels, np.int64)
    if kernel.shape != (len(labels), len(labels)):
        raise ValueError(f"a kernel of shape {kernel.shape} does not fit {len(labels)} labels")
    person_ids = np.unique(labels)
    # Dividing by the mean of the diagonal, with C over n, is the same problem and keeps numbers near 1.
    variance = max(float(np.trace(kernel)) / len(kernel), 1e-30)
    solved = context.map(STAGE, lambda person: _train_one(kernel, variance, labels == person), list(person_ids))
    coefficients, biases = zip(*solved, strict=True)
    return Svms(person_ids, np.array(coefficients) / np.float32(variance), np.array(biases, np.float32))


def _train_one(kernel: Floats, variance: float, own: NDArray[np.bool_]) -> tuple[Floats, float]:
    cost = THESIS_C / len(own)
    signs = np.where(own, np.float32(1), np.float32(-1))
    margins = signs * _approximate_decision_values(kernel, variance, signs, cost)
    # The estimate is approximate, so a person's own photos, which are few, are always in the working set.
    chosen = own | (margins <= np.maximum(_APPROXIMATION_MARGIN, margins[~own].min()))
    while True:
        sides = np.flatnonzero(chosen & own), np.flatnonzero(chosen & ~own)
        members = np.sort(np.concatenate([side[:: -(-len(side) // _MAX_SIDE)] for side in sides]))
        found, bias, converged = solve(_extract_submatrix(kernel, members, variance), own[members], (cost, cost))
        if not converged:
            cost /= _SOFTENING
            continue
        margins = signs * (_weigh_rows(kernel, members, found) / variance + bias)
        if len(members) < chosen.sum() or not (margins[~chosen] < 1 - _TOLERANCE).any():
            coefficients = np.zeros(len(own), np.float32)
            coefficients[members] = found
            return coefficients, bias
        chosen |= margins < _APPROXIMATION_MARGIN


@njit(cache=True, nogil=True, fastmath=True)
def _approximate_decision_values(kernel: Floats, variance: float, signs: Floats, cost: float) -> Floats:
    """Approximate each photo's decision value by dual coordinate descent, with a constant feature as the bias."""
    count = len(signs)
    duals, outputs = np.zeros(count), np.full(count, -1, np.float32)
    constant = 0.05
    for sweep in range(_APPROXIMATION_SWEEPS):
        # Early sweeps admit only the largest margin violations, most of which remain support vectors.
        entry = max(_APPROXIMATION_TOLERANCE, 0.7 * 0.6**sweep)
        moved = False
        for turn in range(count):
            # A prime stride, because photos come sorted by person.
            photo = turn * 104_729 % count
            slack = 1.0 - signs[photo] * outputs[photo]
            if abs(slack) < (_APPROXIMATION_TOLERANCE if duals[photo] else entry):
                continue
            row = kernel[photo]
            dual = min(max(duals[photo] + 1.3 * slack / (row[photo] / variance + constant), 0.0), cost)
            if dual != duals[photo]:
                change = (dual - duals[photo]) * signs[photo]
                gain, shift = np.float32(change / variance), np.float32(change * constant)
                for other in range(count):
                    outputs[other] += gain * row[other] + shift
                duals[photo], moved = dual, True
        if not moved and entry == _APPROXIMATION_TOLERANCE:
            break
    return outputs


@njit(cache=True, nogil=True)
def _extract_submatrix(kernel: Floats, members: NDArray[np.intp], variance: float) -> NDArray[np.float64]:
    part = np.empty((len(members), len(members)))
    gain = 1 / variance
    for rows_index in range(len(members)):
        row = kernel[members[rows_index]]
        for columns_index in range(len(members)):
            part[rows_index, columns_index] = row[members[columns_index]] * gain
    return part


@njit(cache=True, nogil=True, fastmath=True)
def _weigh_rows(kernel: Floats, members: NDArray[np.intp], weights: Floats) -> Floats:
    """`weights @ kernel[members]`, without copying the rows."""
    total = np.zeros(len(kernel), np.float32)
    for index in np.flatnonzero(weights):
        row, weight = kernel[members[index]], weights[index]
        for other in range(len(total)):
            total[other] += weight * row[other]
    return total
