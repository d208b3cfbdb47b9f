"""Saved results: one .npz file of arrays and a JSON description of the rest, with no pickle."""

import json
import os
import secrets
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

# Any change to a stored class's name or fields needs a new version, and a migration in `load`.
VERSION = 1

T = TypeVar("T", bound=type)
Node = Any

_CLASSES: dict[str, type] = {}
_TEXTUAL: dict[str, Callable[[str], Any]] = {
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
}


def stored(kind: T) -> T:
    """Lets a dataclass or a named tuple be saved. Loading builds no other class."""
    _CLASSES[kind.__name__] = kind
    return kind


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.objects: list[Node] = []
        # Holding each value keeps its id from being reused.
        self._seen: dict[int, tuple[Any, Node]] = {}

    def node(self, value: Any) -> Node:
        """JSON's own values stand for themselves, and others are ``{kind: content}``."""
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufcmMSU":
            name = f"array{len(self.arrays)}"
            self.arrays[name], self._seen[id(value)] = value, (value, {"array": name})
            return {"array": name}
        if _CLASSES.get(type(value).__name__) is type(value):
            return self._instance(value)
        if isinstance(value, list | np.ndarray):
            return [self.node(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.node(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.node(list(pair)) for pair in value.items()]}
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"scalar": self.node(np.array([value]))}
        if type(value).__module__.startswith("pandas"):
            return self._pandas(value)
        if (kind := type(value).__name__) in _TEXTUAL:
            return {kind: value.hex() if isinstance(value, bytes) else str(value)}
        if isinstance(value, timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if callable(value):
            return {"function": None}
        raise _unsavable(value)

    def _instance(self, value: Any) -> Node:
        place, kind = len(self.objects), type(value).__name__
        self._seen[id(value)] = value, {"object": place}
        self.objects.append(None)
        state = value._saved() if hasattr(value, "_saved") else value
        names = [field.name for field in fields(state)] if is_dataclass(state) else state._fields
        self.objects[place] = [kind, {name: self.node(getattr(state, name)) for name in names}]
        return {"object": place}

    def _pandas(self, value: Any) -> Node:
        import pandas as pd

        def column(values: Any) -> list[Any]:
            if isinstance(dtype := values.dtype, pd.CategoricalDtype):
                return [pd.Categorical(values).codes, [dtype.categories.tolist(), dtype.ordered]]
            return [values.to_numpy(None if isinstance(dtype, np.dtype) else object), str(dtype)]

        if isinstance(value, pd.DataFrame):
            index = [column(value.index.get_level_values(k)) for k in range(value.index.nlevels)]
            columns = {name: column(value[name]) for name in value}
            return {"frame": self.node([columns, index, list(value.index.names)])}
        if isinstance(value, pd.Interval):
            return {"Interval": self.node([value.left, value.right, value.closed])}
        if isinstance(value, pd.Timestamp | pd.Timedelta):
            return {type(value).__name__: [value.isoformat()]}
        if isinstance(value, pd.Period):
            return {"Period": [str(value), value.freqstr]}
        if value is pd.NA or value is pd.NaT:
            return None
        raise _unsavable(value)


def _unsavable(value: Any) -> TypeError:
    return TypeError(f"a value of type {type(value).__name__} cannot be saved: {value!r:.60}")


class _Reader:
    def __init__(self, arrays: dict[str, NDArray[Any]], objects: list[Node], function: Any) -> None:
        self._arrays, self._objects, self._function = arrays, objects, function
        self._built: dict[int, Any] = {}
        self.needs_function = False

    def value(self, node: Node) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "array":
            return self._arrays[content]
        if kind == "object":
            return self._built[content] if content in self._built else self._instance(content)
        if kind == "function":
            self.needs_function = True
            return self._function
        if kind in ("Interval", "Period", "Timedelta", "Timestamp"):
            import pandas as pd

            return getattr(pd, kind)(*self.value(content))
        builders: dict[str, Callable[[Any], Any]] = {
            "tuple": tuple,
            "dict": dict,
            "timedelta": lambda parts: timedelta(*parts),
            "frame": _frame,
            "scalar": lambda array: array[0],
        }
        return (builders | _TEXTUAL)[kind](self.value(content))

    def _instance(self, place: int) -> Any:
        name, state = self._objects[place]
        kind = _CLASSES[name]
        if not is_dataclass(kind):
            self._built[place] = kind(**{key: self.value(node) for key, node in state.items()})
            return self._built[place]
        # It exists before its fields do, since the fits of a path refer to each other.
        self._built[place] = instance = object.__new__(kind)
        for field in fields(kind):
            object.__setattr__(instance, field.name, self.value(state[field.name]))
        return instance


def _frame(parts: list[Any]) -> Any:
    import pandas as pd

    def column(values: Any, dtype: Any) -> Any:
        if isinstance(dtype, list):
            return pd.Series(pd.Categorical.from_codes(values, *dtype))
        return pd.Series(values, dtype=dtype)

    columns, levels, names = parts
    index = pd.MultiIndex.from_arrays([column(*level) for level in levels], names=names)
    frame = pd.DataFrame({name: column(*one) for name, one in columns.items()}, range(len(index)))
    return frame.set_axis(index if len(levels) > 1 else index.get_level_values(0))


def save(result: Any, path: str | os.PathLike[str]) -> None:
    writer, target = _Writer(), Path(path).resolve()
    description = {"version": VERSION, "root": writer.node(result), "objects": writer.objects}
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, pqtr=text, **writer.arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, Q: Callable[..., Any] | None = None) -> Any:
    """Read what a result's `save` wrote. A model with your own quantile function needs `Q` again.

    Loading runs no code. A formula does, once its model predicts for new data.
    """
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                description = json.loads(archive["pqtr"].tobytes())
                if not (is_newer := description["version"] > VERSION):
                    reader = _Reader(dict(archive), description["objects"], Q)
                    result = reader.value(description["root"])
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # damage can surface in the zip, an array or the description
            message = (
                f"{path} is damaged, or was not saved by pqtr ({type(error).__name__}: {error})"
            )
            raise ValueError(message) from error
    if is_newer:
        raise ValueError(
            f"{path} has format version {description['version']}, "
            f"but this pqtr reads up to {VERSION}; upgrade pqtr"
        )
    if reader.needs_function != callable(Q):
        wanted = (
            "the quantile function of the fit" if reader.needs_function else "none for this file"
        )
        raise ValueError(f"Q: expected {wanted}, got {Q!r}")
    return result
