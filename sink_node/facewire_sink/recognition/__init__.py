"""The in-memory gallery, codec fitting, SVM training and threshold calibration. No I/O."""

from facewire_sink.recognition.calibration.impostor_scores import measure_impostor_table
from facewire_sink.recognition.linalg.gram import centre_gram, compute_gram_matrix
from facewire_sink.recognition.model import RecognitionModel, build_template_model, build_verifier, train_model
from facewire_sink.recognition.recogniser import Recogniser
from facewire_sink.recognition.training.context import ExecutionContext
from facewire_sink.recognition.training.fitting import CodecFit, fit_discriminant, fit_distribution, fit_pca
from facewire_sink.recognition.training.svm import Svms, train_svms
from facewire_sink.recognition.training.training_set import TrainingSet

__all__ = [
    "CodecFit",
    "ExecutionContext",
    "Recogniser",
    "RecognitionModel",
    "Svms",
    "TrainingSet",
    "build_template_model",
    "build_verifier",
    "centre_gram",
    "compute_gram_matrix",
    "fit_discriminant",
    "fit_distribution",
    "fit_pca",
    "measure_impostor_table",
    "train_model",
    "train_svms",
]
