"""Installs the package as users do, each time into a bare environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

SAMPLE = """
import importlib.metadata, sys, tokdraw
assert tokdraw.__file__.startswith(sys.prefix)
assert [each.name for each in importlib.metadata.distributions()] == ["tokdraw"]
assert importlib.metadata.version("tokdraw") == tokdraw.__version__
print(tokdraw.sample([[0.0] * 1000] * 4, prompt=[1, 2], top_p=0.9, seed=[1, 2, 3, 4]))
"""


def run(*command, cwd=None):
    environment = os.environ | {"TOKDRAW_CUDA": "OFF"}  # `make test-install-cuda` has the rest
    outcome = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not yet committed counts."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=folder)
    return folder


def build(repository, kind, pattern):
    run(sys.executable, "-m", "build", f"--{kind}", cwd=repository)
    [built] = (repository / "dist").glob(pattern)
    return built


def install_and_sample(source, folder, python=sys.executable):
    import tokdraw

    run(python, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-cache-dir", source)
    expected = tokdraw.sample([[0.0] * 1000] * 4, prompt=[1, 2], top_p=0.9, seed=[1, 2, 3, 4])
    assert run(python, "-I", "-c", SAMPLE, cwd=folder) == f"{expected}\n"


@pytest.fixture(scope="module")
def wheel(repository):
    return build(repository, "wheel", "*-cp311-abi3-*.whl")


def test_the_wheel_holds_the_package_and_nothing_else(repository, wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = run("git", "ls-files", "tokdraw", cwd=repository / "python").splitlines()
    assert names == {*sources, "tokdraw/_core.abi3.so"}


def test_from_a_wheel(wheel, tmp_path):
    install_and_sample(wheel, tmp_path)


def test_the_same_wheel_on_another_python(wheel, tmp_path):
    other = shutil.which("python3") or sys.executable
    version = run(other, "-c", "import sys; print(*sys.version_info[:2])").split()
    if tuple(map(int, version)) < (3, 11) or tuple(map(int, version)) == sys.version_info[:2]:
        pytest.skip("the system's python3 is too old, or the version that built the wheel")
    install_and_sample(wheel, tmp_path, other)


def test_from_the_sdist(repository, tmp_path):
    install_and_sample(build(repository, "sdist", "*.tar.gz"), tmp_path)


def test_from_a_git_url(repository, tmp_path):
    install_and_sample(f"git+{repository.as_uri()}", tmp_path)
