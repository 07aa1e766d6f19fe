"""Fits a codec to a gallery. These are pure functions of a TrainingSet, which caches their common results."""

import hashlib
from dataclasses import dataclass

import numpy as np

from facewire_common.codec import Codec, Method
from facewire_common.codec.codec import build_tables
from facewire_common.codec.projection import Projection, quantise_weights
from facewire_common.codec.tables import SHAPE_GRID, Distribution
from facewire_common.datatypes import Floats, Ids
from facewire_common.errors import ConfigError, ConflictError
from facewire_sink.recognition.calibration.impostor_scores import ImpostorTable
from facewire_sink.recognition.model import estimate_held_out_table
from facewire_sink.recognition.training.hard_negatives import l2_normalise
from facewire_sink.recognition.training.training_set import MAX_KERNEL_PEOPLE, MAX_KERNEL_PHOTOS, TrainingSet

THESIS_COMPONENTS = 3200
THESIS_STEP = 0.01

# The discriminant's default step spends this many bits a face, within these bounds for each component.
_BUDGET_BITS = 191
_COMPONENT_BITS = 2.3, 5.0
_BLOCK_COMPONENTS = 400
_SHAPE_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class CodecFit:
    codec: Codec
    person_ids: Ids
    """Those it was fitted to."""
    accuracy: float | None
    """Leave-one-out, of the best match. None if nobody has two photos."""
    bits_per_face: float
    """Expected. For pca it is that of the enrolled photos, and new ones usually cost less."""
    reduced: TrainingSet | None = None
    """For pca, the photos in the codec's space, with the work that training a matcher there can reuse."""


def check_request(training: TrainingSet, method: str, components: int | None, step: float | None) -> None:
    """Validate the parameters before any slow computation. Raises ConfigError or ConflictError."""
    people, photos = len(training.person_ids), len(training)
    if method not in ("pca", "discriminant"):
        raise ConfigError(f"there is no method {method!r}; use pca or discriminant")
    if step is not None and not 0 < step < np.inf:
        raise ConfigError(f"the step is {step:g}; use a number above 0")
    if people < 2:
        raise ConflictError(f"a codec is fitted to two people or more, and the gallery has {people}; enrol more first")
    if not training.fits_kernel:
        raise ConflictError(
            f"the gallery has {photos:,} photos of {people:,} people, and a fit takes at most {MAX_KERNEL_PHOTOS:,} "
            f"of {MAX_KERNEL_PEOPLE:,}; remove some, or use a learned model, whose codec needs no fit"
        )
    most = min(photos - 1 if method == "pca" else people, training.rows.width)
    if components is not None and not 1 <= components <= most:
        raise ConfigError(
            f"{photos:,} photos of {people:,} people give {method} 1 to {most} components, not {components}; "
            "ask for a number in that range, or enrol more"
        )


def fit_pca(training: TrainingSet, components: int | None = None, step: float | None = None) -> CodecFit:
    """Fit Bondi's PCA codec, by default with his thesis's K and Q. Raises ConfigError or ConflictError."""
    check_request(training, "pca", components, step)
    _check_variety(training)
    values, vectors = training.spectrum
    if components is not None and components > len(values):
        raise ConfigError(f"these photos vary in only {len(values)} directions; ask for no more components than that")
    components = components or min(THESIS_COMPONENTS, len(values))
    scores = training.principal_scores(components)
    distribution = fit_distribution(scores)
    step = step or float(np.clip(THESIS_STEP, *distribution.step_range))
    tables = build_tables(distribution, step)
    projection = _project(training, np.divide(vectors[:components], np.sqrt(values[:components, np.newaxis])))
    reduced = TrainingSet(scores, training.person_ids[training.class_indices], context=training.context)
    table = estimate_held_out_table(training, reduced.ridge.without_photo, reduced.ridge.without_person)
    codec = Codec(
        "pca", step, distribution, tables, projection, _compute_space_id("pca", projection), (), _round_table(table)
    )
    accuracy = _compute_accuracy(training, reduced.ridge.without_photo)
    return CodecFit(codec, training.person_ids, accuracy, 8 * codec.bytes_per_face, reduced)


def fit_discriminant(training: TrainingSet, components: int | None = None, step: float | None = None) -> CodecFit:
    """Fit one ridge direction per person, or their principal axes. Raises ConfigError or ConflictError."""
    check_request(training, "discriminant", components, step)
    _check_variety(training)
    ridge, people = training.ridge, len(training.person_ids)
    components = components or min(people, training.rows.width)
    # Without rotation, a face's vector has one large component and many small ones, which costs fewer bits.
    axes = np.eye(people, dtype=np.float32)
    if components < people:
        axes = np.linalg.eigh(ridge.fitted.T @ ridge.fitted)[1][:, ::-1][:, :components]
    # New photos are distributed like the leave-one-out outputs, not like the training outputs.
    held_out = ridge.without_photo @ axes
    distribution = fit_distribution(held_out)
    step = step or _find_step(distribution, float(np.clip(_BUDGET_BITS, *np.multiply(_COMPONENT_BITS, components))))
    tables = build_tables(distribution, step)
    projection = _project(training, axes.T @ ridge.coefficients)
    templates = l2_normalise(TrainingSet(ridge.fitted @ axes, training.class_indices).sums)
    table = estimate_held_out_table(training, held_out @ templates.T, ridge.without_person @ axes @ templates.T)
    served = tuple(training.person_ids.tolist())
    space_id = _compute_space_id("discriminant", projection, served)
    codec = Codec("discriminant", step, distribution, tables, projection, space_id, served, _round_table(table))
    # Ranked by the axes, because each template includes the held-out photo and would leak it.
    accuracy = _compute_accuracy(training, codec.dequantise(codec.quantise(held_out)) @ l2_normalise(axes).T)
    return CodecFit(codec, training.person_ids, accuracy, 8 * codec.bytes_per_face)


def fit_distribution(vectors: Floats) -> Distribution:
    """Estimate the distribution of the components of (n, k) centred vectors, from which the coder's tables derive."""
    standard_deviations = np.sqrt(np.einsum("ij,ij->j", vectors, vectors) / len(vectors))
    standard_deviations = np.maximum(standard_deviations, max(float(standard_deviations.max()) * 1e-4, 1e-12)).astype(
        np.float32
    )
    values = vectors[:: max(1, vectors.size // _SHAPE_VALUES)] / standard_deviations
    # Pseudo-counts from a wide prior keep a small gallery's tables from giving any value zero probability.
    counts = np.histogram(values, SHAPE_GRID)[0] + 32 * np.diff(np.tanh(SHAPE_GRID / 2)) / 2
    return Distribution(standard_deviations, np.append(0, np.cumsum(counts) / counts.sum()).astype(np.float32))


def _check_variety(training: TrainingSet) -> None:
    if np.trace(training.gram) / len(training) <= 1e-5 * float(training.mean @ training.mean):
        raise ConflictError("the enrolled photos are all alike, so there is nothing to fit; enrol different ones")


def _project(training: TrainingSet, coefficients: Floats) -> Projection:
    """Build the projection in blocks, because the whole matrix as floats would be four times the size of the result."""
    weights = np.empty((len(coefficients), training.rows.width), np.int8)
    scales = np.empty(len(coefficients), np.float32)

    def fill(start: int) -> None:
        block = slice(start, start + _BLOCK_COMPONENTS)
        weights[block], scales[block] = quantise_weights(training.directions(coefficients[block]))

    training.context.map("Building the projection", fill, range(0, len(coefficients), _BLOCK_COMPONENTS))
    return Projection(training.mean, weights, scales)


def _find_step(distribution: Distribution, bits: float) -> float:
    """Return the smallest step, to three significant figures, whose entropy is at most `bits`."""
    finest, coarsest = distribution.step_range
    for _ in range(12):
        middle = float(f"{(finest * coarsest) ** 0.5:.3g}")
        finest, coarsest = (finest, middle) if distribution.tables(middle).entropy_bits <= bits else (middle, coarsest)
    return coarsest


def _compute_accuracy(training: TrainingSet, scores: Floats) -> float | None:
    testable = training.counts[training.class_indices] > 1
    return float((scores.argmax(axis=1) == training.class_indices)[testable].mean()) if testable.any() else None


def _compute_space_id(method: Method, projection: Projection, served: tuple[int, ...] = ()) -> str:
    digest = hashlib.sha256(f"{method}{served}".encode())
    for part in (projection.mean, projection.weights, projection.scales):
        digest.update(part.data)
    return digest.hexdigest()[:32]


def _round_table(table: ImpostorTable) -> ImpostorTable:
    return tuple((float(f"{false_match_rate:.4g}"), round(score, 4)) for false_match_rate, score in table)
