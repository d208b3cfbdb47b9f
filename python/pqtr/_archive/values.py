"""Users' own values in a saved file: labels, levels, tables and the arguments of a function.

JSON's own values stand for themselves, and any other is ``{tag: content}``.
"""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

Node = Any

_TEXTUAL: dict[str, Callable[[str], Any]] = {
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
}


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def array(self, array: NDArray[Any]) -> str:
        """Its name in the file. One that several fits share is written once."""
        name = self._names.setdefault(id(array), f"array{len(self.arrays)}")
        self.arrays[name] = array
        return name

    def node(self, value: Any) -> Node:
        if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufcmMSU":
            return {"array": self.array(value)}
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
        raise _unsavable(value)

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


def can_hold(value: Any) -> bool:
    try:
        Writer().node(value)
    except TypeError:
        return False
    return True


def _unsavable(value: Any) -> TypeError:
    advice = "; call it from within Q, and not through args" * callable(value)
    return TypeError(
        f"a value of type {type(value).__name__} cannot be saved: {value!r:.60}{advice}"
    )


class Reader:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays = arrays

    def value(self, node: Node) -> Any:
        if isinstance(node, list):
            return [self.value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        return self.tagged(tag, content)

    def tagged(self, tag: str, content: Node) -> Any:
        if tag == "array":
            return self.arrays[content]
        if tag in ("Interval", "Period", "Timedelta", "Timestamp"):
            import pandas as pd

            return getattr(pd, tag)(*self.value(content))
        builders: dict[str, Callable[[Any], Any]] = {
            "tuple": tuple,
            "dict": dict,
            "timedelta": lambda parts: timedelta(*parts),
            "frame": _frame,
            "scalar": lambda array: array[0],
        }
        return (builders | _TEXTUAL)[tag](self.value(content))


def _frame(parts: list[Any]) -> Any:
    import pandas as pd

    def column(values: Any, dtype: Any) -> Any:
        if isinstance(dtype, list):
            return pd.Series(pd.Categorical.from_codes(values, *dtype))
        try:
            return pd.Series(values, dtype=dtype)
        except (TypeError, NotImplementedError):  # pandas cannot read back every type's name
            return pd.Series(list(values))

    columns, levels, names = parts
    index = pd.MultiIndex.from_arrays([column(*level) for level in levels], names=names)
    frame = pd.DataFrame({name: column(*one) for name, one in columns.items()}, range(len(index)))
    return frame.set_axis(index if len(levels) > 1 else index.get_level_values(0))
