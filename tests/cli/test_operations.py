"""`status`, `verify`, `prune` and JSON logs."""

import json
import os
import shutil
from datetime import datetime

import pytest

from archivetool.api.report import write_report
from archivetool.batch.run_history import start_run
from archivetool.batch.summary import Summary
from tests.user_data.collection import Collection, install_stand_ins


@pytest.fixture
def collection(tmp_path, monkeypatch):
    install_stand_ins(monkeypatch)
    collection = Collection(tmp_path)
    for seed, name in enumerate(["a.png", "a.png.png", "box/b.png"]):
        collection.write_master(name, seed)
    collection.scan(previews=True)
    return collection


def read_status(cli, collection, expect):
    return json.loads(cli("status", collection.store.root, "--json", expect=expect).stdout)


def test_a_failure_stays_listed_until_it_is_resolved(cli, collection):
    collection.get_path("broken.png").write_bytes(b"text")
    collection.scan()
    collection.directory = collection.root / "drawings"
    for seed in (7, 8):
        collection.write_master(f"{seed}.png", seed)
    collection.scan(limit=1)
    status = read_status(cli, collection, expect=3)
    assert [failure["id"] for failure in status["failures"]] == ["prints/broken.png"]
    assert (status["objects"], status["backlog"], status["analyses"]) == (4, 1, {"chain_lines": 4})
    assert [(run["ended"], run["failed"]) for run in status["runs"]] == [
        ("finished", 0),
        ("finished", 1),
        ("limit", 0),
    ]
    assert "Failed: prints/broken.png" in cli("status", collection.store.root, expect=3).stdout
    collection.directory = collection.root / "prints"
    collection.get_path("broken.png").unlink()
    collection.scan()
    assert read_status(cli, collection, expect=0)["failures"] == []


def test_a_run_that_never_ended_is_running_or_killed(cli, collection):
    with collection.store.acquire_lock():
        start_run(collection.store, Summary(started="2030-01-01T00:00:00+00:00"))
        assert read_status(cli, collection, expect=0)["runs"][-1]["ended"] == "running"
    assert read_status(cli, collection, expect=3)["runs"][-1]["ended"] == "killed"
    collection.scan()
    runs = read_status(cli, collection, expect=0)["runs"]
    assert [run["ended"] for run in runs] == ["finished", "killed", "finished"]


def test_verify_names_each_kind_of_damage(cli, collection):
    root = collection.store.root
    for seed in (4, 5, 6):
        collection.write_master(f"{seed}.png", seed)
    collection.scan(previews=True)
    assert "6 masters checked, 0 problems" in cli("verify", root).stdout
    status = (path := collection.get_path("a.png")).stat()
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    collection.write_master("a.png.png", 9)
    collection.get_path("box/b.png").unlink()
    (root / "prints/4.png.chain-lines.png").unlink()
    os.truncate(root / "prints/4.png.photograph.jpg", 900)
    os.truncate(root / "prints/5.png.json", 50)
    (root / "prints/6.png.json").unlink()
    problems = json.loads(cli("verify", root, "--json", expect=3).stdout)["problems"]
    assert {(problem["id"].removeprefix("prints/"), problem["code"]) for problem in problems} == {
        ("a.png", "master_corrupted"),
        ("a.png.png", "master_changed"),
        ("box/b.png", "master_unreadable"),
        ("4.png", "file_missing"),
        ("4.png", "file_damaged"),
        ("5.png", "sidecar_damaged"),
        ("6.png", "sidecar_missing"),
    }


def test_prune_removes_only_the_selected_objects(cli, collection):
    root = collection.store.root
    write_report(root)
    shutil.rmtree(collection.get_path("box"))
    collection.scan(previews=True)
    assert "give --missing" in cli("prune", root, expect=2).stderr
    assert cli("prune", root, "--missing", "--dry-run").stdout == "prints/box/b.png\n"
    assert collection.read("box/b.png")
    cli("prune", root, "--missing")
    assert cli("prune", root, "--include", "a.png").stdout == "prints/a.png\n"
    assert {path.name.split(".")[2] for path in (root / "prints").iterdir()} == {"png"}
    assert collection.store.has_all_images(collection.read("a.png.png"), "photograph")
    for path in filter(os.path.isfile, (root / "report").rglob("*")):
        assert b"b.png" not in path.read_bytes()
    assert "neither an id" in cli("match", root, "prints/box/b.png", expect=2).stderr
    assert collection.get_path("a.png").exists()
    assert not collection.scan(exclude=["a.png"], previews=True).missing


def test_json_logs_have_a_time_and_the_id(cli, tmp_path):
    (tmp_path / "prints").mkdir()
    (tmp_path / "prints/broken.png").write_bytes(b"text")
    arguments = ["scan", tmp_path / "prints", "--out", tmp_path / "out", "--log-format", "json"]
    (record,) = map(json.loads, cli(*arguments, expect=3).stderr.splitlines())
    assert (record["level"], record["id"]) == ("warning", "prints/broken.png")
    assert datetime.fromisoformat(record["time"]).tzinfo
    assert json.loads(cli(*arguments, "--dpi", -1, expect=2).stderr)["level"] == "error"
