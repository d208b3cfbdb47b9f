"""What every result can do."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

from .. import _archive
from .._archive import Saved
from .report import Report, as_html

Entries = dict[str, Any]

_CLASSES: dict[str, type["Result"]] = {}


class Result:
    _kind: ClassVar[str]
    """Its name in the schema of saved files."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            cls._kind, _CLASSES[kind] = kind, cls

    def summary(self) -> Report:
        """The main figures."""
        return Report.of(self.__repr__())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file for `load`. It replaces an old one only once it is whole."""
        _archive.write(self._saved(), path)

    def _saved(self, **entries: Any) -> Saved:
        """A subclass gives the `entries` of its schema that are not attributes of the same name."""
        others = (name for name in _archive.KINDS[self._kind] if name not in entries)
        return Saved(self._kind, {name: getattr(self, name) for name in others} | entries)

    @classmethod
    def _restored(cls, entries: Entries, /, **fields: Any) -> Self:
        """A subclass takes out those same entries, and gives the `fields` that they stand for."""
        return cls(**entries | fields)

    def _repr_html_(self) -> str:
        return as_html(self.__repr__())


def result_class(kind: str) -> type[Any]:
    return _CLASSES[kind]


def _built(value: Any) -> Any:
    if isinstance(value, Saved):
        entries = {name: _built(entry) for name, entry in value.entries.items()}
        return _CLASSES[value.kind]._restored(entries)
    return list(map(_built, value)) if isinstance(value, list) else value


def load(path: str | os.PathLike[str], *, Q: Callable[..., Any] | None = None) -> Any:
    """Read what a result's `save` wrote. A model with your own quantile function needs `Q` again.

    Loading runs no code. A formula does, once its model predicts for new data.
    """
    saved = _archive.read(path)
    needs_function = saved.kind == "qest" and saved.entries["family"] is None
    if needs_function != callable(Q):
        wanted = "the quantile function of the fit" if needs_function else "none for this file"
        raise ValueError(f"Q: expected {wanted}, got {Q!r}")
    if needs_function:
        saved.entries["family"] = Q
    return _built(saved)
