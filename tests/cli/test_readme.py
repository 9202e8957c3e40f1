"""The README's examples are ones that run, and the docs' links lead somewhere."""

import re
import subprocess
import unittest

from support import PROGRAM, ROOT

README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", README, re.M | re.S)


class Readme(unittest.TestCase):
    def test_the_c_example_is_the_one_that_the_tests_build(self):
        self.assertEqual(blocks("c"), [(ROOT / "examples" / "minimal.c").read_text()])

    def test_the_commands_run(self):
        lines = [line for line in "".join(blocks("sh")).splitlines() if "build/tokdraw" in line]
        self.assertTrue(lines)
        for line in lines:
            command = line.replace("build/tokdraw", '"$0"')
            output = subprocess.check_output(["sh", "-c", command, PROGRAM], cwd=ROOT, text=True)
            self.assertIn(blocks("text")[0], output)

    def test_every_link_has_a_target_and_every_page_a_link(self):
        pages = sorted((ROOT / "docs").glob("*.md"))
        for page in [ROOT / "README.md", *pages]:
            prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
                self.assertTrue((page.parent / target).exists(), f"{page.name} links to {target}")
        for page in pages:
            self.assertIn(f"(docs/{page.name})", README)
