"""A `tokdraw serve` of the test's own, on a free loopback port."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import openai

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("TOKDRAW_BUILD", "build")
PROGRAM = str(BUILD / "tokdraw")
# The toy models run under a build with sanitizers, if there is one.
CHECKED_PROGRAM = os.environ.get("TOKDRAW_CHECKED_PROGRAM", PROGRAM)
PATIENCE = 120
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "TOKDRAW_API_KEY"}
SUPPRESSIONS = Path(__file__).with_name("leaks.supp")
ENVIRONMENT["LSAN_OPTIONS"] = f"suppressions='{SUPPRESSIONS}':print_suppressions=0"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def run(command, *arguments, stdin=b"", program=CHECKED_PROGRAM, **variables):
    words = [program, command, "--threads", "1", *map(str, arguments)]
    environment = ENVIRONMENT | variables
    return subprocess.run(
        words, input=stdin, capture_output=True, timeout=PATIENCE, env=environment, check=False
    )


def events(text):
    """The JSON events of a whole stream."""
    *blocks, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert all(block.startswith("data: ") and "\n" not in block for block in blocks)
    return [json.loads(block.removeprefix("data: ")) for block in blocks]


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.port = int(wait_until(self.announced_port))
        url = f"http://127.0.0.1:{self.port}"
        direct = {"timeout": PATIENCE, "trust_env": False, "verify": False}
        self.http = httpx.Client(base_url=url, **direct)
        self.openai = openai.OpenAI(
            base_url=f"{url}/v1",
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(**direct),
        )

    def announced_port(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"Listening on http://127\.0\.0\.1:(\d+)/", self.log.read_text())
        return found and found[1]

    def post(self, **body):
        return self.http.post(path_for(body), json=body)

    def complete(self, **body):
        reply = self.post(**body)
        assert reply.status_code == 200, reply.text
        return events(reply.text) if body.get("stream") else reply.json()

    def choice(self, **body):
        (only,) = self.complete(**body)["choices"]
        return only

    def text(self, **body):
        if body.get("stream"):
            return "".join(text_of(chunk["choices"][0]) for chunk in self.complete(**body))
        return text_of(self.choice(**body))

    def refusal(self, status=400, **body):
        reply = self.post(**body)
        assert reply.status_code == status, reply.text
        return reply.json()["error"]

    def connect(self):
        connection = socket.socket()
        connection.settimeout(PATIENCE)
        # Small, so that a client which does not read soon blocks the server's writes.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", self.port))
        return connection

    def send(self, **body):
        """Sends a request and returns the socket, with the reply unread."""
        connection = self.connect()
        connection.sendall(raw_request(body))
        return connection

    def descendants(self):
        """The ids of the processes that it runs grammars in."""
        found = [self.process.pid]
        for process in found:
            with contextlib.suppress(OSError):
                found += map(
                    int, Path(f"/proc/{process}/task/{process}/children").read_text().split()
                )
        return found[1:]

    def metrics(self):
        lines = self.http.get("/metrics").text.splitlines()
        pairs = [line.removeprefix("tokdraw_").split() for line in lines if line[0] != "#"]
        return {name: float(value) for name, value in pairs}

    def outcomes(self, kind):
        return self.metrics()[f'requests_total{{outcome="{kind}"}}']

    def wait_for(self, **wanted):
        wait_until(lambda: wanted.items() <= self.metrics().items())

    def wait_idle(self):
        self.wait_for(slots_busy=0, requests_unfinished=0)


def path_for(body):
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


def raw_request(body):
    content = json.dumps(body).encode()
    head = f"POST {path_for(body)} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}"
    return head.encode() + b"\r\n\r\n" + content


def read_reply(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read().decode()


def text_of(choice):
    if "text" in choice:
        return choice["text"]
    return choice["delta" if "delta" in choice else "message"]["content"]


@contextlib.contextmanager
def serving(model, *options, program=CHECKED_PROGRAM, status=0):
    """Ends with SIGTERM. A leak that the sanitizer finds then changes the exit status."""
    words = [program, "serve", "--model", model, "--port", "0", "--threads", "1", *options]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(list(map(str, words)), stderr=log, env=ENVIRONMENT) as process,
    ):
        try:
            server = Server(process, Path(log.name))
            with server.http, server.openai:
                yield server
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == status
        finally:
            process.kill()
            print(Path(log.name).read_text(errors="replace"))
