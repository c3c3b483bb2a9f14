import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

import archivetool
from archivetool.batch.executors import create_executor
from archivetool.inference.session import CPU_SERVER_VARIABLE, get_worker_index
from archivetool.options import Options
from archivetool.storage.result_store import ResultStore
from tests.sheets import save_sheet

FAULT_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parent / "faults")}
SHARED_INFERENCE_ENVIRONMENT = os.environ | {CPU_SERVER_VARIABLE: "1"}

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses abstract Unix sockets")


def start_scan(source, out, *options, **keywords):
    command = [sys.executable, "-m", "archivetool", "scan", source, "--out", out]
    return psutil.Popen([*command, "--only", "chain-lines", *options], **keywords)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def have_exited(processes):
    try:
        return all(
            not process.is_running() or process.status() == "zombie" for process in processes
        )
    except psutil.NoSuchProcess:
        return False


def read_results(out):
    """Return the content of each result file under `out`, without the provenance."""
    files = {p.relative_to(out): p.read_bytes() for p in (out / "many").rglob("*") if p.is_file()}
    return {
        name: json.loads(content) | {"provenance": None} if name.suffix == ".json" else content
        for name, content in files.items()
    }


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    root = tmp_path_factory.mktemp("collection")
    for seed in range(14):
        save_sheet(root / "many" / f"{seed}.png", seed, shape=(300, 420))
    archivetool.scan(root / "many", root / "expected", only="chain-lines", workers=2)
    return root / "many", read_results(root / "expected")


def test_a_bad_object_costs_only_itself(cli, prints, tmp_path):
    for name in ("crash.png", "growing.png"):
        shutil.copy(prints / "a.png", prints / name)
    arguments = ["scan", prints, "--out", tmp_path / "out", "--only", "chain-lines", "--json"]
    summary = json.loads(cli(*arguments, "--workers", 1, env=FAULT_ENVIRONMENT, expect=3).stdout)
    codes = {failure["id"]: failure["code"] for failure in summary["failures"]}
    assert codes == {"prints/crash.png": "crashed", "prints/growing.png": "unavailable"}
    assert summary["analysed"] == 3
    shutil.copy(prints / "a.png", prints / "hang.png")
    result = cli(
        *arguments, "--exclude", "growing*", "--timeout", "2s", env=FAULT_ENVIRONMENT, expect=3
    )
    summary = json.loads(result.stdout)
    assert [failure["code"] for failure in summary["failures"]] == ["timeout"]
    assert [failure["id"] for failure in summary["known_failures"]] == ["prints/crash.png"]


@pytest.mark.parametrize(
    ("signal_number", "exit_code"),
    [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)],
)
def test_a_signal_leaves_no_process_and_no_port_is_opened(
    prints, tmp_path, signal_number, exit_code
):
    shutil.copy(prints / "a.png", prints / "hang.png")
    options = ["--include", "hang.png"]
    scan = start_scan(
        prints, tmp_path / "out", *options, env=FAULT_ENVIRONMENT, stderr=subprocess.PIPE
    )
    wait_until(
        lambda: any(
            "LokyProcess" in str(p.cmdline()) or "pebble" in str(p.cmdline())
            for p in scan.children()
        )
    )
    time.sleep(1)
    children = scan.children(recursive=True)
    listening = {
        connection.laddr.ip
        for connection in scan.net_connections()
        if connection.status == "LISTEN"
    }
    scan.send_signal(signal_number)
    assert scan.wait(60) == exit_code
    wait_until(lambda: have_exited(children))
    assert not listening
    assert b"Traceback" not in scan.stderr.read()
    if exit_code > 0:
        summary = json.loads((tmp_path / "out/.archivetool/last-run.json").read_text())
        assert (summary["ended"], summary["backlog"]) == ("interrupted", 1)


def test_kills_at_random_moments_leave_no_partial_results(collection, tmp_path):
    source, expected = collection
    store, rng = ResultStore(tmp_path), random.Random(1)
    for sidecar_count in (1, 6):
        scan = start_scan(source, tmp_path, "--workers", "2")
        wait_until(lambda count=sidecar_count: len(list(tmp_path.glob("many/*.json"))) >= count)
        time.sleep(rng.uniform(0, 0.05))
        children = scan.children(recursive=True)
        scan.kill()
        wait_until(lambda children=children: have_exited(children))
        for path in tmp_path.glob("many/*.json"):
            assert store.has_all_images(store.read(f"many/{path.stem}"), "chain_lines")
    archivetool.scan(source, tmp_path, only="chain-lines", workers=2)
    assert read_results(tmp_path) == expected


def test_the_time_limit_holds_on_a_cluster_with_no_workers(prints, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("archivetool.batch.runner.POLL_INTERVAL_SECONDS", 0.1)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **local) as cluster:
        address = cluster.scheduler_address
        summary = archivetool.scan(prints, tmp_path / "out", scheduler=address, max_time=1)
    assert (summary.ended, summary.backlog) == ("time", 3) and "no workers" in caplog.text


@contextmanager
def start_cluster(directory, worker_count, environment=None):
    """Yield the address of a dask scheduler on loopback, and the processes of its workers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = [*dask, "scheduler", *local, "--port", address.split(":")[1]]
    worker = [*dask, "worker", address, *local, "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        processes = []
        for command in (scheduler, *[worker] * worker_count):
            process = psutil.Popen(
                command, stderr=subprocess.DEVNULL, cwd=directory, env=environment
            )
            stack.callback(lambda process=process: process.poll() is None and process.kill())
            processes.append(process)
        yield address, processes[1:]


def find_inference_processes(*parents):
    processes = []
    for child in (child for parent in parents for child in parent.children(recursive=True)):
        with suppress(psutil.Error):
            if "archivetool.inference.server" in child.cmdline():
                processes.append(child)
    return processes


def assert_same_lines(actual, expected):
    """A padded batch may sum in another order, so the last digit of a result can differ."""
    assert actual.keys() == expected.keys()
    for name in (name for name in expected if name.suffix == ".json"):
        intervals = [results[name]["chain_lines"]["intervals_px"] for results in (actual, expected)]
        assert intervals[0] == pytest.approx(intervals[1], abs=0.2)


@needs_linux
def test_a_killed_inference_process_is_replaced_and_no_object_fails(collection, tmp_path):
    source, expected = collection
    scan = start_scan(source, tmp_path, "--workers", "2", env=SHARED_INFERENCE_ENVIRONMENT)
    wait_until(lambda: any(tmp_path.glob("many/*.json")))
    (first_server,) = find_inference_processes(scan)
    first_server.kill()
    wait_until(lambda: {*find_inference_processes(scan)} - {first_server})
    children = scan.children(recursive=True)
    assert scan.wait(120) == 0
    wait_until(lambda: have_exited(children))
    assert_same_lines(read_results(tmp_path), expected)


def test_a_cluster_that_loses_a_worker_gives_the_local_results(collection, tmp_path):
    source, expected = collection
    with start_cluster(tmp_path, 2) as (address, workers):
        scan = start_scan(source, tmp_path / "out", "--scheduler", address)
        wait_until(lambda: any(tmp_path.glob("out/many/*.json")))
        next(worker for worker in workers if worker.children()).kill()
        assert scan.wait(120) == 0
    assert read_results(tmp_path / "out") == expected


def report_worker_index(directory):
    """Wait until a second worker runs this too, and return this one's index on the host."""
    (directory / str(os.getpid())).touch()
    index = get_worker_index()
    wait_until(lambda: len(list(directory.iterdir())) == 2)
    return index


@needs_linux
def test_dask_workers_on_one_host_get_different_gpu_indices(tmp_path):
    (rendezvous := tmp_path / "rendezvous").mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with start_cluster(tmp_path, 2, environment) as (address, _):
        executor = create_executor(
            Options(), scheduler=address, worker_count=None, timeout_seconds=120
        )
        with closing(executor):
            wait_until(lambda: executor.count_workers() == 2)
            futures = [executor.submit(report_worker_index, rendezvous) for _ in range(2)]
            assert sorted(future.result(120) for future in futures) == [0, 1]


def test_a_scheduler_without_archivetool_is_reported_in_one_line(cli, prints, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['archivetool'] = None")
    with start_cluster(tmp_path, 0, os.environ | {"PYTHONPATH": str(tmp_path)}) as (address, _):
        result = cli("scan", prints, "--out", tmp_path / "out", "--scheduler", address, expect=1)
    (line,) = result.stderr.splitlines()
    assert f"--scheduler {address}: the scheduler cannot import archivetool; install" in line


def test_an_unusable_device_stops_the_scan_with_a_usage_error(cli, prints, tmp_path):
    result = cli("scan", prints, "--out", tmp_path / "out", "--device", "cuda:99", expect=2)
    assert "--device cuda:99: " in result.stderr and "Traceback" not in result.stderr
