"""Saved files. They hold the entries of a schema, and know nothing of the results' classes."""

from .files import read, replacing, write
from .schema import KINDS, VERSION, Saved
from .values import can_hold

__all__ = ["KINDS", "VERSION", "Saved", "can_hold", "read", "replacing", "write"]
