"""Reads a preset file into the JSON or Modelfile text that the library loads."""

import codecs
import importlib
import io
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from ._core import BadInputError, LimitError

FilePath = str | os.PathLike[str]

_MAX_BYTES = 16 << 20  # the library's limit

# A Modelfile has a space before any colon, and JSON starts with a bracket.
_YAML_START = re.compile(r"(?:\s++|#[^\r\n]*+)*+(?:---|%YAML|[^\s:{\[/]*+ *:)")
_WORDS: dict[str, bool | None] = {"": None, "~": None, "null": None}
_WORDS |= dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)
_DECIMAL = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|\.inf|\.nan)")
_TAG = "tag:yaml.org,2002:"


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name}: a preset may hold at most {_MAX_BYTES >> 20} MiB")


def _require(name: str, module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(f"{name}: reading this needs {package}: pip install {package}") from None


def decode_text(name: str, data: bytes) -> str:
    """UTF-8, or UTF-16 where a byte-order mark says so. Every line end becomes a newline."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if wide else "utf-8"
    cause = ", as it holds a NUL"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text, cause = data[: error.start].decode(encoding) + "\0", ""
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInputError(f"{name}: line {line} is not UTF-8 text{cause}; save the file as UTF-8")
    return text


def _is_yaml(name: str, text: str) -> bool:
    if re.match(r'\s*\{\s*"', text):
        return False
    return name.lower().endswith((".yaml", ".yml")) or _YAML_START.match(text) is not None


def _scalar(node: Any) -> str:
    """As JSON, by the rules of programs/formats/yaml.c. PyYAML's own would read 010 as 8."""
    where, word = f"line {node.start_mark.line + 1}", node.value.lower()
    if node.tag.removeprefix(_TAG) not in ("str", "int", "float", "bool", "null"):
        raise ValueError(f"{where}: the tag {node.tag} is not read")
    if node.tag == _TAG + "str":
        return json.dumps(node.value)
    if word in _WORDS:
        return json.dumps(_WORDS[word])
    digits: str = word.replace("_", "") if re.match(r"[-+]?[.0-9]", word) else ""
    if re.fullmatch(r"[-+]?0+[1-7][0-7]+", digits):
        shown = "a number" if "watermark" in node.start_mark.buffer.lower() else digits  # a key?
        raise ValueError(
            f"{where}: {shown} is octal in YAML 1.1 and decimal in 1.2; drop the zero, or quote it"
        )
    if re.fullmatch(r"[-+]?0x[0-9a-f]+", digits) and -(2**63) <= int(digits, 16) < 2**63:
        return str(int(digits, 16))
    return digits if _DECIMAL.fullmatch(digits) else json.dumps(node.value)


def _members(node: Any) -> list[tuple[str, Any]]:
    """A mapping's, then those of `<<` that it lacks. The library warns of a key given twice."""
    if node.id == "sequence":
        own, sources = [], node.value
    elif node.id == "mapping" and all(key.id == "scalar" for key, _ in node.value):
        own = [(key.value, value) for key, value in node.value if key.value != "<<"]
        sources = [value for key, value in node.value if key.value == "<<"][-1:]
    else:
        cause = "<< takes mappings" if node.id == "scalar" else "a key is not a name"
        raise ValueError(f"line {node.start_mark.line + 1}: {cause}")
    merged: dict[str, Any] = {}
    for source in sources:
        if not hasattr(source, "members"):  # once, however many aliases lead to it
            source.members = _members(source)
        for key, value in source.members:
            merged.setdefault(key, value)
    given = dict(own)
    return own + [(key, value) for key, value in merged.items() if key not in given]


def _json_pieces(node: Any) -> Iterator[str]:
    if node.id == "scalar":
        yield _scalar(node)
        return
    is_list = node.id == "sequence"
    yield "[" if is_list else "{"
    for key, value in (("", item) for item in node.value) if is_list else _members(node):
        yield "" if is_list else json.dumps(key) + ":"
        yield from _json_pieces(value)
        yield ","  # the library takes a trailing one
    yield "]" if is_list else "}"


def _yaml_to_json(name: str, text: str) -> str:
    yaml = _require(name, "yaml", "PyYAML")

    class Loader(yaml.BaseLoader):  # type: ignore[misc,name-defined]
        """Any tag but str leaves a scalar's type to _scalar."""

    Loader.add_implicit_resolver(_TAG + "null", re.compile(""), None)
    try:
        nodes = yaml.compose_all(text, Loader)
        documents = [node for node in nodes if node.id != "scalar" or _scalar(node) != "null"]
        if len(documents) != 1:
            raise ValueError(f"it holds {len(documents)} documents, and a preset is one")
        converted = io.StringIO()
        for piece in _json_pieces(documents[0]):
            converted.write(piece)
            if converted.tell() > _MAX_BYTES:  # aliases let a small file stand for a vast document
                break
    except RecursionError:
        raise LimitError(f"{name}: the YAML is nested too deeply, or holds itself") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInputError(f"{name}: cannot read this as YAML: {error}") from None
    if converted.tell() > _MAX_BYTES:
        raise _too_large(name)
    return converted.getvalue()


def _gguf_to_json(name: str) -> bytes:
    gguf = _require(name, "gguf", "gguf")
    try:
        fields = gguf.GGUFReader(name).fields
    except (ValueError, IndexError, KeyError) as error:
        raise BadInputError(f"{name}: cannot read this as GGUF: {error}") from None
    settings = {
        # The shortest decimal of a float32: 0.7, and not 0.699999988.
        key: float(str(field.parts[-1][0]))
        if field.types == [gguf.GGUFValueType.FLOAT32]
        else field.contents()
        for key, field in fields.items()
        if key.startswith("general.sampling.")
    }
    if not settings:
        raise BadInputError(f"{name}: this GGUF model has no general.sampling.* keys")
    return json.dumps(settings).encode()


def read_preset(path: FilePath) -> bytes:
    name = os.fspath(path)
    with open(name, "rb") as file:
        text = file.read(_MAX_BYTES + 1)
    if text.startswith(b"GGUF"):
        return _gguf_to_json(name)
    if len(text) > _MAX_BYTES:
        raise _too_large(name)
    decoded = decode_text(name, text)
    if fenced := re.fullmatch(r"```[^\n]*(\n.*)```", decoded.strip(), re.DOTALL):
        decoded = fenced[1]
    return (_yaml_to_json(name, decoded) if _is_yaml(name, decoded) else decoded).encode()
