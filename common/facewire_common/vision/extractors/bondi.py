"""Implements `Extractor` with Bondi's random-filter networks."""

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.align import PUBFIG83
from facewire_common.vision.extractors.base import CropFormat
from facewire_common.vision.network import Network
from facewire_common.vision.spec import ModelFiles, NetworkSpec


class BondiExtractor:
    def __init__(self, spec: NetworkSpec, _files: ModelFiles) -> None:
        self.crop_format = CropFormat(spec.description.size, is_grey=True, template=PUBFIG83)
        self._network = Network(spec.description)

    def extract(self, crop: Pixels) -> Floats:
        return self._network.extract(crop)
