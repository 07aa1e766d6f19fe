"""`facewire lab calibrate`: how alike an embedder finds different people."""

import numpy as np

from facewire_common.errors import ConfigError
from facewire_lab.experiments.networks import extract_all
from facewire_lab.report import Row
from facewire_lab.study import Study
from facewire_sink.recognition import measure_impostor_table


def calibrate(study: Study) -> Row:
    """The table, and the line for models.toml. Raises ConfigError."""
    models = study.models
    if not models.profile.unit_length:
        raise ConfigError(
            f"the {models.spec.name} models are calibrated on each site's own gallery; "
            "give --models a directory whose extractor is an ONNX embedder"
        )
    dataset = study.load_dataset(models)
    embeddings = extract_all(models.extract, dataset.crops, models.profile.dimensions, study.context)
    table = measure_impostor_table(embeddings, dataset.labels)
    pairs = ", ".join(
        f"[{np.format_float_scientific(rate, 3, trim='-', exp_digits=1)}, {cosine}]" for rate, cosine in table
    )
    return {"people": dataset.people, "impostor_cosine": table, "line": f"impostor_cosine = [{pairs}]"}
