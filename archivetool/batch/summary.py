"""The records of what a scan did."""

from typing import Literal

from archivetool.records.base import Record


class ObjectFailure(Record):
    id: str
    analysis: str | None = None
    """Null if the whole object failed."""
    code: str
    message: str


class Planned(Record):
    id: str
    location: str
    reason: str


class RunCounts(Record):
    started: str
    sources: list[str] = []
    """The names of the sources."""
    seconds: float = 0
    ended: Literal["finished", "limit", "time", "interrupted", "error", "running", "killed"] = (
        "finished"
    )
    analysed: int = 0
    """Objects on which at least one analysis ran."""
    updated: int = 0
    """Objects that needed no analysis, only a new scale, metadata or location."""
    unchanged: int = 0
    backlog: int = 0
    """Files that are left for the next scan."""


class Run(RunCounts):
    """A line of the run history."""

    failed: int = 0


class Summary(RunCounts):
    lost_scale: int = 0
    """Objects whose scale came from --dpi or --sheet-mm, and no longer does."""
    failures: list[ObjectFailure] = []
    known_failures: list[ObjectFailure] = []
    """Unchanged files that failed before, and were not tried again."""
    unapplied_rows: list[ObjectFailure] = []
    """Rows of --metadata that describe other content than they name, as reported before."""
    missing: list[str] = []
    """Objects whose masters have vanished since the last scan."""
    passed_over: dict[str, int] = {}
    """The numbers of files that are not objects, by extension."""
    planned: list[Planned] = []
    """What a dry run would do."""

    def count_failed_objects(self) -> int:
        return len({failure.id for failure in self.failures})

    def to_run(self) -> Run:
        counts = self.model_dump(include={*RunCounts.model_fields})
        return Run(**counts, failed=self.count_failed_objects())
