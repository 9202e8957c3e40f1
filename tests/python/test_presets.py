"""Preset files."""

import json
import sys
from pathlib import Path

import gguf
import pytest
import tokdraw

SAME = {"temperature": 0.7, "top_k": 40, "min_p": 1e-4}
YAML = "# Mine\ntemperature: .7\ntop_k: 40\nmin_p: 1e-4\n"
FILES = {
    "request.json": json.dumps(SAME),
    "json-in-disguise.yaml": json.dumps(SAME, indent="\t"),
    "Modelfile": "FROM a:b\nPARAMETER temperature 0.7\nPARAMETER top_k 40\nPARAMETER min_p 1e-4\n",
    "preset.YML": YAML,
    "yaml-with-no-suffix": YAML,
    "merged.yaml": "---\n<<: {temperature: 0.7, top_k: 1}\ntop_k: 40\nmin_p: 0.0001\n---\n",
}


def load(path):
    plain = tokdraw.Params(preset=path).report()["params"]
    return {name: plain.get(name) for name in SAME}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding, newline="\r\n")
    assert load(tmp_path / name) == SAME


def test_a_mapping_is_a_preset_and_keywords_override_it():
    preset = {"options": {"temperature": 0, "top_z": 1}}
    with pytest.warns(tokdraw.SettingsWarning, match="top_z"):
        assert tokdraw.sample([1.0, 2.0], preset=preset, suppress_tokens=[1]) == 0
    report = tokdraw.Params(preset=preset, temperature=2).report()
    assert (report["dialect"], report["params"]["temperature"]) == ("ollama", 2)


CASES = json.loads((Path(__file__).parents[1] / "cli" / "yaml_cases.json").read_bytes())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["yaml"][:20])
def test_yaml_means_what_it_means_to_the_program(tmp_path, case):
    path = tmp_path / "case.yaml"
    path.write_text(case["yaml"], "utf-8")
    if "refused" in case:
        with pytest.raises(tokdraw.Error, match=case["refused"]):
            tokdraw.Params(preset=path).report()
        return
    report = tokdraw.Params(preset=path).report()
    given = {s["name"]: s["value"] for s in report["settings"] if s["source"] == str(path)}
    assert given == case["means"]
    assert ("twice" in str(report["warnings"])) == case.get("twice", False)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_one_stray_byte_is_refused_with_its_line(tmp_path, name):
    (tmp_path / name).write_bytes('\ufeff{"stop": ["日本"],\r\n"a": "'.encode() + b'\xe9"}')
    with pytest.raises(tokdraw.BadInputError, match=r"line 2 .*save the file as UTF-8"):
        load(tmp_path / name)


def write_gguf(path, sampling):
    writer = gguf.GGUFWriter(path, "llama")
    if sampling:
        writer.add_float32("general.sampling.temp", 0.7)
        writer.add_int32("general.sampling.top_k", 40)
        writer.add_float32("general.sampling.min_p", 1e-4)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_a_gguf_model(tmp_path):
    model = write_gguf(tmp_path / "model.gguf", sampling=True)
    assert load(model) == SAME
    assert tokdraw.Params(preset=model).report()["dialect"] == "llama.cpp"
    model.write_bytes(model.read_bytes()[:60])
    with pytest.raises(tokdraw.BadInputError, match="GGUF"):
        load(model)
    with pytest.raises(tokdraw.BadInputError, match=r"no general\.sampling"):
        load(write_gguf(tmp_path / "plain.gguf", sampling=False))


EXPLOSION = "a0: &a0 [" + "x" * 9999 + "]\n"
EXPLOSION += "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("top_k: [1", tokdraw.BadInputError, "line 1"),
        ("top_k: 1\n---\ntop_k: 2", tokdraw.BadInputError, "2 documents"),
        ("# nothing", tokdraw.BadInputError, "0 documents"),
        ("top_k: !!python/name:len", tokdraw.BadInputError, "python/name"),
        ("a: &a [*a]", tokdraw.LimitError, "holds itself"),
        ("a: " + "[" * 2000, tokdraw.LimitError, "nested"),
        (EXPLOSION, tokdraw.LimitError, "16 MiB"),
        (" " * (17 << 20), tokdraw.LimitError, "16 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_yaml_names_the_file_and_the_cause(tmp_path, text, error, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(error, match=rf"(?s)bad\.yaml.*{message}"):
        load(tmp_path / "bad.yaml")


def test_a_missing_file_or_library_is_named(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.json")
    monkeypatch.setitem(sys.modules, "yaml", None)
    (tmp_path / "preset.yaml").write_text(YAML)
    with pytest.raises(ImportError, match="pip install PyYAML"):
        load(tmp_path / "preset.yaml")
