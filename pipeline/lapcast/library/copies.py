"""The source copies that a stored race or history is merged from.

A stored file holds its copies beside the merged result. Merging depends only on the set of copies,
so imports are commutative and idempotent, and any import can be undone.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, Self, TypeVar

Content = TypeVar("Content")


class Origin(StrEnum):
    """How a copy entered the library. The values are stored."""

    DOWNLOAD = "download"
    FEED = "feed"  # recorded from the live feed
    IMPORT = "import"
    FORMAT_1 = "format 1"  # the result of unknown imports, which may have corrupted it


@dataclass(frozen=True, eq=False)
class Copy(Generic[Content]):
    """One source's version of a race or of the history."""

    content: Content
    serialized: bytes  # `content` in its stored format
    origin: Origin
    import_ids: frozenset[str] = frozenset()  # the imports that added it; empty if permanent

    @property
    def digest(self) -> str:
        """The hash of the origin and content, which identifies the copy."""
        return hashlib.sha256(self.origin.encode() + self.serialized).hexdigest()[:24]

    def replace_import_ids(self, import_ids: Iterable[str]) -> Self:
        """Return this copy tagged with `import_ids` only."""
        return replace(self, import_ids=frozenset(import_ids))


def add_copy(copies: list[Copy[Content]], new_copy: Copy[Content]) -> list[Copy[Content]]:
    """Return `copies` with `new_copy` added.

    A duplicate is stored once, with the union of the import ids. A permanent copy stays permanent.
    """
    duplicates = [copy for copy in copies if copy.digest == new_copy.digest]
    if any(not copy.import_ids for copy in duplicates):
        return copies
    others = [copy for copy in copies if copy not in duplicates]
    import_ids = new_copy.import_ids.union(*(copy.import_ids for copy in duplicates))
    return [*others, new_copy.replace_import_ids(import_ids)]


def remove_import(
    copies: list[Copy[Content]], imported_copy: Copy[Content], import_id: str
) -> list[Copy[Content]]:
    """Return `copies` without `imported_copy`, unless an import besides `import_id` added it."""
    others = [copy for copy in copies if copy is not imported_copy]
    remaining_ids = imported_copy.import_ids - {import_id}
    return [*others, imported_copy.replace_import_ids(remaining_ids)] if remaining_ids else others
