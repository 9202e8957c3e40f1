"""The results file, prompts and grids."""

import pytest
from tokdraw.lab import LabError
from tokdraw.lab.inputs import BUILT_IN, Prompt, read_grid, read_prompts
from tokdraw.lab.store import Store, read_records


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_a_record_can_be_read_as_soon_as_it_is_appended(tmp_path):
    pair = "é\u2028\n\x00"
    with Store(tmp_path / "new" / "r.jsonl") as store:
        store.append("undo", pair=pair)
        assert read_records(store.path) == [{"kind": "undo", "pair": pair}]


def test_a_file_cut_at_any_byte_keeps_its_whole_records(write):
    first, second = b'{"kind": "undo", "pair": "1"}\n', b'{"kind": "undo", "pair": "2"}\n'
    for length in range(len(second) + 1):
        with Store(write("r.jsonl", first + second[:length])) as store:
            store.append("undo", pair="3")
        expected = "123" if length >= len(second) - 1 else "13"
        assert "".join(record["pair"] for record in read_records(store.path)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes", "r.jsonl:1: not a lab result"),
        ('{"prompt": "x"}\n', "r.jsonl:1: .* no known 'kind'"),
        ('\n{"kind": "vote", "pair": "1"}\n', "r.jsonl:2: this vote record lacks choice"),
        ('{"kind": "un\n{"kind": "undo", "pair": "1"}\n', "r.jsonl:1: not a lab result"),
        ('{"kind": "undo", "pair": "1"}\n'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_another_file_is_refused_and_left_as_it_was(write, content, message):
    path = write("r.jsonl", content)
    before = path.read_bytes()
    with pytest.raises(LabError, match=message):
        Store(path)
    assert path.read_bytes() == before


def test_two_runs_cannot_share_a_file(tmp_path):
    with Store(tmp_path / "r.jsonl"), pytest.raises(LabError, match="in use by another run"):
        Store(tmp_path / "r.jsonl")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "Café\n\n  [Two] \n"),
        ("p.jsonl", '{"prompt": "Café"}\n\n"[Two]"'),
        ("p.json", '[\n  "Café",\n  {"Prompt": "[Two]", "id": 7}\n]\n'),
        ("p.txt", '{"prompt": "Café"}\n{"prompt": "[Two]"}\n'),
    ],
)
def test_prompts_as_people_save_them(write, name, text, line_end, encoding):
    path = write(name, text.replace("\n", line_end).encode(encoding))
    assert read_prompts(path) == [Prompt("Café"), Prompt("[Two]")]


def test_json_may_be_written_as_in_a_preset(write):
    path = write("p.json", '```json\n[ // mine\n"a, ] // b", /* "c" */ {"prompt": "d",},\n]\n```')
    assert read_prompts(path) == [Prompt("a, ] // b"), Prompt("d")]


def test_answers(write):
    path = write("p.jsonl", '{"prompt": "a", "answer": 0}\n{"prompt": "b", "answer": ["x", "y"]}')
    assert read_prompts(path) == [Prompt("a", ("0",)), Prompt("b", ("x", "y"))]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", "\n \n", "holds no prompts"),
        ("p.txt", "a\nb\na\n", "prompt 3 repeats prompt 1"),
        ("p.txt", "a\ncafé".encode("cp1252"), "p.txt: line 2 is not UTF-8"),
        ("p.csv", "prompt,answer\na,b\n", "tables are not read"),
        ("p.jsonl", '"a"\n{"prompt": }', "bad JSON.*line 2"),
        ("p.jsonl", '{"question": "a"}', "prompt 1 needs text"),
        ("p.jsonl", '"\\ud800"', "surrogate"),
        ("p.jsonl", '{"prompt": "a", "answer": {}}', "an answer is a string"),
    ],
)
def test_bad_prompts(write, name, content, message):
    with pytest.raises(LabError, match=message):
        read_prompts(write(name, content))


def test_a_single_setting_is_a_reference_and_needs_no_list(write):
    grid = read_grid(write("g.json", '{"greedy": {"temp": 0}, "k": [{"top_k": 2}, {"top_k": 9}]}'))
    assert grid == {"greedy": [{"temp": 0}], "k": [{"top_k": 2}, {"top_k": 9}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": [{"x": 1}, {"x": 2}], "b": [{}, {"x": 1}, {"x": 2}]}', "a has 2, b has 3"),
        ('{"a": [{}], "a": [{}]}', "'a' is given twice"),
        ('{"a": [{"x": 1}, {"x": 1}]}', "twice"),
        ('{"top_k": [1, 2]}', "'top_k' needs a list of settings"),
        ("[]", "a grid is one object"),
    ],
)
def test_bad_grids(write, content, message):
    with pytest.raises(LabError, match=message):
        read_grid(write("g.json", content))


def test_the_built_in_grid_gives_each_sampler_three_tries():
    assert [len(tries) for tries in read_grid(BUILT_IN / "grid.json").values()] == [3] * 8
