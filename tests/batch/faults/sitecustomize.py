"""Put on PYTHONPATH by tests: files of certain names then crash, hang or change when opened."""

import ctypes
import os
import sys


def inject_fault(event, arguments):
    name = (
        os.path.basename(arguments[0]) if event == "open" and isinstance(arguments[0], str) else ""
    )
    if name == "crash.png":
        ctypes.string_at(0)
    elif name == "hang.png":
        ctypes.PyDLL(None).sleep(600)  # stuck in C, holding the interpreter's lock
    elif name == "growing.png":
        os.utime(arguments[0], ns=(0, os.stat(arguments[0]).st_mtime_ns + 1))


if "ARCHIVETOOL_INFERENCE_SESSION" in os.environ:
    sys.addaudithook(inject_fault)
