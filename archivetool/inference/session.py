"""The processes of one scan on one host, which share an inference process for each GPU.

They find each other by abstract Unix socket names. The kernel gives a name to one process and
frees it when that process dies, so there is no coordinator and no file to clean up.
"""

import errno
import hashlib
import itertools
import os
import socket
import sys
from functools import cache

SESSION_VARIABLE = "ARCHIVETOOL_INFERENCE_SESSION"
"""A random secret that the executor sets in the workers of a scan. It authenticates them."""
CPU_SERVER_VARIABLE = "ARCHIVETOOL_SHARE_CPU_INFERENCE"
"""If set, the workers share an inference process on a CPU too, as they do on a GPU."""


def get_session_secret() -> str | None:
    """Return the secret of this process's scan, or None if it runs its networks itself."""
    return os.environ.get(SESSION_VARIABLE) if sys.platform == "linux" else None


def get_socket_address(secret: str, name: str) -> str:
    # Under different CUDA_VISIBLE_DEVICES, `cuda:0` names different GPUs.
    key = f"{secret}/{os.environ.get('CUDA_VISIBLE_DEVICES')}/{name}"
    return f"\0archivetool-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def claim_address(address: str) -> socket.socket | None:
    """Return a socket that is bound to `address`, or None if another socket is."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(address)
    except OSError as error:
        claim.close()
        if error.errno == errno.EADDRINUSE:
            return None
        raise
    return claim


@cache
def claim_worker_index(secret: str) -> tuple[int, socket.socket]:
    """Return the lowest index that no other worker of the session holds, and the claim on it."""
    claims = (
        (index, claim_address(get_socket_address(secret, f"worker-{index}")))
        for index in itertools.count()
    )
    return next((index, claim) for index, claim in claims if claim)


def get_worker_index() -> int:
    """Return this process's index among the scan's workers on this host, or 0 outside a scan."""
    secret = get_session_secret()
    return claim_worker_index(secret)[0] if secret else 0
