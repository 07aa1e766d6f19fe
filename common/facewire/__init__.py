"""The Python client of a Facewire sink. See `Client`, `facewire.models` and `facewire.errors`."""

from importlib import import_module
from typing import TYPE_CHECKING

from facewire import errors
from facewire.errors import FacewireError

__all__ = ["Client", "FacewireError", "errors", "models"]

if TYPE_CHECKING:
    from facewire import models
    from facewire.client import Client
else:

    def __getattr__(name: str) -> object:
        # Imported on demand, because the commands use `facewire.connection` without pydantic and the models.
        if name == "Client":
            return import_module("facewire.client").Client
        if name == "models":
            return import_module("facewire.models")
        raise AttributeError(f"module 'facewire' has no attribute {name!r}")
