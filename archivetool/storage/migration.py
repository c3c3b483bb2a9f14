"""Fill a new user-data store from sidecars, where releases 0.1.0 and 0.2.0 kept that data."""

from __future__ import annotations

from archivetool.records.ruler import GivenScale
from archivetool.records.sidecar import Sidecar
from archivetool.storage.content_keys import get_content_key
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, Location, UserDataStore


def import_sidecars(store: ResultStore, user_data: UserDataStore) -> None:
    """Add the location, metadata and scale options of every sidecar in `store`."""
    # A missing master's sidecar is older than that of its new name, so it must not prevail.
    missing_facts: list[Fact] = []
    views = {}
    for sidecar in store.iter_sidecars():
        source, content = sidecar.source, get_content_key(sidecar)
        location = Location(sidecar.id, content, source.uri, source.stamp)
        user_data.set_location(location._replace(state="missing") if source.missing else location)
        for fact in _list_facts(sidecar, content):
            if source.missing:
                missing_facts.append(fact)
            else:
                user_data.add_fact(fact)
        if source.reflected_view:
            views[source.reflected_view.id] = source.reflected_view
    for fact in missing_facts:
        if not user_data.find_locations("content = ? AND state = 'present'", fact.content):
            user_data.add_fact(fact)
    for view in views.values():  # `detect` wrote no sidecar for a reflected view
        if not user_data.find_facts("origin = '' AND name = ?", view.id):
            value: dict = {"columns": {}, "scale": None}
            fact = Fact("metadata", value, view.id, None, name=view.id)
            user_data.add_fact(fact._replace(uri=view.uri, file_identity=view.stamp))


def _list_facts(sidecar: Sidecar, content: str) -> list[Fact]:
    source, facts = sidecar.source, []
    if sidecar.metadata or source.given_scale:
        name, view = source.metadata_from or sidecar.id, source.reflected_view
        scale = source.given_scale and source.given_scale.model_dump(mode="json")
        value = {"columns": sidecar.metadata, "scale": scale}
        facts.append(
            Fact("metadata", value, name, content, name=name, partner=view.id if view else None)
        )
    option_scale = source.option_scale
    if source.scale_from == "option" and not option_scale:  # 0.1.0 had no `option_scale`
        option_scale = GivenScale(px_per_mm=source.px_per_mm)
    if option_scale or source.scale_tags != "auto":
        scale = option_scale and option_scale.model_dump(mode="json")
        facts.append(
            Fact("scale", {"scale": scale, "tags": source.scale_tags}, sidecar.id, content)
        )
    return facts
