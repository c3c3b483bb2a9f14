"""A worker's connection to the inference process of a device.

The first worker that finds no such process starts it. The same rule replaces one that died.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from functools import cache, partial
from multiprocessing.connection import Client, Connection
from multiprocessing.reduction import send_handle

import numpy as np
import torch

from archivetool.inference.device import find_working_device
from archivetool.inference.model import InferenceError, ModelSpec
from archivetool.inference.protocol import Request, Response, Started
from archivetool.inference.session import (
    CPU_SERVER_VARIABLE,
    claim_address,
    get_socket_address,
    get_worker_index,
)
from archivetool.inference.shared_memory import SharedBuffer, create_memory_file, plan_layouts

MAX_START_ATTEMPTS = 5
MAX_REQUEST_ATTEMPTS = 20
"""Bounds the retries of a request that is only ever pending when other requests crash."""
MAX_ISOLATED_CRASHES = 2
RETRY_DELAY_SECONDS = 0.1
LISTEN_BACKLOG = 1024


class InferenceClient:
    def __init__(self, secret: str, device: torch.device) -> None:
        self.secret, self.device = secret, device
        self._address = get_socket_address(secret, str(device))
        self._buffer = SharedBuffer(create_memory_file())
        self._connection: Connection | None = None
        self._sent_digests: set[str] = set()
        self._lock = threading.Lock()

    def connect(self) -> str | None:
        """Connect unless connected. Return why the device cannot be used, or None if it can."""
        for _ in range(MAX_START_ATTEMPTS):
            if self._connection:
                return None
            self._start_server_if_absent()
            try:
                self._connection = Client(self._address, "AF_UNIX", self.secret.encode())
                send_handle(self._connection, self._buffer.descriptor, None)
                device_error = self._connection.recv().device_error
            except (EOFError, OSError):
                self.disconnect()
                time.sleep(RETRY_DELAY_SECONDS)
                continue
            if device_error:
                self.disconnect()
            return device_error
        return f"the inference process of {self.device} exited {MAX_START_ATTEMPTS} times at start"

    def run_model(
        self, spec: ModelSpec, digest: str, inputs: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the outputs of the model `spec`, whose hash is `digest`, for `inputs`."""
        layouts = plan_layouts((array.shape, array.dtype.name) for array in inputs)
        with self._lock:
            for target, array in zip(self._buffer.map_arrays(layouts), inputs, strict=True):
                np.copyto(target, array)
            response = self._send_with_retries(spec, Request(digest, None, layouts, False))
            if response.error:
                raise InferenceError(response.error)
            return [array.copy() for array in self._buffer.map_arrays(response.outputs)]

    def _send_with_retries(self, spec: ModelSpec, request: Request) -> Response:
        crash_count = 0
        for attempt in range(MAX_REQUEST_ATTEMPTS):
            if device_error := self.connect():
                raise InferenceError(device_error)
            assert self._connection
            is_new_model = request.model_digest not in self._sent_digests
            pickled_model = pickle.dumps(spec) if is_new_model else None
            try:
                self._connection.send(
                    request._replace(pickled_model=pickled_model, is_isolated=attempt > 0)
                )
                while isinstance(message := self._connection.recv(), Started):
                    crash_count += 1
            except (EOFError, OSError):
                self.disconnect()
                if crash_count >= MAX_ISOLATED_CRASHES:
                    break
            else:
                if not message.error:
                    self._sent_digests.add(request.model_digest)
                return message
        raise InferenceError(
            f"the inference process of {self.device} died {attempt + 1} times during this object"
        )

    def _start_server_if_absent(self) -> None:
        if not (listener := claim_address(self._address)):
            return
        with listener:
            listener.listen(LISTEN_BACKLOG)  # connections wait here while the process starts
            arguments = [str(self.device), str(listener.fileno())]
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "archivetool.inference.server", *arguments],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # it outlives this worker if other workers use it
            )
        threading.Thread(target=process.wait, daemon=True).start()

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._sent_digests.clear()


@cache
def connect_to_device(secret: str, device_name: str) -> InferenceClient | None:
    """Return this worker's client under `--device device_name`, or None to use its own CPU."""
    get_client = cache(partial(InferenceClient, secret))
    device = find_working_device(
        device_name, lambda gpu: get_client(gpu).connect(), get_worker_index()
    )
    is_shared = device.type == "cuda" or os.environ.get(CPU_SERVER_VARIABLE)
    return get_client(device) if is_shared else None
