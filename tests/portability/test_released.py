"""A program built against the released header runs unchanged on today's shared library."""

import unittest

from builds import BUILD, HERE, fresh_folder, public_functions, run

RELEASED = HERE / "released"


class Released(unittest.TestCase):
    def test_it_calls_everything_and_prints_what_it_did_then(self):
        program = fresh_folder("released") / "program"
        library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltokdraw"]
        run("cc", RELEASED / "program.c", *library, "-o", program)
        called = run("nm", "--undefined-only", "--format=just-symbols", program).split()
        self.assertEqual(public_functions(RELEASED / "tokdraw.h") - set(called), set())
        self.assertIn("[libtokdraw.so.0]", run("readelf", "-d", program))
        self.assertEqual(run(program), (RELEASED / "output.txt").read_text())
