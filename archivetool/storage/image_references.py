"""List and replace the image file names within records."""

from collections.abc import Callable, Mapping
from typing import Any

from archivetool.records.base import IMAGE_FILE, Record


def list_image_names(record: Record | None) -> set[str]:
    names: set[str] = set()

    def collect_name(name: str) -> str:
        names.add(name)
        return name

    _map_image_names(record, collect_name, False)
    return names


def replace_image_names[RecordT: Record | None](
    record: RecordT, new_names: Mapping[str, str]
) -> RecordT:
    return _map_image_names(record, lambda name: new_names.get(name, name), False)


def _map_image_names(value: Any, convert: Callable[[str], str], is_image_field: bool) -> Any:
    if isinstance(value, Record):
        fields = type(value).model_fields
        return value.model_copy(
            update={
                key: _map_image_names(
                    item, convert, key in fields and IMAGE_FILE in fields[key].metadata
                )
                for key, item in value
            }
        )
    if isinstance(value, list) and value and (is_image_field or isinstance(value[0], Record)):
        return [_map_image_names(item, convert, is_image_field) for item in value]
    if isinstance(value, dict) and is_image_field:
        return {key: _map_image_names(item, convert, True) for key, item in value.items()}
    return convert(value) if is_image_field and isinstance(value, str) else value
