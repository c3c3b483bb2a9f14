"""Pair each backlit view with the reflected-light view of the same sheet."""

from collections import defaultdict
from collections.abc import Mapping

from archivetool.errors import UsageError
from archivetool.pipeline.user_data.metadata import Metadata

BACKLIT_PREFIXES = ("backl", "back l", "back-l", "transmi")
REFLECTED_PREFIXES = ("reflect", "normal", "front")
"""How the `light` column may start. Any other light, such as raking, is left unpaired."""


def pair_reflected_views(metadata: Mapping[str, Metadata]) -> dict[str, str]:
    """Return the id of each reflected view, by the id of its backlit view."""
    backlit, reflected = defaultdict(list), defaultdict(list)
    for object_id, (columns, _) in metadata.items():
        light, sheet = columns.get("light", "").casefold(), columns.get("sheet", "").casefold()
        if sheet and light.startswith(BACKLIT_PREFIXES):
            backlit[sheet].append(object_id)
        elif sheet and light.startswith(REFLECTED_PREFIXES):
            reflected[sheet].append(object_id)
    pairs: dict[str, str] = {}
    for sheet in backlit.keys() & reflected.keys():
        if len(views := reflected[sheet]) > 1:
            raise UsageError(
                f"--metadata: {views[0]} and {views[1]} are both reflected views of sheet "
                f"{metadata[views[0]].columns['sheet']}; mark only the inked side"
            )
        pairs |= dict.fromkeys(backlit[sheet], views[0])
    return pairs
