"""Asks a target which texts are equal, where only its server can tell."""

from typing import Protocol, runtime_checkable

import pyarrow as pa

from inlade.model.tables import Column, Folding, KeyEquality
from inlade.targets.protocol import Target


@runtime_checkable
class Folds(Protocol):
    """A target that describes columns or keys with a `Folding`."""

    def fold(self, column: Column, folding: Folding, values: pa.Array) -> pa.Array:
        """Return each value as the server folds it. With `compared_by`, equal values give one result."""


def equivalence_classes(target: Target, column: Column, equality: KeyEquality, values: pa.Array) -> pa.Array:
    """Return for each value one text that stands for all of the values that equal it."""
    if not isinstance(equality, Folding):
        return target.equivalents(column, values)
    assert isinstance(target, Folds)
    return target.fold(column, equality, values)
