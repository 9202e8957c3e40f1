"""Uses the files of `make package` from outside, and the repository through FetchContent."""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ROOT / "build-package"
CONSUMER = Path(__file__).resolve().parent / "consumer"
REQUEST = '{"logits": [0.5, 0, 1, 0.25], "steps": 8, "params": {"seed": 7}}'


def run(*command, stdin="", **env):
    done = subprocess.run(
        command,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **{name: str(value) for name, value in env.items()}},
    )
    assert done.returncode == 0, f"{command}:\n{done.stdout}"
    return done.stdout


def newest(pattern):
    return max(PACKAGES.glob(pattern), key=lambda path: path.stat().st_mtime)


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.prefix = cls.folder / "unpacked"
        cls.prefix.mkdir()
        run("tar", "-xzf", newest("*.tar.gz"), "--strip-components=1", "-C", cls.prefix)
        cls.libraries = next(cls.prefix.rglob("libtokdraw.so")).parent
        cls.tokens = json.loads(run(cls.prefix / "bin/tokdraw", "run", stdin=REQUEST))["tokens"]

    def assert_draws_as_the_program(self, program, **env):
        self.assertEqual(json.loads(f"[{run(program, **env)}]"), self.tokens)

    def check_consumer(self, name, *flags):
        build = self.folder / name
        run("cmake", "-S", CONSUMER, "-B", build, "-G", "Ninja", *flags)
        run("cmake", "--build", build)
        for kind in ("static", "shared"):
            self.assert_draws_as_the_program(build / f"use_{kind}")
            needs_library = "[libtokdraw.so.0]" in run("readelf", "-d", build / f"use_{kind}")
            self.assertEqual(needs_library, kind == "shared")
        return build

    def test_find_package(self):
        self.check_consumer("found", f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_fetch_content_needs_no_other_library_and_installs_nothing(self):
        build = self.check_consumer(
            "fetched",
            f"-DTOKDRAW_GIT_URL={ROOT.as_uri()}",
            f"-DTOKDRAW_GIT_TAG={run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}",
            # With these, any find_library or find_path comes back empty.
            f"-DCMAKE_FIND_ROOT_PATH={self.folder / 'nothing'}",
            "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
            "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
        )
        run("cmake", "--install", build, "--prefix", self.folder / "embedder")
        self.assertFalse((self.folder / "embedder").exists())

    def test_pkg_config(self):
        program = self.folder / "by_pkg_config"
        for ask, link in (([], []), (["--static"], ["-static"])):
            query = ["pkg-config", *ask, "--cflags", "--libs", "tokdraw"]
            flags = shlex.split(run(*query, PKG_CONFIG_PATH=self.libraries / "pkgconfig"))
            run("cc", CONSUMER / "main.c", "-o", program, *link, *flags)
            self.assert_draws_as_the_program(program, LD_LIBRARY_PATH=self.libraries)

    def test_the_shared_library_needs_only_the_c_library(self):
        lines = run("readelf", "-d", self.libraries / "libtokdraw.so").splitlines()
        needed = {line.split("[")[1].split(".")[0] for line in lines if "(NEEDED)" in line}
        self.assertIn("libc", needed)
        self.assertLessEqual(needed, {"libc", "libm", "libpthread"})

    def test_install_the_tarball_and_the_deb_hold_the_same_files(self):
        run("cmake", "--install", PACKAGES, "--prefix", "/opt/t", DESTDIR=self.folder / "staged")
        run("dpkg-deb", "--extract", newest("*.deb"), self.folder / "deb")
        self.assertEqual(files_under(self.folder / "staged/opt/t"), files_under(self.prefix))
        self.assertEqual(files_under(self.folder / "deb/usr"), files_under(self.prefix))

    def test_the_llama_adapter_comes_as_source(self):
        found = files_under(self.prefix / "share/tokdraw/llama.cpp")
        self.assertEqual(found, {Path("tokdraw_llama.c"), Path("tokdraw_llama.h")})

    def test_the_deb_names_its_dependencies(self):
        depends = run("dpkg-deb", "--field", newest("*.deb"), "Depends")
        for package in ("libc6", "libyaml"):
            self.assertIn(package, depends)

    def test_the_manual_page_formats_without_a_warning(self):
        page = self.prefix / "share/man/man1/tokdraw.1"
        self.assertEqual(run("groff", "-man", "-Tutf8", "-ww", "-z", page), "")
        self.assertIn("--top-p X", run("groff", "-man", "-Tascii", "-P-cbou", page))

    def test_bash_loads_the_completion(self):
        script = self.prefix / "share/bash-completion/completions/tokdraw"
        self.assertIn("_tokdraw", run("bash", "-c", '. "$0" && complete -p tokdraw', script))
