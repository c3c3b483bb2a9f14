"""`--config`: a TOML file whose keys are the names of options."""

import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import typer

from archivetool.errors import UsageError

PATH_KEYS = (
    "out",
    "weights",
    "metadata",
    "corrections",
    "labels",
    "classes",
    "rgb",
    "focus-stack",
    "white",
    "dark",
    "steps",
)


def load_config(context: typer.Context, path: Path | None) -> None:
    """Make the values in `path` the defaults, so that the command line overrides them."""
    if not path:
        return
    from difflib import get_close_matches

    commands: dict[str, Any] = getattr(context.find_root().command, "commands", {})
    top_level: dict[str, Any] = {}
    section: dict[str, Any] = {}
    for typed_key, value in _read_toml(path).items():
        if typed_key.lower() not in commands:
            top_level[typed_key] = value
        elif not isinstance(value, dict):
            raise UsageError(
                f"{path}: {typed_key} is a command; put its options under [{typed_key}]"
            )
        elif typed_key.lower() == context.command.name:
            section |= value
    options = _get_options(context.command)
    all_option_names = {name for command in commands.values() for name in _get_options(command)}
    defaults = {}
    for typed_key, value in (top_level | section).items():
        key = re.sub("[_ ]", "-", typed_key.lower()).strip("-")
        if key in options:
            defaults[options[key].name] = _convert_value(path, key, value, options[key])
        elif key not in all_option_names or typed_key in section:
            close_matches = get_close_matches(key, [*options, *commands], 1, cutoff=0.7)
            raise UsageError(
                f"{path}: {typed_key} is not an option"
                + (f"; try {close_matches[0]}" if close_matches else "")
            )
    context.default_map = defaults


def _read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    from archivetool.tables import read_text

    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: not TOML: {error}. Use plain spaces, put text in straight quotes, and "
            "Windows paths in single ones"
        ) from error


def _get_options(command: Any) -> dict[str, Any]:
    options = (item for item in command.params if item.name != "config")
    return {
        name[2:]: item
        for item in options
        for name in item.opts + item.secondary_opts
        if name.startswith("--")
    }


def _convert_value(path: Path, key: str, value: Any, option: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    if key == "sheet-mm":
        values = ["x".join(map(str, values))]
    if any(isinstance(item, list | dict) for item in values) or not (
        option.multiple or len(values) == 1
    ):
        raise UsageError(
            f"{path}: {key} takes {'plain values' if option.multiple else 'one value'}"
        )
    if option.is_flag:
        if not isinstance(value, bool):
            raise UsageError(f"{path}: {key} is true or false, without quotes")
        return value != (f"--{key}" in option.secondary_opts)
    texts = [str(item) for item in values]
    if not all(text.strip() for text in texts):
        raise UsageError(f"{path}: {key} is empty; give it a value, or delete its line")
    if any(re.search("[\0-\x1f]", text) for text in texts):  # as "D:\results" does
        raise UsageError(f"{path}: {key} holds a backslash escape; put it in single quotes")
    if key in PATH_KEYS and not (key == "classes" and set(str(value)) & set("=,")):
        texts = [_resolve_path(path, key, text) for text in texts]
    return texts if option.multiple else texts[0]


def _resolve_path(config: Path, key: str, text: str) -> str:
    if PureWindowsPath(text).drive and not Path(text).is_absolute():
        raise UsageError(f"{config}: {key} is a Windows path; give the one on this machine")
    return str(config.parent / os.path.expanduser(text.replace("\\", "/")))
