"""The inference process, run on a CPU with real sockets and shared memory."""

import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import numpy as np
import psutil
import pytest

from archivetool.inference.client import InferenceClient
from archivetool.inference.device import CPU
from archivetool.inference.model import InferenceError, ModelSpec
from archivetool.inference.session import SESSION_VARIABLE, claim_worker_index, get_socket_address
from tests.inference.toy_networks import CRASH, RAISE, SLEEP, STICKY_ERROR, DoublingNetwork

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses abstract sockets and memfd")

SPEC = ModelSpec(DoublingNetwork(), alignment_px=(1, 1), batch_size=8)


def find_servers(secret):
    return [
        process
        for process in psutil.Process().children()
        if process.status() != psutil.STATUS_ZOMBIE
        and process.environ().get(SESSION_VARIABLE) == secret
    ]


@pytest.fixture(scope="module")
def clients():
    """Three connected workers. Their inference process must exit once they have disconnected."""
    secret = secrets.token_hex()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SESSION_VARIABLE, secret)
        patch.setenv("ARCHIVETOOL_PRECISION", "float32")
        clients = [InferenceClient(secret, CPU) for _ in range(3)]
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(InferenceClient.connect, clients)) == [None] * 3
        assert len(find_servers(secret)) == 1
        yield clients
    servers = find_servers(secret)
    for client in clients:
        client.disconnect()
    assert not psutil.wait_procs(servers, timeout=10)[1]


def run_constant(client, value, shape=(1, 1, 5, 7)):
    return client.run_model(SPEC, "doubling", [np.full(shape, value, np.float32)])[0]


def submit_together(clients, *requests):
    """Return the futures of `requests`, which all arrive while the inference process is busy."""
    for client in clients:
        run_constant(client, 0)
    with ThreadPoolExecutor() as pool:
        pool.submit(run_constant, clients[0], SLEEP)
        time.sleep(0.1)
        return [
            pool.submit(run_constant, client, *request)
            for client, request in zip(clients[1:], requests, strict=True)
        ]


def test_requests_of_different_workers_and_shapes_share_a_batch(clients):
    futures = submit_together(clients, (1, (1, 1, 9, 30)), (5, (1, 1, 40, 3)))
    first, second = (future.result() for future in futures)
    assert (first.shape, second.shape) == ((1, 3, 9, 30), (1, 3, 40, 3))
    assert (first[0, 0] == 2).all() and (second[0, 0] == 10).all()
    assert first[0, 1, 0, 0] == second[0, 1, 0, 0] == 2


def test_the_shared_buffer_grows_for_large_inputs_and_outputs(clients):
    inputs = np.random.default_rng(0).random((5, 1, 1024, 1024), np.float32)
    (outputs,) = clients[0].run_model(SPEC, "doubling", [inputs])
    run_constant(clients[0], 0)
    assert (outputs[:, :1] == 2 * inputs).all()


def test_an_exception_fails_only_its_own_request(clients):
    invalid, valid = submit_together(clients, (RAISE,), (3,))
    assert str(invalid.exception()) == "inference on cpu: ValueError: invalid input"
    assert valid.result()[0, 0, 0, 0] == 6


def test_a_request_that_kills_the_process_fails_alone(clients):
    fatal, valid = submit_together(clients, (CRASH,), (3,))
    assert isinstance(fatal.exception(), InferenceError) and "died" in str(fatal.exception())
    assert valid.result()[0, 0, 0, 0] == 6


def test_a_sticky_error_replaces_the_process(clients, monkeypatch):
    run_constant(clients[0], 0)
    monkeypatch.setattr("archivetool.inference.client.MAX_REQUEST_ATTEMPTS", 1)
    (old_server,) = find_servers(clients[0].secret)
    with pytest.raises(InferenceError, match="died"):
        run_constant(clients[0], STICKY_ERROR)
    assert run_constant(clients[0], 4)[0, 0, 0, 0] == 8
    assert find_servers(clients[0].secret) not in ([], [old_server])


def test_a_connection_without_the_secret_is_refused(clients):
    run_constant(clients[0], 0)
    with pytest.raises(AuthenticationError):
        Client(get_socket_address(clients[0].secret, "cpu"), "AF_UNIX", b"another secret")
    assert run_constant(clients[0], 1)[0, 0, 0, 0] == 2


def test_workers_claim_distinct_indices_and_reuse_freed_ones():
    secret, claim = secrets.token_hex(), claim_worker_index.__wrapped__
    claims = [claim(secret) for _ in range(3)]
    claims[1][1].close()
    claims.append(claim(secret))
    assert [index for index, _ in claims] == [0, 1, 2, 1]
    for _, bound_socket in claims:
        bound_socket.close()
