"""What every result can do."""

import os

from . import _archive
from ._report import Report, as_html


class Result:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("pqtr."):
            _archive.stored(cls)

    def summary(self) -> Report:
        """The main figures."""
        return Report.of(self.__repr__())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file for `load`. It replaces an old one only once it is whole."""
        _archive.save(self, path)

    def _repr_html_(self) -> str:
        return as_html(self.__repr__())
