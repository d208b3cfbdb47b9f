"""Optional dependencies, loaded when a feature needs them."""

from importlib import import_module
from typing import Any

_EXTRAS = {
    "matplotlib": ("plot", "matplotlib"),
    "nibabel": ("nifti", "nibabel"),
    "nilearn": ("brain", "nilearn"),
    "sklearn": ("sklearn", "scikit-learn"),
}


def optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        extra, package = _EXTRAS[module.partition(".")[0]]
        message = f"this needs {package}, from pqtr's extra `{extra}`: pip install {package}"
        raise ImportError(message) from error
