"""Each object's neighbours in gallery order, for a page that was not opened from a list."""

from collections import defaultdict
from collections.abc import Iterable

from archivetool.reporting.site.lists import Card
from archivetool.reporting.site.pages import Site, get_page_key


def write_neighbours(site: Site, cards: Iterable[Card]) -> None:
    """Write them apart from the pages, which then do not change when an object is added."""
    keys = [get_page_key(card.id) for card in sorted(cards, key=lambda card: card.sort_key)]
    shards: dict[str, dict[str, tuple[str | None, str | None]]] = defaultdict(dict)
    for previous_key, key, next_key in zip([None, *keys], keys, [*keys[1:], None], strict=False):
        shards[key[:2]][key] = (previous_key, next_key)
    for shard_name, neighbours in shards.items():
        site.write_data(f"neighbours/{shard_name}", neighbours)
