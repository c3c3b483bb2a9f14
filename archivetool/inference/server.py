"""The inference process of one device. It holds the models and batches all workers' requests.

Usage: python -m archivetool.inference.server DEVICE LISTENING_SOCKET_DESCRIPTOR

It exits when its last worker disconnects, and after a sticky CUDA error or a hang. The workers
then start a new one and send their requests again.
"""

import faulthandler
import logging
import os
import pickle
import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Pipe, answer_challenge, deliver_challenge, wait
from multiprocessing.reduction import recv_handle
from queue import SimpleQueue
from typing import NamedTuple

import torch

from archivetool.inference.device import probe_device, summarize_error
from archivetool.inference.model import DeviceModel, InferenceError, Tensors
from archivetool.inference.protocol import Greeting, Request, Response, Started
from archivetool.inference.session import SESSION_VARIABLE
from archivetool.inference.shared_memory import (
    ArrayLayout,
    PinnedBuffer,
    SharedBuffer,
    plan_layouts,
)

log = logging.getLogger(__name__)

BATCH_TIMEOUT_SECONDS = 300
FIRST_WORKER_TIMEOUT_SECONDS = 3
IDLE_TIMEOUT_SECONDS = 0.1
"""How long the process outlives its last worker."""


class _PendingRequest(NamedTuple):
    connection: Connection
    buffer: SharedBuffer
    request: Request

    def reply(self, message: Started | Response) -> None:
        with suppress(OSError):  # the worker died; the next `wait` reports that
            self.connection.send(message)


class InferenceServer:
    def __init__(self, device: torch.device, listener: socket.socket, secret: str) -> None:
        self.device, self._listener, self._secret = device, listener, secret.encode()
        self._device_error = probe_device(device)
        self._models: dict[str, DeviceModel] = {}
        self._buffers: dict[Connection, SharedBuffer] = {}
        self._new_workers: SimpleQueue[tuple[Connection, int]] = SimpleQueue()
        self._wakeup_reader, self._wakeup_writer = Pipe(duplex=False)

    def serve_workers(self) -> None:
        """Run each set of waiting requests as batches. No request is held back to fill one."""
        threading.Thread(target=self._accept_connections, daemon=True).start()
        timeout: float | None = FIRST_WORKER_TIMEOUT_SECONDS
        while ready := wait([self._wakeup_reader, *self._buffers], timeout):
            faulthandler.dump_traceback_later(BATCH_TIMEOUT_SECONDS, exit=True)
            batches = defaultdict(list)
            for connection in ready:
                assert isinstance(connection, Connection)
                if connection is self._wakeup_reader:
                    self._add_worker()
                elif pending := self._receive_request(connection):
                    request = pending.request
                    batches[connection if request.is_isolated else request.model_digest].append(
                        pending
                    )
            for batch in batches.values():
                self._answer_requests(batch)
            faulthandler.cancel_dump_traceback_later()
            timeout = None if self._buffers else IDLE_TIMEOUT_SECONDS

    def _accept_connections(self) -> None:
        while True:
            connection = Connection(self._listener.accept()[0].detach())
            threading.Thread(target=self._authenticate, args=(connection,), daemon=True).start()

    def _authenticate(self, connection: Connection) -> None:
        try:
            deliver_challenge(connection, self._secret)
            answer_challenge(connection, self._secret)
            self._new_workers.put((connection, recv_handle(connection)))
        except (AuthenticationError, EOFError, OSError):
            connection.close()
        else:
            self._wakeup_writer.send_bytes(b"")

    def _add_worker(self) -> None:
        self._wakeup_reader.recv_bytes()
        connection, descriptor = self._new_workers.get()
        buffer_class = PinnedBuffer if self.device.type == "cuda" else SharedBuffer
        self._buffers[connection] = buffer_class(descriptor)
        with suppress(OSError):
            connection.send(Greeting(self._device_error))

    def _receive_request(self, connection: Connection) -> _PendingRequest | None:
        try:
            return _PendingRequest(connection, self._buffers[connection], connection.recv())
        except (EOFError, OSError):
            self._buffers.pop(connection).close()
            connection.close()
            return None

    def _answer_requests(self, batch: Sequence[_PendingRequest]) -> None:
        """Answer `batch`, which is for one model. An error reaches only the request at fault."""
        if batch[0].request.is_isolated:
            batch[0].reply(Started())
        try:
            responses = [Response(outputs) for outputs in self._run_requests(batch)]
        except Exception as error:
            message = self._describe_error(error)
        else:
            for pending, response in zip(batch, responses, strict=True):
                pending.reply(response)
            return
        self._exit_if_device_is_lost(message)
        if len(batch) == 1:
            batch[0].reply(Response([], message))
        else:
            for pending in batch:
                self._answer_requests([pending])

    def _run_requests(self, batch: Sequence[_PendingRequest]) -> list[list[ArrayLayout]]:
        """Run `batch`, and write each request's outputs to its buffer, after its inputs."""
        inputs = [
            tuple(map(torch.from_numpy, buffer.map_arrays(request.inputs)))
            for _, buffer, request in batch
        ]
        outputs = self._get_model(batch[0].request).run_requests(inputs)
        layouts = list(map(_write_outputs, batch, outputs))
        self._synchronize()
        return layouts

    def _get_model(self, request: Request) -> DeviceModel:
        if request.model_digest not in self._models:
            assert request.pickled_model
            spec = pickle.loads(request.pickled_model)  # from a worker that has the scan's secret
            self._models[request.model_digest] = DeviceModel(spec, self.device, is_shared=True)
        return self._models[request.model_digest]

    def _describe_error(self, error: Exception) -> str:
        if isinstance(error, InferenceError):
            return str(error)
        return f"inference on {self.device}: {type(error).__name__}: {summarize_error(error)}"

    def _exit_if_device_is_lost(self, message: str) -> None:
        """After a sticky CUDA error, every later call fails until the process ends."""
        try:
            self._synchronize()
        except RuntimeError:
            log.warning("%s; restarting the inference process", message)
            os._exit(1)

    def _synchronize(self) -> None:
        getattr(torch, self.device.type).synchronize()


def _write_outputs(pending: _PendingRequest, outputs: Tensors) -> list[ArrayLayout]:
    layouts = plan_layouts(
        ((tensor.shape, str(tensor.dtype).removeprefix("torch.")) for tensor in outputs),
        pending.request.inputs[-1].end,
    )
    for target, tensor in zip(pending.buffer.map_arrays(layouts), outputs, strict=True):
        torch.from_numpy(target).copy_(tensor, non_blocking=True)
    return layouts


def main() -> None:
    logging.basicConfig(format="%(message)s")
    device, listener = torch.device(sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))
    if device.type == "cuda":
        with suppress(RuntimeError):  # `probe_device` reports the cause
            torch.cuda.set_device(device)
    InferenceServer(device, listener, os.environ[SESSION_VARIABLE]).serve_workers()
    os._exit(0)  # tearing down torch and CUDA takes a second, and nothing is left to flush


if __name__ == "__main__":
    main()
