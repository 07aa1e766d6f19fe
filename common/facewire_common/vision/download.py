"""Downloads the default models' files from Hugging Face, unless they are cached."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from facewire_common.errors import ConfigError

_RESPONSE_TIMEOUT_S = 6


class HubFile(NamedTuple):
    repo: str
    name: str
    sha256: str


YUNET = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)


def fetch(file: HubFile) -> bytes:
    """The file from the hub's cache, with no use of the network, or else from the hub. Raises ConfigError."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(file.repo, file.name)
    if isinstance(cached, str) and (data := _read_if_intact(cached, file.sha256)):
        return data
    try:
        # The download retries for minutes, and lets HF_HUB_ETAG_TIMEOUT override its time limit. This call does
        # neither. The files are public, so no token is sent, and one that has expired does no harm.
        hub.get_hf_file_metadata(hub.hf_hub_url(file.repo, file.name), token=False, timeout=_RESPONSE_TIMEOUT_S)
        path = hub.hf_hub_download(file.repo, file.name, token=False, force_download=isinstance(cached, str))
    except Exception as error:  # The errors come from whichever HTTP library this release of the client uses.
        reason = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise ConfigError(f"cannot download {file.repo}/{file.name} from Hugging Face: {reason}") from None
    if not (data := _read_if_intact(path, file.sha256)):
        raise ConfigError(f"{file.repo}/{file.name} from Hugging Face is not the expected file (SHA-256 {file.sha256})")
    return data


def _read_if_intact(path: str, sha256: str) -> bytes | None:
    data = Path(path).read_bytes()
    return data if hashlib.sha256(data).hexdigest() == sha256 else None
