"""Each moldmate group, with its sheets' paper images aligned on their chain lines."""

import hashlib
from collections.abc import Container, Mapping

from archivetool.records.moldmates import Group, Grouping, format_expected_count
from archivetool.reporting.match_wording import describe_flip
from archivetool.reporting.site.lists import Card
from archivetool.reporting.site.matches import get_comparison_path
from archivetool.reporting.site.pages import Site

MAX_ALIGNED_IMAGES = 12
"""Further members are listed without an image."""
MAX_LINKS = 50


def get_group_numbers(grouping: Grouping | None) -> dict[str, int]:
    return {
        object_id: number
        for number, group in enumerate(grouping.groups if grouping else [], 1)
        for member in group.members
        for object_id in (member.id, *member.same_sheet)
    }


def remove_members(grouping: Grouping, excluded_ids: Container[str]) -> Grouping:
    """Return `grouping` without `excluded_ids`. A dissolved group stays empty, to keep numbers."""
    groups = []
    for group in grouping.groups:
        links = [
            link
            for link in group.links
            if link.one not in excluded_ids and link.other not in excluded_ids
        ]
        members = [member.model_copy() for member in group.members if member.id not in excluded_ids]
        for member in members:
            member.same_sheet = [view for view in member.same_sheet if view not in excluded_ids]
            if group.members[0].id in excluded_ids:  # the alignments refer to it
                member.alignment = None
        groups.append(Group(members=members if links else [], links=links))
    return grouping.model_copy(update={"groups": groups})


def write_groups(site: Site, grouping: Grouping | None, cards: Mapping[str, Card]) -> None:
    groups = grouping.groups if grouping else []
    numbered_groups = [(number, group) for number, group in enumerate(groups, 1) if group.members]
    site.write_page(
        "groups.html",
        "groups.html",
        grouping=grouping,
        numbered_groups=numbered_groups,
        cards=cards,
    )
    for number, group in numbered_groups:
        site.write_page(
            f"groups/{number}.html",
            "group.html",
            number=number,
            group=group,
            links=group.links[:MAX_LINKS],
            cards=cards,
            image_paths=_write_aligned_images(site, group),
            describe_flip=describe_flip,
            get_comparison_path=get_comparison_path,
            has_file=site.has_file,
            format_expected_count=format_expected_count,
        )


def _write_aligned_images(site: Site, group: Group) -> dict[tuple[str, int | None], str]:
    """Return each member's aligned image by id and leaf. Paths hash the inputs, as a cache key."""
    members = [group.members[0], *(member for member in group.members if member.alignment)]
    members = members[:MAX_ALIGNED_IMAGES]
    sidecars = [site.store.read(member.id) for member in members]
    inputs = [
        sidecar and (sidecar.source, sidecar.provenance.get("chain_lines")) for sidecar in sidecars
    ]
    digest = hashlib.sha256(ascii((members, inputs)).encode()).hexdigest()[:16]
    image_paths = {
        (member.id, member.leaf): f"groups/{digest}-{index}.jpg"
        for index, (member, sidecar) in enumerate(zip(members, sidecars, strict=True))
        if sidecar and sidecar.chain_lines and sidecar.chain_lines.paper
    }
    files = [site.retain_file(path) for path in image_paths.values()]
    if not all(file.exists() for file in files):
        from archivetool.reporting.aligned_papers import load_aligned_papers
        from archivetool.storage.image_encoding import encode_image

        alignments = [(member.id, member.alignment) for member in members[1:] if member.alignment]
        leaves = [member.leaf for member in members]
        papers = load_aligned_papers(site.store, members[0].id, alignments, leaves)
        for member, paper in zip(members, papers, strict=True):
            if paper is None:
                image_paths.pop((member.id, member.leaf), None)
            else:
                site.write_file(image_paths[member.id, member.leaf], encode_image(paper, ".jpg"))
    return image_paths
