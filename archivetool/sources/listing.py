"""What every kind of source offers to a scan."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate
from typing import NamedTuple, Protocol

from archivetool.interfaces import Entry
from archivetool.records.sidecar import Sidecar


class ListingFailure(NamedTuple):
    """A part of a source that could not be listed. Its earlier results are left unchanged."""

    id: str
    message: str


class Globs:
    """A pattern matches a relative path, any run of its parts, and all below them; in any case."""

    def __init__(self, patterns: Sequence[str]) -> None:
        patterns = [patterns] if isinstance(patterns, str) else patterns
        self._normalised_patterns = [
            pattern.replace("\\", "/").removeprefix("./").strip("/") for pattern in patterns
        ]
        # Brackets in a pattern are more often part of a file's name than a set of characters.
        variants = {
            *self._normalised_patterns,
            *(pattern.replace("[", "[[]") for pattern in self._normalised_patterns),
        }
        expansions = [
            f"{prefix}{pattern}{suffix}"
            for pattern in variants
            for prefix in ("", "*/")
            for suffix in ("", "/*")
        ]
        self._pattern = (
            re.compile("|".join(map(translate, expansions)), re.I) if expansions else None
        )

    def strip_prefixes(self, *roots: str) -> "Globs":
        """Return globs that also have each of `roots` removed, so that ids and full paths match."""
        prefixes = [root.strip("/") + "/" for root in roots]
        return Globs(
            [
                *self._normalised_patterns,
                *(
                    pattern.removeprefix(prefix)
                    for pattern in self._normalised_patterns
                    for prefix in prefixes
                ),
            ]
        )

    def __bool__(self) -> bool:
        return self._pattern is not None

    def matches(self, relative_path: str) -> bool:
        return bool(self._pattern and self._pattern.match(relative_path))


class Selection(NamedTuple):
    include: Globs = Globs(())
    exclude: Globs = Globs(())
    cube: Globs = Globs(())

    def includes(self, relative_path: str) -> bool:
        included = not self.include or self.include.matches(relative_path)
        return included and not self.exclude.matches(relative_path)


class Listing(Protocol):
    name: str
    """The first part of every id."""
    uri: str
    """The source's path or URL, without secrets."""
    is_lazy: bool
    """Whether listing is so slow or long that a scan should stop once it has enough to do."""
    skipped_counts: Counter[str]
    """The number of skipped items, by extension or reason."""

    def iter_entries(self) -> Iterator[Entry | ListingFailure]: ...

    def is_origin_of(self, sidecar: Sidecar) -> bool:
        """Return whether `sidecar` came from this source's current URI."""

    def is_excluded(self, entry_id: str) -> bool:
        """Return whether `--exclude` matches the unlisted `entry_id`."""

    def filter_missing(self, ids: Iterable[str]) -> Iterator[str | ListingFailure]:
        """Yield those of the no longer listed `ids` whose masters are certainly deleted."""
