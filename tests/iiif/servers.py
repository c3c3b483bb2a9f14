"""Real IIIF servers, started on loopback over a directory of images."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PEERS = Path(__file__).parents[2] / ".venv" / "peers"
IIPSRV = "/usr/lib/iipimage-server/iipsrv.fcgi"
UNSHARE_NETWORK_COMMAND = ["unshare", "--map-root-user", "--net"]


class NotInstalledError(Exception):
    pass


def find_program(name):
    """Return the path of the executable `name`, or raise `NotInstalledError`."""
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        raise NotInstalledError(f"{name} is not installed; see .ci/install-servers")
    return path


def require_command(*command):
    """Raise `NotInstalledError` unless `command` runs, as an executable may lack its libraries."""
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise NotInstalledError(f"{error}; see .ci/install-servers") from error


def find_peer_python(*module_names):
    """Return the peers' interpreter, or raise `NotInstalledError` if it lacks `module_names`."""
    python = PEERS / "bin" / "python"
    require_command(python, "-c", f"import {', '.join(module_names)}")
    return python


@contextmanager
def serve_handler(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # clients may hang up
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def run_server(command, address, **keywords):
    """A process, once it listens at a port or a socket's path."""
    discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **discard_output, **keywords)
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    try:
        for _ in range(1200):
            assert process.poll() is None, f"{command} ended with {process.returncode}"
            with socket.socket(family) as probe:
                if not probe.connect_ex(address):
                    break
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def start_strict_server(images, work_directory):
    """PyPI's `iiif`. Returns each image's service for a version."""
    port, empty = find_free_port(), work_directory / "generators"
    empty.mkdir(parents=True, exist_ok=True)
    script = find_program(str(PEERS / "bin" / "iiif_testserver.py"))
    command = [find_peer_python("iiif.flask_utils"), script, "--host", "127.0.0.1"]
    command += ["--port", port, "--image-dir", images, "--generator-dir", empty]
    command += ["--api-versions", "1.1,2.1,3.0"]
    environment = os.environ | {"TMPDIR": str(work_directory)}
    with run_server(command, ("127.0.0.1", port), cwd=work_directory, env=environment):
        yield lambda image, version: f"http://127.0.0.1:{port}/{version}_pil/{image.stem}"


@contextmanager
def start_static_server(work_directory):
    """Level 0, cut by libvips. Returns an image's service for a layout, `iiif` or `iiif3`."""
    vips = find_program("vips")

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with serve_handler(partial(Quiet, directory=work_directory)) as url:

        def get_service_url(image, layout):
            (work_directory / layout).mkdir(parents=True, exist_ok=True)
            if not (tiles := work_directory / layout / image.stem).exists():
                command = [vips, "dzsave", image, tiles, "--layout", layout]
                subprocess.run(
                    [*command, "--id", f"{url}/{layout}"], check=True, capture_output=True
                )
            return f"{url}/{layout}/{image.stem}"

        yield get_service_url


@contextmanager
def start_downscaling_server(work_directory, largest_px=1000):
    """IIPImage behind lighttpd. It looks for memcached, so it gets a network of its own."""
    vips, lighttpd, iipsrv = find_program("vips"), find_program("lighttpd"), find_program(IIPSRV)
    require_command(*UNSHARE_NETWORK_COMMAND, "true")
    work_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        pipe = f"{stack.enter_context(tempfile.TemporaryDirectory())}/iip"  # a short path
        port, settings = find_free_port(), work_directory / "lighttpd.conf"
        settings.write_text(
            f'server.bind = "127.0.0.1"\nserver.port = {port}\n'
            f'server.document-root = "{work_directory}"\n'
            'server.modules = ("mod_fastcgi")\n'
            f'fastcgi.server = ("/iiif" => (("socket" => "{pipe}", "check-local" => "disable")))\n'
        )
        environment = os.environ | {
            "FILESYSTEM_PREFIX": f"{work_directory}/",
            "URI_MAP": "iiif=>IIIF",
            "MAX_CVT": str(largest_px),
        }
        stack.enter_context(
            run_server([*UNSHARE_NETWORK_COMMAND, iipsrv, "--bind", pipe], pipe, env=environment)
        )
        stack.enter_context(run_server([lighttpd, "-D", "-f", settings], ("127.0.0.1", port)))

        def get_service_url(image):
            if not (pyramid := work_directory / f"{image.stem}.tif").exists():
                subprocess.run(
                    [vips, "tiffsave", image, pyramid, "--tile", "--pyramid"],
                    check=True,
                    capture_output=True,
                )
            return f"http://127.0.0.1:{port}/iiif/{pyramid.name}"

        yield get_service_url
