"""How to compile and run for other systems."""

import contextlib
import subprocess
import tempfile

from builds import HERE

MINGW = "x86_64-w64-mingw32-gcc"
WASM = ("clang", "--target=wasm32-wasi")
# The flag is for node 18. Without --no-liftoff, a long loop would stay in the baseline compiler.
NODE = ("node", "--experimental-wasi-unstable-preview1", "--no-liftoff", HERE / "wasi.mjs")


@contextlib.contextmanager
def wine():
    """Yields the command that runs a Windows program, in a Wine prefix of its own."""
    with tempfile.TemporaryDirectory() as prefix:
        env = ("env", f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree=;mshtml=")
        # Wine's services outlive the program that starts them, and would hold its pipes open.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": 600}
        try:
            subprocess.run([*env, "wineserver", "--persistent=120"], check=True, **quiet)
            subprocess.run([*env, "wineboot", "--init"], check=True, **quiet)
            yield (*env, "wine")
        finally:
            subprocess.run([*env, "wineserver", "--kill"], **quiet)
            subprocess.run([*env, "wineserver", "--wait"], **quiet)
