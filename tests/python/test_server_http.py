"""The server's access rules, its limits, its clients' bad habits, and its end."""

import json
import signal
import socket
import time
from contextlib import ExitStack

import pytest
from cli_checks import assert_one_line, wait_until
from server_tools import ENDLESS, HELLO, Server, assert_error, raw_request, read_response
from tiny_models import write_llama

SHORT = {"prompt": "a", "max_tokens": 2}
POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("server") / "tiny", context=1 << 18)


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as running:
        yield running


def wait_for(server, name, value):
    wait_until(lambda: server.metrics()[name] == value)


def exchange(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        return read_response(connection)


def read_to_end(connection):
    with connection.makefile("rb") as file:
        return file.read()


# ---- Access ----


def test_mistakes_show_before_the_model_loads(cli, server, tmp_path):
    def serve(*args):
        return cli("serve", "-m", tmp_path / "missing", *args)

    (empty := tmp_path / "key").write_text("\n")
    assert_one_line(serve("--host=0.0.0.0"), 2, "--api-key-file")
    assert_one_line(serve("--api-key-file", empty), 2, "one key")
    assert_one_line(serve("--allow-origin=localhost:3000/"), 2, "--allow-origin")
    assert_one_line(serve("--port", server.port), 1, "in use")
    assert_one_line(serve("a prompt"), 2, "no arguments")


def test_a_key_guards_all_but_health(model, tmp_path):
    (file := tmp_path / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    with Server(model, "--api-key-file", file, key="secret") as server:
        assert server.call("/v1/completions", SHORT, headers={"Host": "llm.example"})[0] == 200
        for given in "", "Bearer", "Bearer secre", "Bearer secrets", "Basic secret":
            headers = {"Authorization": given}
            assert_error(server.call("/v1/completions", SHORT, headers=headers), 401)
            for path in "/v1/models", "/metrics":
                assert_error(server.call(path, headers=headers), 401)
            assert server.call("/health", headers=headers) == (200, {"status": "ok"})
        assert_error(exchange(server, POST + b"Content-Length: 9\r\n\r\n"), 401)  # with no body


def test_web_pages_are_kept_out(server):
    for origin in "http://other.example", "null", f"http://127.0.0.1:{server.port + 1}":
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        assert_error(server.call("/v1/completions", SHORT, headers=headers), 403, "--allow-origin")
        with server.send("/v1/completions", headers=headers, method="OPTIONS") as preflight:
            assert preflight.getheader("Access-Control-Allow-Origin") is None
    for host in "rebound.example:80", "localhost.example", "127.0.0.1.example":
        assert_error(server.call("/v1/models", headers={"Host": host}), 403, "Host")
    for host in "LOCALHOST:1", "[::1]:8080", "127.0.0.1":
        assert server.call("/v1/models", headers={"Host": host})[0] == 200


def test_an_allowed_origin_gets_in(model, tmp_path):
    (file := tmp_path / "key").write_text("secret")
    page = {"Origin": (origin := "http://localhost:3000")}
    with Server(model, "--allow-origin", origin, "--api-key-file", file) as server:
        asks = page | {"Access-Control-Request-Headers": "authorization"}
        with server.send("/v1/completions", headers=asks, method="OPTIONS") as preflight:
            assert preflight.status == 200
            assert preflight.getheader("Access-Control-Allow-Headers") == "authorization"
        for server.key, status in (None, 401), ("secret", 200):
            with server.send("/v1/completions", SHORT | {"stream": True}, page) as response:
                assert response.status == status
                assert response.getheader("Access-Control-Allow-Origin") == origin
        assert_error(server.call("/v1/models", headers={"Origin": origin + "0"}), 403)


# ---- HTTP ----


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 hello\r\n", 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"GET /nothing HTTP/1.0\r\n\r\n", 404),
        (b"GET /v1/completions HTTP/1.0\r\n\r\n", 405),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length : 2\r\n\r\n{}", 400),
        (POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}", 400),
        (POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n{}", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n0x2\r\n{}", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1000001\r\n", 413),
        (POST + b"Content-Length: 16777217\r\nExpect: 100-continue\r\n\r\n", 413),
        (POST + b"Content-Length: 99999999999999999999999\r\n\r\n", 413),
        (POST + b"Content-Encoding: gzip\r\n\r\n", 415),
        (POST + b"Cookie: " + b"a" * 40_000, 431),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_bad_http_gets_an_error_object(server, data, status):
    assert_error(exchange(server, data), status)


def test_a_client_that_sends_too_much_can_read_why(server):
    assert_error(server.call("/v1/completions", b" " * (17 << 20)), 413, "16 MiB")


def test_one_connection_serves_every_kind_of_request(server):
    body = json.dumps(SHORT).encode()
    with server.connect() as connection:
        for data in raw_request(SHORT), raw_request(SHORT | {"stream": True}):
            connection.sendall(data)
            assert read_response(connection)[0] == 200
        connection.sendall(raw_request({"prompt": 5}))
        assert_error(read_response(connection), 400)

        connection.sendall(POST + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n")
        assert read_response(connection)[0] == 200

        stream = raw_request(SHORT | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
        connection.sendall(raw_request(SHORT) + b"HEAD /health HTTP/1.1\nHost: [::1]\n\n" + stream)
        pipelined = read_to_end(connection)
    assert pipelined.count(b"HTTP/1.1 200 OK") == 3
    assert b'"status"' not in pipelined
    assert pipelined.endswith(b"\n\ndata: [DONE]\n\n")


def test_metrics_count_the_work(server):
    before = server.metrics()
    usage = server.complete(messages=HELLO, max_tokens=7, eos=[])["usage"]
    gain = {name: value - before.get(name, 0) for name, value in server.metrics().items()}
    assert gain["generated_tokens_total"] == 7
    assert gain["prompt_tokens_total"] + gain["cached_tokens_total"] == usage["prompt_tokens"]
    assert gain["first_token_seconds_count"] == gain['request_seconds_bucket{le="250"}'] == 1


# ---- Clients that leave, are slow, or are many ----


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"beams": 2}, {"prompt": "a" * 200_000}])
def test_a_client_that_leaves_frees_its_work(server, fields):
    before = server.metrics()["requests_abandoned_total"]
    with server.connect() as connection:
        connection.sendall(raw_request(ENDLESS | fields))
        wait_for(server, "sequences_running", 1)
    wait_for(server, "requests", 0)
    after = server.metrics()
    assert (after["sequences_running"], after["requests_abandoned_total"]) == (0, before + 1)


def test_a_full_queue_refuses_at_once(model):
    with Server(model, "--max-requests=1") as server:
        with server.send("/v1/completions", ENDLESS | {"stream": True}):
            with server.send("/v1/completions", SHORT) as refused:
                assert refused.getheader("Retry-After") == "1"
                assert_error((refused.status, refused.read()), 429)
            assert server.call("/health")[0] == 200
        wait_for(server, "requests", 0)
        server.complete(**SHORT)


def test_connections_are_limited_but_idle_ones_give_way(model):
    with Server(model, "--max-connections=2") as server, ExitStack() as stack:
        stack.enter_context(server.send("/v1/completions", ENDLESS | {"stream": True}))
        idle = stack.enter_context(server.connect())
        wait_until(lambda: server.call("/health")[0] == 200)
        assert idle.recv(1) == b""
        wait_for(server, "connections", 2)
        stack.enter_context(server.send("/v1/completions", ENDLESS | {"stream": True}))
        assert_error(server.call("/health"), 429, "connections")


def test_slow_clients_hold_up_nobody_and_are_let_go(model):
    with Server(model, "--timeout=1") as server, socket.socket() as deaf, server.connect() as slow:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        deaf.sendall(raw_request(ENDLESS | {"stream": True, "n": 32, "logprobs": 20}))
        slow.sendall(POST + b"Content-Length: 9999\r\n\r\n")
        for _ in range(6):  # never silent for as long as the timeout
            slow.sendall(b" ")
            server.complete(**SHORT)
            time.sleep(0.25)
        slow.settimeout(0.5)
        assert_error(read_response(slow), 408)
        wait_for(server, "requests_abandoned_total", 1)


@pytest.mark.parametrize(
    "costly",
    [
        {"prompt": "a", "json_schema": {"type": "string", "pattern": "^(?!.*a.{30}$)"}},
        {"prompt": "a b " * 2_000_000},
    ],
    ids=["schema", "prompt"],
)
def test_a_costly_request_holds_up_nobody(server, costly):
    with server.connect() as connection:
        connection.sendall(raw_request(costly))
        wait_for(server, "requests", 1)
        server.complete(**SHORT, regex="b")
        assert server.metrics()["requests"] == 1
        assert_error(read_response(connection), 400)


# ---- The end ----


def test_sigterm_lets_running_requests_finish(model):
    body = ENDLESS | {"max_tokens": 1500, "stream": True}
    with Server(model, "--grace=60") as server, server.connect() as idle:
        with server.send("/v1/completions", body) as response:
            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            assert response.read().endswith(b"data: [DONE]\n\n")
        server.process.wait(30)


@pytest.mark.parametrize(("grace", "second"), [(0, None), (60, signal.SIGINT)])
def test_what_does_not_finish_is_cancelled_with_an_error(model, grace, second):
    with Server(model, "--grace", grace) as server, server.connect() as waiting:
        waiting.sendall(raw_request(ENDLESS))
        with server.send("/v1/completions", ENDLESS | {"stream": True}) as response:
            wait_for(server, "requests", 2)
            with server.connect() as idle:
                server.call("/health")  # by now it has that connection too
                server.process.terminate()
                assert idle.recv(1) == b""
            if second:
                server.process.send_signal(second)
            *_, last = response.read().split(b"data: ")
        assert_error((503, last), 503, "shutting down")
        assert_error(read_response(waiting), 503, "shutting down")
        server.process.wait(30)
