"""What a bad request, or a bad command line, gets back."""

import pytest
import schema
from running import raw_request, read_reply, run, serving
from toy import ID

CHAT = [{"role": "user", "content": "hello"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}
TOOL = {"type": "function", "function": {"name": "f"}}


def text(**more):
    return {"prompt": "a", **more}


def chat(**more):
    return {"messages": CHAT, **more}


@pytest.mark.parametrize(
    ("body", "param", "cause"),
    [
        ({}, "prompt", "required"),
        ({"prompt": 5}, "prompt", "must be"),
        ({"prompt": []}, "prompt", "from 1 to 128"),
        ({"prompt": [1, 9999]}, "prompt", "item 1"),
        ({"prompt": [[-1]]}, "prompt", "item 0"),
        ({"prompt": ["a"] * 129}, "prompt", "128"),
        ({"prompt": "X" * 1024}, "prompt", "context of 1024"),
        ({"prompt": "€" * 90_000}, "prompt", "past the context of 1024"),
        ({"messages": CHAT * 9000}, "messages", "past the context of 1024"),
        (text(n=0), "n", "1 to 128"),
        (text(n=129), "n", "1 to 128"),
        (text(n=1.5), "n", "whole number"),
        ({"prompt": ["a", "b"], "n": 65}, "n", "128"),
        (text(best_of=2), "best_of", "needs use_beam_search"),
        (text(model=5), "model", "string"),
        (text(stream="yes"), "stream", "true or false"),
        (text(stream_options={"include_usages": True}), "stream_options", "usages"),
        (text(temperature=2.5), "temperature", "2"),
        (text(temperature="hot"), "temperature", "hot"),
        (text(logit_bias={"1": 101}), "logit_bias", "100"),
        (text(logit_bias={"9999": 1}), "logit_bias", "9999"),
        (text(min_tokens=9, max_tokens=2), "min_tokens", "max_tokens"),
        (text(seed=2**64), "seed", "seed"),
        (text(top_q=0.5), "top_q", "top_"),
        (text(logprobs=21), "logprobs", "0 to 20"),
        (chat(logprobs=2), "logprobs", "true or false"),
        (chat(logprobs=False, top_logprobs=2), "top_logprobs", "logprobs"),
        (chat(tools=[TOOL]), "tools", "llama-server"),
        (chat(tool_choice="required"), "tool_choice", "not supported"),
        (chat(modalities=["text", "audio"]), "modalities", "not supported"),
        (chat(web_search_options={}), "web_search_options", "not supported"),
        (chat(response_format={"type": "json_schema"}), "response_format", "schema"),
        (chat(response_format={"type": "json_object"}, grammar="x"), "response_format", "grammar"),
        (chat(suffix="x"), "suffix", "/v1/completions"),
        ({"messages": []}, "messages", "at least one"),
        ({"messages": ["hello"]}, "messages[0].role", "must be"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role", "must be"),
        ({"messages": [{"role": "user"}]}, "messages[0].content", "must be"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content", "image_url"),
        (chat(chat_template="{{ x }}"), "chat_template", "llama-server"),
        (text(images=["AAAA"]), "images", "llama-server"),
        (
            {"messages": [{**CHAT[0], "tool_calls": [TOOL]}]},
            "messages[0].tool_calls",
            "llama-server",
        ),
        (text(grammar='root ::= "a'), "grammar", "end of input"),
        (text(grammar="root ::= missing"), "grammar", "missing"),
        (text(grammar='other ::= "a"'), "grammar", "root"),
        (text(grammar='root ::= root "a"'), "grammar", "no text"),
        (text(grammar='root ::= "a"{99999999999}'), "grammar", "repetitions"),
        (text(grammar="root ::= " + "(" * 60_000), "grammar", "256"),
        (text(grammar='root ::= "a"{3, 1}'), "grammar", "backwards"),
        (text(grammar="root ::= . !<[65]>"), "grammar", "<[65]>"),
        (text(grammar='root ::= "a"\n\n| "b"'), "grammar", "line 3"),
        (text(grammar='root ::= "\\q"'), "grammar", "escape"),
        (text(grammar="root ::= " + "()" * 4000), "grammar", "4000"),
        (text(grammar=5), "grammar", "string"),
        (text(regex="(a"), "regex", "unclosed"),
        (text(regex="a", grammar='root ::= "a"'), "grammar", "regex"),
        (text(json_schema={"type": "nonesuch"}), "json_schema", "nonesuch"),
        (text(json_schema={"$ref": "#/nowhere"}), "json_schema", "nowhere"),
        (text(json_schema={"uniqueItems": True}), "json_schema", "uniqueItems"),
        (text(json_schema="{}"), "json_schema", "object"),
        (text(grammar="#" * 70_000), "grammar", "65536"),
        (text(suffix="b", echo=True), "echo", "suffix"),
        (text(min_confidence=2), "min_confidence", "0 to 1"),
        (text(regenerate=17), "regenerate", "0 to 16"),
        (text(regenerate=16, n=2), "regenerate", "16"),
        (text(regenerate=1, temperature=1), "regenerate", "greedy"),
        (text(**{"é" * 400: 1}), "é" * 31 + "\ufffd", "é"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_field_is_a_400_that_names_it(server, body, param, cause):
    reply = server.post(**body)
    assert reply.status_code == 400
    error = schema.check_error(reply)
    assert (error.type, error.param) == ("invalid_request_error", param)
    assert cause in error.message
    assert (error.code == "context_length_exceeded") == ("context" in cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "line 1"),
        (b'{"prompt": "a"\n"n"}', "line 2"),
        (b"[]", "object"),
        (b'{"prompt": "\xff"}', "not UTF-8, at byte 12"),
        (b'{"prompt": "a", "n": 1, "n": 2}', "n is given twice"),
        (b'{"prompt": "a", "seed": 1, "n": 99999999999999999999}', "whole number"),
        (b"[" * 100_000, "nested"),
        (b"{" + b'"seed": 1,' * 1000 + b'"prompt": "a"}', "1000 fields"),
    ],
    ids=range(8),
)
def test_a_body_that_cannot_be_read(server, content, cause):
    reply = server.http.post("/v1/completions", content=content)
    assert reply.status_code == 400
    assert cause in schema.check_error(reply).message


def test_a_body_may_have_a_byte_order_mark_and_come_in_chunks(server):
    pieces = iter([b'\xef\xbb\xbf{"prompt":\r\n', b' "a", "n": 2.0}\r\n'])
    assert len(server.http.post("/v1/completions", content=pieces).json()["choices"]) == 2


def test_body_size(server):
    fitting = b'{"prompt": "a"}'.ljust(2**20)
    assert server.http.post("/v1/completions", content=fitting).status_code == 200
    reply = server.http.post("/v1/completions", content=fitting + b" ")
    assert (reply.status_code, schema.check_error(reply).code) == (413, "body_too_large")
    with server.connect() as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/v1/embeddings", 404),
        ("GET", "/v1/models/other", 404),
        ("GET", "/healthy", 404),
        ("GET", "/v1/completions", 405),
        ("OPTIONS", "/v1/models", 405),
    ],
)
def test_a_wrong_address(server, method, path, status):
    reply = server.http.request(method, path)
    assert reply.status_code == status
    schema.check_error(reply)


def test_a_row_with_no_token_is_a_400_even_if_streamed(server):
    impossible = text(grammar='root ::= "ab"', allowed_token_ids=[ID["z"]])
    for stream in [False, True]:
        assert server.refusal(**impossible, stream=stream)["code"] == "no_token_allowed"


def test_a_failure_in_mid_stream_is_its_last_event(server):
    first, last = server.complete(
        **text(grammar='root ::= "XY"', allowed_token_ids=[ID["X"]], stream=True)
    )
    assert (first["choices"][0]["text"], last["error"]["code"]) == ("X", "no_token_allowed")


def test_api_key(toy_model):
    with serving(toy_model, "--api-key", "sesame") as server:
        assert server.http.get("/health").status_code == 200
        for key in ["", "sesame", "Bearer", "Bearer sesam", "Bearer sesamesesame", "Bearer sesamf"]:
            server.http.headers["Authorization"] = key
            assert server.refusal(401, **text())["code"] == "invalid_api_key"
            assert server.http.get("/metrics").status_code == 401
        server.http.headers["Authorization"] = "bearer sesame"
        assert server.post(**text()).status_code == 200


def test_only_the_key_gets_a_large_body_read(toy_model):
    request = raw_request(text(user="u" * 500_000))
    head, body = request.split(b"\r\n\r\n")
    with serving(toy_model, "--api-key", "sesame") as server:
        for line in [b"", b"\r\nAuthorization: Bearer sesamf"]:
            with server.connect() as connection:
                connection.sendall(head + line + b"\r\n\r\n")
                assert connection.recv(100).startswith(b"HTTP/1.1 413")
        with server.connect() as connection:
            for piece in [head + b"\r\nauthorization: Bearer ses", b"ame\r\n\r\n" + body]:
                connection.sendall(piece)
                server.http.get("/health")  # so that the pieces arrive apart
            assert read_reply(connection)[0] == 200


def test_a_model_without_a_template_or_infill_tokens(bare_model):
    with serving(bare_model) as server:
        assert "chat will not work" in server.log.read_text()
        assert "--chat-template" in server.refusal(**chat())["message"]
        assert server.refusal(**text(suffix="b"))["param"] == "suffix"
        assert server.text(**text(suffix="", seed=1)) == server.text(**text(seed=1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--api-key", ""], "key is empty"),
        (["--chat-template", "nonesuch"], "nonesuch"),
        (["--context", 5000], "4096"),
        (["--model-preset"], "general.sampling"),
        (["--temperature", 3], "temperature"),
        (["--slots", 0], "--slots"),
    ],
)
def test_serve_refuses_to_start(toy_model, options, cause):
    ran = run("serve", "--model", toy_model, "--port", 0, *options)
    assert ran.returncode == 1
    assert cause in ran.stderr.decode()


def test_a_port_in_use(toy_model, server):
    ran = run("serve", "--model", toy_model, "--port", server.port)
    assert (ran.returncode, b"in use" in ran.stderr) == (1, True)
