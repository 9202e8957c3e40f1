"""Runs an unmodified llama-server on a free loopback port, for the benchmark and the tests."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def program(llama: Path, name: str) -> Path:
    """One of llama.cpp's programs, in a prefix or a checkout."""
    installed = llama / "bin" / name
    return installed if installed.exists() else llama / "build/bin" / name


class RefusedError(Exception):
    """The server answered with an error."""


@dataclass
class Server:
    port: int
    log_path: Path

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        with contextlib.closing(client):
            client.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            reply = client.getresponse()
            if reply.status != 200:
                raise RefusedError(reply.read().decode())
            return json.load(reply)

    def complete(self, **body: Any) -> Any:
        return self.call("/completion", {"return_tokens": True, **body})


@contextlib.contextmanager
def serving(llama: Path, model: Path, *flags: object, **environment: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(program(llama, "llama-server")), "--model", str(model), "--host", "127.0.0.1"]
    command += [str(flag) for flag in ("--port", port, "--fit", "off", "--cache-ram", 0, *flags)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        server = Server(port, Path(log.name))
        try:
            deadline = time.monotonic() + 300
            while not is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ChildProcessError(f"llama-server did not start:\n{server.log()}")
                time.sleep(0.05)
            yield server
        finally:
            process.kill()
            process.wait()


def is_ready(server: Server) -> bool:
    with contextlib.suppress(ConnectionError, RefusedError):
        return bool(server.call("/health"))
    return False
