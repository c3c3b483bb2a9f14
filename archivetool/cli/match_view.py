"""Print matches and groups as tables or CSV."""

import sys
import textwrap
from collections.abc import Iterable

from archivetool.cli.terminal import print_line, print_table
from archivetool.records.moldmates import (
    Alignment,
    Answer,
    Coverage,
    Grouping,
    Match,
    Member,
    format_expected_count,
)
from archivetool.tables import format_csv

ALIGNMENT_COLUMNS = ("flip", "offset", "shared", "residual", "laid wires", "mark")
CSV_MATCH_COLUMNS = (
    *("id", "score", "expected_by_chance", "same_sheet", "by_proportions", "needs_review"),
    *("flip", "offset", "shared_intervals", "residual_mm", "size_ratio"),
    *("fingerprint_score", "shared_wires", "wire_correlation", "missing"),
)
CSV_ADDED_COLUMNS = ("leaf", "watermark_score", "twin_mould", "is_tracing")
MARK_COLUMNS = ("mark", "agreement", "mirrored", "rotation", "size ratio")
MAX_METADATA_LENGTH = 60


def show_answers(answers: Iterable[Answer], coverage: Coverage, by_watermark: bool) -> None:
    for answer in answers:
        print_line(f"{_format_id(answer.query, answer.leaf)}: {answer.message}")
        if answer.needs_review:
            print_line("  Its own lines are flagged for review.")
        if answer.missing:
            print_line("  Its master is missing.")
        if answer.matches:
            rows = [
                (
                    _format_id(match.id, match.leaf),
                    f"{match.score:.1f}",
                    format_expected_count(match.expected_by_chance),
                    *(_format_mark if by_watermark else _format_alignment)(match),
                    _format_match_notes(match),
                )
                for match in answer.matches
            ]
            columns = MARK_COLUMNS if by_watermark else ALIGNMENT_COLUMNS
            print_table(("match", "score", "expected by chance", *columns, ""), rows)
        print_line()
    print_line(f"Searched {coverage}")


def show_csv(answers: Iterable[Answer]) -> None:
    """Print a row for each match, and one for a query without any."""
    header = ["query", "verdict", "rank", *CSV_MATCH_COLUMNS]
    header += [f"searched_{name}" for name in Coverage.model_fields]
    header += ["query_leaf", *CSV_ADDED_COLUMNS, "watermark", "metadata"]
    rows = (
        [
            *(answer.query, answer.verdict, rank if match else None),
            *(getattr(match, key, None) for key in CSV_MATCH_COLUMNS),
            *dict(answer.coverage).values(),
            answer.leaf,
            *(getattr(match, key, None) for key in CSV_ADDED_COLUMNS),
            match and match.watermark and match.watermark.relation,
            match and "; ".join(f"{title}: {text}" for title, text in match.metadata.items()),
        ]
        for answer in answers
        for rank, match in enumerate(answer.matches or [None], 1)
    )
    sys.stdout.write(format_csv(header, rows))


def show_grouping(grouping: Grouping) -> None:
    for number, group in enumerate(grouping.groups, 1):
        weakest = format_expected_count(max(link.expected_by_chance for link in group.links))
        print_line(
            f"Group {number}: {len(group.members)} sheets, {len(group.links)} link(s); "
            f"pairs expected by chance as good as its weakest: {weakest}"
        )
        rows = [
            (
                _format_id(member.id, member.leaf),
                *(
                    _format_alignment(member.alignment)
                    if member.alignment
                    else [""] * len(ALIGNMENT_COLUMNS)
                ),
                _format_member_notes(member),
            )
            for member in group.members
        ]
        print_table(("sheet", *ALIGNMENT_COLUMNS, ""), rows)
        print_line()
    summary = f"{len(grouping.groups)} candidate group(s)" if grouping.groups else "No group"
    print_line(f"{summary} at a false discovery rate of {grouping.false_discovery_rate:g}.")
    print_line(f"Searched {grouping.coverage}; {grouping.left_out_for_review} left out for review")
    if grouping.same_sheets:
        print_line(f"{len(grouping.same_sheets)} sheet(s) have several views, which count once.")
    alignments = (member.alignment for group in grouping.groups for member in group.members[1:])
    if any(alignment and not alignment.watermark for alignment in alignments):
        print_line("Compare the watermarks, as twin moulds look alike.")


def _format_id(object_id: str, leaf: int | None) -> str:
    return f"{object_id} (leaf {leaf})" if leaf else object_id


def _format_mark(alignment: Alignment) -> tuple[str, ...]:
    mark = alignment.watermark
    assert mark is not None
    return (
        mark.relation,
        f"{mark.agreement:.0%}",
        "yes" if mark.mirrored else "no",
        f"{round(mark.rotation_degrees) % 360}°",
        "-" if mark.size_ratio is None else f"{mark.size_ratio:.2f}",
    )


def _format_alignment(alignment: Alignment) -> tuple[str, ...]:
    residual = wires = "-"
    if alignment.residual_mm is not None:
        residual = f"{alignment.residual_mm:.2f} mm"
    elif alignment.residual_share is not None:
        residual = f"{alignment.residual_share:.1%}"
    if alignment.shared_wires:
        wires = f"{alignment.shared_wires}, r = {alignment.wire_correlation:.2f}"
    mark = alignment.watermark.relation if alignment.watermark else "-"
    shared = str(alignment.shared_intervals)
    return alignment.flip, f"{alignment.offset:+}", shared, residual, wires, mark


def _format_member_notes(member: Member) -> str:
    notes = ["missing"] if member.missing else []
    if member.same_sheet:
        notes.append(f"same sheet: {', '.join(member.same_sheet)}")
    return "; ".join(notes)


def _format_match_notes(match: Match) -> str:
    flags = ("same_sheet", "twin_mould", "by_proportions", "needs_review", "missing")
    notes = [flag for flag in flags if getattr(match, flag)]
    if match.is_tracing and match.metadata:
        notes.append(textwrap.shorten("; ".join(match.metadata.values()), MAX_METADATA_LENGTH))
    return ", ".join(notes)
