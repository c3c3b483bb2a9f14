"""Chain lines, moldmates, page masks and drawing layers for digitized archives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from archivetool.api.detect import detect
    from archivetool.api.layers import separate_layers
    from archivetool.api.match import match
    from archivetool.api.scan import scan

__all__ = ["detect", "match", "scan", "separate_layers"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the command line starts quickly."""
    if name in __all__:
        return getattr(import_module(f"archivetool.api.{name.rpartition('_')[2]}"), name)
    raise AttributeError(f"module 'archivetool' has no attribute {name!r}")
