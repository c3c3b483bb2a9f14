import json
import subprocess
import sys

import pytest

from archivetool.cli.parameters import parse_duration


@pytest.fixture
def plan_scan(cli, tmp_path):
    (tmp_path / "prints").mkdir()
    for name in ("a.tif", "b.tif", "c.jpg"):
        (tmp_path / "prints" / name).touch()

    def run(config, *options, expect=0):
        (tmp_path / "night.toml").write_bytes(config)
        arguments = ["scan", tmp_path / "prints", "--config", tmp_path / "night.toml", *options]
        process = cli(*arguments, "--dry-run", "--json", expect=expect)
        return (
            process.stderr
            if expect
            else [item["id"] for item in json.loads(process.stdout)["planned"]]
        )

    return run


def test_a_config_file_gives_defaults(plan_scan, tmp_path):
    config = 'Out = "résultats"\r\nno_previews = true\r\n'
    config += '[Scan]\r\ninclude = "*.tif"\r\nmax-time = "2h"\r\n'
    assert plan_scan(config.encode("utf-8-sig")) == ["prints/a.tif", "prints/b.tif"]
    assert plan_scan(config.encode("cp1252"), "--include", "c*") == ["prints/c.jpg"]
    assert not (tmp_path / "résultats").exists()  # a dry run writes nothing


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (b"wrokers = 2", "try workers"),
        (b"out = results", "line 1"),
        (rb'out = "archive\results"', "single quotes"),
        (rb"out = 'D:\results'", "Windows path"),
        (b'out = ""', "is empty"),
        (b"[[scan]]\ndpi = 300", "under [scan]"),
    ],
)
def test_an_error_in_the_config_is_named(plan_scan, config, message):
    assert message in plan_scan(config, expect=2)


def test_times_are_read_as_typed():
    assert [parse_duration(item) for item in ("90", "45 min", "7h30m", "1.5H")] == [
        90,
        2700,
        27000,
        5400,
    ]


def test_help_loads_nothing_heavy():
    code = "import sys, archivetool.cli as c; c.build_app(); print(*sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "pydantic", "distributed"} & set(loaded)
