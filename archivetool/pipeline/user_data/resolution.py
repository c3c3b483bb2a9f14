"""Derive an object's user values from the stored facts."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from archivetool.pipeline.user_data.layer_jobs import load_layer_job
from archivetool.pipeline.work_items import UserValues
from archivetool.records.ruler import GivenScale
from archivetool.records.sidecar import ReflectedView
from archivetool.sources.files import get_size_and_time
from archivetool.storage.corrections import get_lines
from archivetool.storage.result_store import ResultStore
from archivetool.storage.user_data import Fact, UserDataStore
from archivetool.tables.object_names import PAGE_SUFFIX, get_file_id, get_page_number


def resolve_user_values(
    store: ResultStore, user_data: UserDataStore, object_id: str, content: str
) -> tuple[UserValues, str | None]:
    """Return the values of `content` under `object_id`, and the origin of any unapplied row.

    A row is unapplied if it names `object_id` but describes other content.
    """
    contents, keys = user_data.list_equivalent_contents(content), user_data.list_fact_keys(content)
    own_ids = (object_id, get_file_id(object_id))
    facts = user_data.find_content_facts(keys)
    # Of each kind, the newest fact that was given under this id, or else the newest.
    ranked_facts = sorted(
        facts, key=lambda fact: fact.kind != "correction" and fact.object_id == object_id
    )
    newest = {fact.kind: fact for fact in ranked_facts if fact.content in contents}
    # Of the facts that name this id but describe other content, the newest of each kind.
    displaced = {
        fact.kind: fact
        for fact in user_data.find_facts("object_id IN (?, ?)", *own_ids)
        if fact.content and fact.content not in keys and (fact.name or fact.kind != "metadata")
    }
    values = _merge_rows(user_data, [fact for fact in facts if fact.kind == "metadata"], own_ids)
    if fact := newest.get("scale"):
        values |= {"option_scale": _parse_scale(fact), "scale_tags": fact.value["tags"]}
    elif fact := displaced.get("scale"):  # trust in tags holds for a new capture, a scale does not
        values["scale_tags"] = fact.value["tags"]
    if fact := newest.get("correction"):
        values["corrected_lines"] = get_lines(fact)
    else:
        values["is_correction_outdated"] = "correction" in displaced
    if (fact := newest.get("layers")) and fact.value:
        values["layer_job"] = load_layer_job(store, fact.value)
    unapplied_row = displaced.get("metadata")
    return UserValues(**values), unapplied_row.origin if unapplied_row else None


def _merge_rows(
    user_data: UserDataStore, facts: Sequence[Fact], own_ids: tuple[str, str]
) -> dict[str, Any]:
    """Take one row from each table, and of each cell the value that was stated last."""

    def get_precedence(fact: Fact) -> tuple[bool, bool, int]:
        is_for_one_page = bool(PAGE_SUFFIX.search(fact.content or ""))
        return is_for_one_page, fact.object_id in own_ids, fact.sequence

    rows = {fact.origin: fact for fact in sorted(facts, key=get_precedence)}
    ordered_rows = sorted(rows.values(), key=lambda fact: fact.sequence)
    titles = dict.fromkeys(title for fact in ordered_rows for title in fact.value["columns"])
    values: dict[str, Any] = {
        "metadata": {
            title: _select_latest(user_data, ordered_rows, partial(_get_cell, title))
            for title in titles
        }
    }
    if scale := _select_latest(user_data, ordered_rows, lambda fact: fact.value["scale"]):
        values["given_scale"] = GivenScale(**scale)
    for fact in ordered_rows:
        values["metadata_from"] = None if fact.object_id in own_ids else fact.object_id
        if fact.partner:
            values["reflected_view"] = _find_reflected_view(user_data, fact)
    return values


def _get_cell(title: str, fact: Fact) -> str | None:
    return fact.value["columns"].get(title)


def _select_latest(
    user_data: UserDataStore, rows: Sequence[Fact], get_value: Callable[[Fact], Any]
) -> Any:
    """Return the value that was stated last. Editing another cell of a row does not renew it."""

    def find_first_sequence(fact: Fact) -> int:
        condition = "content = ? AND +origin = ? AND +sequence <= ?"
        versions = user_data.find_facts(
            condition, fact.content, fact.origin, fact.sequence, in_history=True
        )
        unchanged = takewhile(lambda version: get_value(version) == get_value(fact), versions[::-1])
        return min((version.sequence for version in unchanged), default=fact.sequence)

    candidates = [fact for fact in rows if get_value(fact)]
    if len(candidates) > 1:
        candidates.sort(key=find_first_sequence)
    return get_value(candidates[-1]) if candidates else None


def _parse_scale(fact: Fact) -> GivenScale | None:
    return GivenScale(**fact.value["scale"]) if fact.value["scale"] else None


def _find_reflected_view(user_data: UserDataStore, backlit: Fact) -> ReflectedView | None:
    """Return where the partner of `backlit` is now, or None if it is missing or was replaced."""
    for fact in user_data.find_facts("origin = ? AND name = ?", backlit.origin, backlit.partner):
        candidates = [(fact.object_id, fact.uri, fact.file_identity)]
        if fact.content:
            locations = [
                location
                for content in sorted(user_data.list_equivalent_contents(fact.content))
                for location in user_data.find_locations("content = ?", content)
                if location.state == "present"
            ]
            candidates = [(item.object_id, item.uri, item.stamp) for item in reversed(locations)]
        for object_id, uri, stamp in candidates:
            if object_id and uri and stamp:
                page = get_page_number(object_id)
                return ReflectedView(
                    id=object_id, uri=uri, stamp=get_size_and_time(stamp), page=page
                )
    return None
