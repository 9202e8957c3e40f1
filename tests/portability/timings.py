"""Prints a table of the time a token in each build. The builds take turns, and the least counts."""

import math

from builds import BUILD, compile_amalgamation, fresh_folder, link, run
from systems import MINGW, NODE, WASM, wine

ROUNDS = 4


def amalgamated(name, compiler, *flags):
    folder = fresh_folder(f"timing-{name}")
    made = compile_amalgamation(folder, *compiler, "-O2", *flags)
    libraries = {"wasm": [], "windows": ["-static", "-pthread"]}.get(name, ["-lm", "-pthread"])
    return link("timing", [made, *libraries], folder, compiler)


def main():
    library = [BUILD / "libtokdraw.a", "-lm", "-pthread"]
    least = {}
    with wine() as in_wine:
        commands = {
            "CMake": [link("timing", library, fresh_folder("timing-cmake"))],
            "amalgamation, gcc": [amalgamated("gcc", ("gcc",))],
            "amalgamation, clang": [amalgamated("clang", ("clang",))],
            "Windows": [*in_wine, amalgamated("windows", (MINGW,))],
            "wasm": [*NODE, amalgamated("wasm", WASM, "-msimd128")],
        }
        for _ in range(ROUNDS):
            for build, command in commands.items():
                for line in run(*command).splitlines():
                    tier, setting, time = line.split("\t")
                    row = least.setdefault(f"{tier}: {build}", {})
                    row[setting] = min(row.get(setting, math.inf), float(time))
    settings = next(iter(least.values()))
    print("| µs a token |", " | ".join(settings), "|\n|---|" + "--:|" * len(settings))
    for name, row in sorted(least.items()):
        print("|", name, "|", " | ".join(f"{time:.1f}" for time in row.values()), "|")


if __name__ == "__main__":
    main()
