"""A result's entries to and from JSON, as its schema directs."""

from collections.abc import Mapping
from typing import Any

from .schema import ARRAY, KINDS, RESULT, VALUE, Maybe, Saved
from .values import Node, Reader, Writer


class NewerFileError(Exception):
    """A later release saved the file, in a way that this one does not know."""


def encoded(value: Any, entry: Any, writer: Writer) -> Node:
    """A record may be a mapping or an object. Only what the schema names is read from it."""
    if isinstance(entry, Maybe):
        return None if value is None else encoded(value, entry.entry, writer)
    if isinstance(entry, list):
        return [encoded(item, entry[0], writer) for item in value]
    if isinstance(entry, dict):
        part = value.__getitem__ if isinstance(value, Mapping) else value.__getattribute__
        return {name: encoded(part(name), own, writer) for name, own in entry.items()}
    if entry is RESULT:
        kind, entries = value if isinstance(value, Saved) else value._saved()
        return {"kind": kind, "entries": encoded(entries, KINDS[kind], writer)}
    if entry is ARRAY:
        return writer.array(value)
    return writer.node(value) if entry is VALUE else entry(value)


def decoded(node: Node, entry: Any, reader: Reader) -> Any:
    if isinstance(entry, Maybe):
        return None if node is None else decoded(node, entry.entry, reader)
    if isinstance(entry, list):
        return [decoded(item, entry[0], reader) for item in node]
    if isinstance(entry, dict):
        return {
            name: decoded(node.get(name) if isinstance(own, Maybe) else node[name], own, reader)
            for name, own in entry.items()
        }
    if entry is RESULT:
        if (kind := node["kind"]) not in KINDS:
            raise NewerFileError(f"holds a result of the kind {kind!r}, which this pqtr lacks")
        return Saved(kind, decoded(node["entries"], KINDS[kind], reader))
    if entry is ARRAY:
        return reader.arrays[node]
    if entry is not VALUE and not isinstance(node, entry):
        raise TypeError(f"expected a {entry.__name__}, got {node!r:.60}")
    return reader.value(node)
