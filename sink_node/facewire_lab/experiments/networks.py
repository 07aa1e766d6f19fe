"""Features for many crops, and the shortest way from a network to its accuracy."""

from collections.abc import Callable

import numpy as np

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.network import Description, Network
from facewire_lab.experiments.dataset import Dataset
from facewire_lab.experiments.splits import Protocol
from facewire_sink.recognition import ExecutionContext, centre_gram, compute_gram_matrix, train_svms

_BATCH = 32


def extract_all(
    extract: Callable[[Pixels], Floats], crops: Pixels, dimensions: int, context: ExecutionContext
) -> Floats:
    features = np.empty((len(crops), dimensions), np.float32)

    def fill(start: int) -> None:
        for row, crop in enumerate(crops[start : start + _BATCH], start):
            features[row] = extract(crop)

    context.map("Extracting features", fill, range(0, len(crops), _BATCH))
    return features


def network_accuracies(network: Description, dataset: Dataset, protocol: Protocol) -> list[float]:
    """The thesis's accuracy on each split, on one core. The splits need only the features' inner products."""
    gram = compute_gram_matrix(
        extract_all(Network(network).extract, dataset.crops, network.dimensions, ExecutionContext())
    )
    accuracies = []
    for index in range(protocol.splits):
        split = protocol.split(dataset.labels, index)
        train, test = gram[split.train].take(split.train, axis=1), gram[split.test].take(split.train, axis=1)
        # Both kernels are centred on the mean of the training photos alone.
        test -= train.mean(axis=0, dtype=np.float64).astype(np.float32)
        test -= test.mean(axis=1, keepdims=True)
        svms = train_svms(centre_gram(train), dataset.labels[split.train])
        accuracies.append(float((svms.rank(test) == dataset.labels[split.test]).mean()))
    return accuracies
