"""The embedded engine, on a tiny model with random weights that the test writes."""

import json
import random
import struct
import sys
from importlib.util import find_spec

import pytest
from jsonschema import Draft202012Validator

from planfold.models import ModelOptions, open_model
from planfold_graphs.errors import ConfigError
from planfold_graphs.llm.model import ReplySchema
from planfold_graphs.llm.strict import choice, record
from tests.models.calls import failure, request

pytestmark = pytest.mark.skipif(not find_spec("mistralrs"), reason="needs the extra `local`")

WIDTH, WINDOW = 64, 512
# A byte-level tokenizer spells bytes that do not print as the characters from 256 on.
PRINTING = [*range(33, 127), *range(161, 173), *range(174, 256)]
TOKENS = [*map(chr, [*PRINTING, *range(256, 512 - len(PRINTING))]), "<end>"]


def write_weights(path):
    vector, square, table = [WIDTH], [WIDTH, WIDTH], [len(TOKENS), WIDTH]
    layer = {
        **{f"self_attn.{name}_proj": square for name in "qkvo"},
        **{f"mlp.{name}_proj": square for name in ("gate", "up", "down")},
        **{f"{name}_layernorm": vector for name in ("input", "post_attention")},
    }
    shapes = {"model.embed_tokens": table, "model.norm": vector, "lm_head": table}
    shapes |= {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    numbers, header, data = random.Random(0), {}, b""
    for name, shape in shapes.items():
        count, start = shape[0] * (WIDTH if shape[1:] else 1), len(data)
        data += struct.pack(f"<{count}f", *(numbers.gauss(0, 0.2) for _ in range(count)))
        offsets = [start, len(data)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    head = json.dumps(header).encode().ljust(4096)
    path.write_bytes(struct.pack("<Q", len(head)) + head + data)


def write_model(folder):
    end = len(TOKENS) - 1
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    files = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "hidden_act": "silu",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "max_position_embeddings": WINDOW,
            "num_attention_heads": 1,
            "num_hidden_layers": 1,
            "num_key_value_heads": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000.0,
            "vocab_size": len(TOKENS),
        },
        "tokenizer.json": {
            "added_tokens": [{"id": end, "content": "<end>", "special": True, **plain}],
            "pre_tokenizer": bytewise,
            "decoder": bytewise,
            "model": {"type": "BPE", "vocab": {t: n for n, t in enumerate(TOKENS)}, "merges": []},
        },
        "tokenizer_config.json": {
            "chat_template": "{% for m in messages %}{{ m['content'] }}<end>{% endfor %}",
            "eos_token": "<end>",
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    write_weights(folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return open_model(f"local:{write_model(tmp_path_factory.mktemp('tiny'))}", ModelOptions())


async def test_a_reply_is_held_to_its_schema_and_streamed(model):
    schema, pieces = record(verdict=choice("continue", "replan"), sure={"type": "boolean"}), []
    reply = await model.complete(request(schema=ReplySchema("verdict", schema)), pieces.append)
    Draft202012Validator(schema).validate(json.loads(reply.message.content))
    assert "".join(pieces) == reply.message.content
    assert len(pieces) > 1
    assert (reply.finish, model.cost(reply.input_tokens, reply.output_tokens)) == ("stop", 0)


async def test_a_reply_that_reaches_its_cap_says_so(model):
    schema = ReplySchema("verdict", record(verdict=choice("continue")))
    reply = await model.complete(request(schema=schema, max_output_tokens=3))
    assert (reply.finish, reply.output_tokens) == ("length", 3)


async def test_a_prompt_beyond_the_window_names_the_window(model):
    error = await failure(model, request(text="word " * WINDOW))
    assert error.code == "context_window"
    assert f"{WINDOW} tokens" in str(error)


def test_loading_is_announced_and_happens_once(tmp_path, capsys):
    for _ in range(2):
        open_model(f"local:{write_model(tmp_path)}", ModelOptions()).load()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.splitlines() == [f"Loading {tmp_path}. This can take a minute."]


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda folder: folder.rename(folder.with_name("moved")), "no folder"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer.json"),
        (lambda folder: (folder / "model.safetensors").write_text("half"), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text("{}"), "cannot be loaded"),
        (lambda folder: (folder / "tokenizer_config.json").write_text("{"), "cannot be loaded"),
    ],
)
def test_a_folder_that_holds_no_model_is_named(tmp_path, damage, named):
    (folder := tmp_path / "model").mkdir()
    damage(write_model(folder))
    with pytest.raises(ConfigError, match=named):
        open_model(f"local:{folder}", ModelOptions()).load()


def test_cached_weights_need_no_network_and_missing_ones_name_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    model = open_model("local:shop/tiny", ModelOptions())
    with pytest.raises(ConfigError, match=r"cannot be downloaded.*local:FOLDER"):
        model.load()

    cached, commit = tmp_path / "models--shop--tiny", "0" * 40
    (snapshot := cached / "snapshots" / commit).mkdir(parents=True)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    write_model(snapshot)
    model.load()


def test_without_the_extra_the_fix_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(ConfigError, match=r"\.\[local\]"):
        open_model("local", ModelOptions())
