"""Logits files: each spelling of the same rows reads alike, and a broken one names its fault."""

import itertools
import json
import math
import random
import struct

from support import ProgramTest, ask_all, json_lines, npy

ROWS = [[1.5, -2.25, 0.0], [-math.inf, 0.5, 3.0]]
FLAT = ROWS[0] + ROWS[1]


def safetensors(**tensors):
    """Each tensor is (dtype, shape, bytes)."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data + content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    text = json.dumps(header).encode() + b"  "
    return struct.pack("<Q", len(text)) + text + data


def packed(code):
    if code == "bf16":
        return b"".join(struct.pack("<f", value)[2:] for value in FLAT)
    return struct.pack(f"<6{code}", *FLAT)


F32 = ("F32", [2, 3], packed("f"))


class Formats(ProgramTest):
    def read(self, sources):
        common = {"probs": True, "params": {"seed": 1}}
        return ask_all([{"logits": source, **common} for source in sources])

    def read_files(self, contents):
        paths = [self.file(f"{index}.dat", content) for index, content in enumerate(contents)]
        return self.read([{"file": str(path)} for path in paths])

    def assert_read_as(self, rows, contents):
        (wanted,) = self.read([rows])
        self.assertEqual(len(wanted["steps"]), len(rows))
        for content, reply in zip(contents, self.read_files(contents), strict=True):
            with self.subTest(content):
                self.assertEqual(reply, wanted)

    def assert_refused(self, causes):
        for (content, cause), reply in zip(causes.items(), self.read_files(causes), strict=True):
            with self.subTest(content):
                self.assert_error(reply, "bad_input", cause)

    def test_npy_of_each_type_byte_order_layout_and_version(self):
        by_column = [value for column in zip(*ROWS, strict=True) for value in column]
        kinds = itertools.product("<>", ("f2", "f4", "f8"), (False, True), (1, 2, 3))
        files = [
            npy(by_column if fortran else FLAT, (2, 3), order + size, fortran, version)
            for order, size, fortran, version in kinds
        ]
        self.assert_read_as(ROWS, [*files, npy(FLAT, (1, 2, 3)), npy(FLAT, "(2L, 3L)")])
        self.assert_read_as(ROWS[:1], [npy(ROWS[0], (3,))])

    def test_npy_of_three_dimensions_in_fortran_order(self):
        def value(i, j, k):
            return k * (1 + 3 * i + j) / 8

        rows = [[value(i, j, k) for k in range(4)] for i in range(2) for j in range(3)]
        stored = [value(i, j, k) for k in range(4) for j in range(3) for i in range(2)]
        self.assert_read_as(rows, [npy(stored, (2, 3, 4), fortran=True)])

    def test_broken_npy(self):
        self.assert_refused(
            {
                npy(FLAT, (2, 3))[:-1]: "cut short",
                npy(FLAT, (2, 3))[:20]: "cut short",
                npy(FLAT, (2, 3)) * 2: "more than one array",
                npy(FLAT, (2**62, 2**62)): "cut short",
                npy([], (0, 3)): "no logits",
                npy([1], ()): "single number",
                npy([1, 2], (2,), "<i4"): "'<i4'",
                npy(FLAT, (2, -3)): "shape",
                npy(FLAT, (2, 3), version=9): "version 9",
            }
        )

    def test_safetensors(self):
        types = {"F16": "e", "BF16": "bf16", "F32": "f", "F64": "d"}
        files = [safetensors(x=(name, [2, 3], packed(code))) for name, code in types.items()]
        self.assert_read_as(ROWS, [*files, safetensors(ids=("I8", [1], b"x"), logits=F32)])

    def test_a_tensor_is_chosen_by_name(self):
        path = self.file("two", safetensors(a=F32, b=("F32", [2], struct.pack("<2f", 0, 99))))
        self.fails("name one of: a, b", "sample", path)
        (row,) = json_lines(self.succeeds("sample", path, "--tensor", "b", "--json"))
        self.assertEqual((row["token"], row["survivors"]), (1, 2))

    def test_broken_safetensors(self):
        self.assert_refused(
            {
                safetensors(x=F32)[:-1]: "cut short",
                safetensors(x=F32)[:30]: "cut short",
                safetensors(): "no tensors",
                safetensors(x=("I64", [1], bytes(8))): "I64",
                safetensors(x=("F32", [2, 4], packed("f"))): "32 bytes",
                safetensors(x=("F32", [-2, -3], packed("f"))): "shape",
                safetensors(x=F32).replace(b"[0, 24]", b"[24, 0]"): "data_offsets",
                safetensors(x=F32).replace(b'"x"', b"'x'"): "bad JSON",
            }
        )

    def test_text_as_people_save_it(self):
        plain = "1.5 -2.25 0\n-inf 0.5 3\n"
        spellings = [
            plain,
            plain.replace("\n", "\r\n"),
            plain.replace("\n", "\r"),
            plain.replace(" ", "\t"),
            plain.replace(" ", "\u00a0").replace("-", "\u2212"),
            plain.encode("utf-8-sig"),
            plain.encode("utf-16"),
            "# saved by numpy\n\n  1.5e0   -2.25 +0 # first\n-Inf .5 3.\n\n",
            "1.5,-2.25,0,\n,,,\n-Infinity, 0.5, 3",
            '"1.5","-2.25","0"\n"-inf","0.5","3"\n',
            "1.5, -2.25, 0, # first\n########\n-inf, 0.5, 3\n",
            '"1,5","-2,25",0\n-inf,"0,5",3\n',
            f"```\n{plain}```\n",
            "sep=;\n1,5;-2,25;0\n-inf;0,5;3\n",
            "1,5\t-2,25\t0\n-inf\t0,5\t3\n",
            json.dumps(ROWS),
            json.dumps([ROWS], indent=2).encode("utf-16"),
            json.dumps({"seed": 2**64 - 1, "logits": ROWS}),
            json.dumps({"scores": ROWS}),
            '[1.5, -2.25, 0]\n["-inf", "0.5", 3,]\n',
            "[[ 1.5  -2.25\n   0.  ]\n [ -inf  0.5   3.  ]]",
            "tensor([[1.5000, -2.2500, 0.0000],\n [-inf, 0.5000, 3.0000]], device='cuda:0')",
            "array([[1.5, -2.25, 0.], [-inf, 0.5, 3.]], dtype=float32)",
        ]
        self.assert_read_as(ROWS, spellings)

    def test_one_column_is_one_row(self):
        columns = [
            "1.5\n-2.25\n0\n",
            "logit\n1.5\n-2.25\n0\n",
            '"logit"\r\n"1.5"\r\n"-2.25"\r\n"0"',
        ]
        self.assert_read_as(ROWS[:1], [*columns, "1.5\r\r\n-2.25\r\r\n0\r\r\n"])
        self.assert_read_as(ROWS[:1], ["####\n# Mine\n####\n\n1.5 #one\n-2.25\n## Two\n0\n\n"])
        self.assert_read_as(
            ROWS[:1],
            [
                "1.5\n\n-2.25\n\n0\n",
                "1,500\t-2,25\t0",
                "1,500;-2,250;0",
                "```csv\n1.5\n-2.25\n0\n```",
            ],
        )
        self.assert_read_as([[-math.inf, 1]], ["-inf\n1\n"])

    def test_text_that_could_be_misread_is_refused(self):
        self.assert_refused(
            {
                "": "no logits",
                "# nothing\n": "no logits",
                "1 2 3\r\n\r\n4 5\r\n": "line 3",
                "1,,3": "missing",
                ",2,3": "missing",
                "1\t\t3": "missing",
                "\t2\t3": "missing",
                "1,5\n2,25\n": "decimal point",
                "1,5\n2,25\n-0,5\n1,2E-05": "decimal point",
                "1,5, 2,25": "decimal point",
                "1\t-10,000\t2": 'line 1: the comma in "-10,000"',
                "1.5;-10,000;2": "thousands",
                "\n1\n2\n": "line 1: the column has a gap",
                "logit\n\n1\n2\n3\n": "line 2: the column has a gap",
                '""\n1\n2\n': "line 1: a number is missing",
                "undefined\n1\n2\n": '"undefined"',
                "1\n########\n2": "line 2: the column has a gap",
                "########\n1\n2": "line 1: the column has a gap",
                "1,########,2": '"########"',
                "1,2,########": '"########"',
                "########;1;2": '"########"',
                "1 ######## 2": '"########"',
                "1;#ЧИСЛО!;2;3": '"#ЧИСЛО!"',
                "1\n#ЧИСЛО!\n2": '"#ЧИСЛО!"',
                b"# caf\xe9\n1 2": "line 1 is not UTF-8",
                npy([1, 2, 3], (3, 1)): "transpose",
                "[[1], [2], [3]]": "transpose",
                "1,5 2,25": '"5 2"',
                "1.234,5;2": '"1.234,5"',
                "id,logit\n0,1.5\n": '"id"',
                "1.5x\n2\n": '"1.5x"',
                "#N/A\n1\n#N/A\n2\n": '"#N/A"',
                "NA\n1\n2\n": '"NA"',
                "1\n2\n\n4\n": "line 3",
                "0x10 1": '"0x10"',
                "tensor([1.0, ..., 2.0])": "left numbers out",
                "[[1, 2], [3, 4]": "not closed",
                "[1, 2]]": "closes no list",
                '{"a": [1], "b": [2]}': '"logits"',
                b"PK\3\4": ".npz",
                b"\0\1\2": "not .npy",
            }
        )

    def test_damaged_files_are_read_or_refused(self):
        chance = random.Random(7)
        text = json.dumps({"logits": ROWS}).encode()
        files = []
        for original in (npy(FLAT, (2, 3)), safetensors(x=F32), text, b'1,5;"2"\r\n3;4 # c\n'):
            for place in range(len(original)):
                byte = bytes([chance.choice(b'\0\xff9-"[]{},: \n\\')])
                files += [original[:place], original[:place] + byte + original[place + 1 :]]
        for reply in self.read_files(files):
            self.assertTrue(reply.get("tokens") or reply["error"]["message"])

    def test_standard_input_takes_binary_too(self):
        out = self.succeeds("sample", "--json", "--temperature", 0, stdin=npy(FLAT, (2, 3)))
        self.assertEqual([row["token"] for row in json_lines(out)], [0, 2])

    def test_a_huge_file_is_refused_unread(self):
        path = self.file("huge.npy", b"")
        with path.open("wb") as file:
            file.truncate(2**31 + 1)
        self.fails("limit of 2048 MiB", "sample", path)
