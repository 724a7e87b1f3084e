"""Conversations, instruction records and tokenizers' folders, against `transformers` and SentencePiece."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import write_tokenizer, write_words

from learnlab.data.tokens.corpus import Corpus
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.errors import Refusal

CHATS = [
    [
        *([{"role": "system", "content": "Be brief."}] if number % 3 else []),
        {"role": "user", "content": f"to be {number}?"},
        {"role": "assistant", "content": f'Café\n"{number}" 🙂'},
    ]
    for number in range(40)
]
NAMES = {"system": "system", "user": "human", "assistant": "gpt"}
SHAREGPT = [[{"from": NAMES[turn["role"]], "value": turn["content"]} for turn in chat] for chat in CHATS]
END = "<|endoftext|>"
TEMPLATE = """{{ bos_token }}
{% for message in messages %}
  {% if message.role == 'tool' %}{% continue %}{% endif %}
  {% if message.role == 'robot' %}{{ raise_exception('No robots') }}{% endif %}
  {%- generation -%}
    [{{ message.role | tojson }}] {{ message['content'] + eos_token }}
  {% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}[assistant]{% endif %}"""


def load(path, pretrained=None, **keys):
    keys = {"context": 4, "tokenizer": "bytes", "validation": 0.1, "test": 0.1} | keys
    return Corpus(path=path, **keys).for_tokenizer(pretrained).load()


def ids_of(data):
    return [int(data.splits.train.ids[0]), *(int(own) for split in data.splits[:3] for own in split.ids[1:])]


def text_of(data):
    return Tokenizer(**{key: value for key, value in data.encoding.items() if key != "kind"}).decode(
        ids_of(data)
    )


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def write_folder(files):
    """A tokenizer with three special tokens: 260 has the usual name of an end, and is not one here."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    added = [{"id": 260 + n, "content": name} | flags for n, name in enumerate((END, "<start>", "<stop>"))]
    Path("model").mkdir(exist_ok=True)
    write_tokenizer("model/tokenizer.json", added_tokens=added)
    for name, content in files.items():
        Path("model", name).write_text(content if isinstance(content, str) else json.dumps(content))


def test_conversations_give_every_turn_however_they_are_saved():
    parts = [
        [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in chat] for chat in CHATS
    ]
    Path("array.json").write_text(
        json.dumps([{"id": 1, "conversations": chat} for chat in SHAREGPT], indent=1)
    )
    pd.DataFrame({"messages": CHATS}).to_parquet("chats.parquet")
    expected = "".join("\n".join(f"{t['role']}: {t['content']}" for t in chat) + END for chat in CHATS)
    for name, keys in {
        write_lines("chats.jsonl", ({"messages": chat} for chat in CHATS)): {},
        write_lines("parts.jsonl", ({"messages": chat} for chat in parts)): {},
        write_lines("bare.jsonl", SHAREGPT): {},
        write_lines("named.txt", ({"chosen": chat} for chat in CHATS)): {"field": "chosen"},
        write_lines("pairs.jsonl", ({"a": c[:-1], "b": c[-1:]} for c in CHATS)): {"field": ("a", "b")},
        "array.json": {},
        "chats.parquet": {},
    }.items():
        assert text_of(load(name, **keys)) == expected, name


def test_several_fields_make_one_document():
    inputs = [{"input": "x"}, {"input": ""}, {"input": None}, {}]
    records = [{"output": number, "instruction": "Add"} | inputs[number % 4] for number in range(40)]
    Path("tasks.json").write_text(json.dumps(records))
    expected = "".join("Add\n" + "x\n" * (number % 4 == 0) + f"{number}{END}" for number in range(40))
    assert text_of(load("tasks.json", field=("instruction", "input", "output"))) == expected
    with pytest.raises(Refusal, match=r"dataset\.field=\[output,instruction,input\]"):
        load("tasks.json")
    with pytest.raises(Refusal, match="has the field 'inptu'"):
        load("tasks.json", field=("instruction", "inptu", "output"))


def test_json_lines_in_a_text_file_are_not_learnt_raw():
    write_lines("a.txt", ({"prompt": f"to be {number}"} for number in range(40)))
    with pytest.raises(Refusal, match=r"a\.txt holds JSON Lines.*'prompt'"):
        load("a.txt")
    assert text_of(load("a.txt", field=None)) == Path("a.txt").read_text()


@pytest.mark.long
@pytest.mark.parametrize("place", ["chat_template.jinja", "config", "named"])
def test_a_chat_template_gives_the_ids_of_transformers(place):
    transformers = pytest.importorskip("transformers")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<start>", "eos_token": "<stop>"}
    named = [{"name": "tool_use", "template": "?"}, {"name": "default", "template": TEMPLATE}]
    config |= {"config": {"chat_template": TEMPLATE}, "named": {"chat_template": named}}.get(place, {})
    write_folder({"tokenizer_config.json": config} | ({place: TEMPLATE} if "." in place else {}))
    theirs = transformers.AutoTokenizer.from_pretrained("model")
    expected = [number for chat in CHATS for number in theirs.apply_chat_template(chat)["input_ids"]]
    write_lines("chats.jsonl", ({"conversations": chat} for chat in SHAREGPT))
    data, plain = load("chats.jsonl", "model", tokenizer="auto"), load("chats.jsonl")
    assert ids_of(data) == ids_of(load("chats.jsonl", tokenizer="model/tokenizer.json")) == expected
    # Bits per byte are of the same conversations, and the template's text is not among their bytes.
    counts = [len(own.splits.test.ids) - 1 for own in (data, plain)]
    assert data.text.checksum == plain.text.checksum
    assert data.text.bytes_per_token["test"] * counts[0] == pytest.approx(counts[1])


@pytest.mark.parametrize(
    ("template", "turn", "message"),
    [
        (TEMPLATE, {"role": "robot", "content": "beep"}, "line 41, does not suit.*No robots"),
        (TEMPLATE, {"role": "tool", "content": "beep"}, "turn of 'tool', which.*leaves out"),
        (TEMPLATE, {"role": "user", "content": [{"type": "image"}]}, "line 41.*no conversation"),
        ("{{ messages.__class__.__mro__ }}", CHATS[0][0], "unsafe"),
    ],
    ids=range(4),
)
def test_what_a_template_cannot_render_is_refused(template, turn, message):
    write_folder({"tokenizer_config.json": {"eos_token": "<stop>", "chat_template": template}})
    with pytest.raises(Refusal, match=message):
        load(write_lines("a.jsonl", [*CHATS, [turn]]), tokenizer="model")


def test_too_few_conversations_for_the_splits_are_refused():
    with pytest.raises(Refusal, match="longer than a whole split"):
        load(write_lines("a.jsonl", CHATS[:3]))


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"eos_token": "<stop>"}, "config.json": {"eos_token_id": 260}},
        {"special_tokens_map.json": {"eos_token": {"content": "<stop>"}}},
        {"config.json": {"eos_token_id": [262, 260]}},
        {"config.json": {"eos_token_id": None}, "generation_config.json": {"eos_token_id": 262}},
    ],
)
def test_documents_end_with_the_declared_token_also_in_a_later_run(files):
    write_folder(files)
    write_words("a.txt")
    write_lines("a.jsonl", ({"text": f"to be {number}"} for number in range(40)))
    assert ids_of(load("a.jsonl", "model", tokenizer="auto")).count(262) == 40
    later = Corpus(path="a.jsonl", context=4, tokenizer="auto")
    assert (
        ids_of(later.for_encoding(load("a.txt", "model", tokenizer="auto").encoding).load()).count(262) == 40
    )


@pytest.mark.parametrize("config", [{}, {"eos_token_id": 50256}])
def test_a_pretrained_models_end_token_is_never_guessed(config):
    write_folder({"config.json": config})
    with pytest.raises(Refusal, match="declares no end-of-document token"):
        load(write_lines("a.jsonl", [{"text": "to be"}]), "model", tokenizer="auto")


def test_a_sentencepiece_model_alone_gives_that_librarys_ids():
    sentencepiece = pytest.importorskip("sentencepiece")
    lines, model = write_words("a.txt").splitlines(), io.BytesIO()
    as_llamas = {
        "byte_fallback": True,
        "remove_extra_whitespaces": False,
        "normalization_rule_name": "identity",
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=350, model_type="bpe", **as_llamas
    )
    Path("model").mkdir()
    Path("model/tokenizer.model").write_bytes(model.getvalue())
    theirs = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    write_lines("a.jsonl", ({"text": f"{line}\n  é"} for line in lines))
    data = load("a.jsonl", "model", tokenizer="auto", validation=0.0, test=0.0)
    expected = np.concatenate(theirs.encode([f"{line}\n  é" for line in lines], add_eos=True))
    np.testing.assert_array_equal(data.splits.train.ids, expected)
    data = load("a.txt", tokenizer="model/tokenizer.model")
    assert data.text.bytes_per_token and data.schema.outputs == 350

    added = {"350": {"content": "<stop>"}}
    config = {
        "bos_token": "<s>",
        "eos_token": "<stop>",
        "chat_template": TEMPLATE,
        "added_tokens_decoder": added,
    }
    Path("model/tokenizer_config.json").write_text(json.dumps(config))
    ids = ids_of(load(write_lines("chats.jsonl", CHATS), tokenizer="model"))
    assert (ids.count(theirs.bos_id()), ids.count(350)) == (40, sum(map(len, CHATS)))
    Path("model/tokenizer.model").write_text("IQ== 0\nIg== 1\n")  # Llama 3's file of that name is tiktoken's
    with pytest.raises(Refusal, match="not a SentencePiece model"):
        load("a.txt", tokenizer="model")
