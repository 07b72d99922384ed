"""Writes Llamas with a real model's sizes, quickly: every matrix repeats one random block."""

import json
import struct
from itertools import islice, product
from typing import NamedTuple

import llama_tools
import numpy as np
import pytest
from tiny_models import byte_characters, write_json, write_tokenizer

VOCAB, HEAD, CONTEXT = 151936, 64, 32768


class Shape(NamedTuple):
    width: int
    hidden: int
    layers: int
    cache_heads: int

    def config(self):
        return {
            "model_type": "llama",
            "vocab_size": VOCAB,
            "hidden_size": self.width,
            "intermediate_size": self.hidden,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.width // HEAD,
            "num_key_value_heads": self.cache_heads,
            "max_position_embeddings": CONTEXT,
            "tie_word_embeddings": True,
        }

    def tensors(self):
        width, hidden, narrow = self.width, self.hidden, self.cache_heads * HEAD
        layer = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            **{f"self_attn.{name}_proj": (width, width) for name in "qo"},
            **{f"self_attn.{name}_proj": (narrow, width) for name in "kv"},
            **{f"mlp.{name}_proj": (hidden, width) for name in ("gate", "up")},
            "mlp.down_proj": (width, hidden),
        }
        shapes = {"embed_tokens": (VOCAB, width), "norm": (width,)}
        for index in range(self.layers):
            shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
        return {f"model.{name}.weight": shape for name, shape in shapes.items()}


def random_block():
    return np.random.default_rng(1).normal(0, 0.02, 256 * 1021)


def vocabulary():
    """The tokens of a byte-level BPE, and as many merges as Llama 3 has."""
    words = ("".join(w) for n in (2, 3, 4) for w in product("Ġabcdefghijklmnopqrs", repeat=n))
    tokens = [*byte_characters(), *islice(words, VOCAB - 256)]
    merges = ((token[:i], token[i:]) for token in tokens for i in range(1, len(token)))
    return tokens, list(islice(merges, 280_000))


def write_folder(folder, shape):
    write_json(folder / "config.json", shape.config())
    header, end = {}, 0
    for name, sizes in shape.tensors().items():
        span = [end, end := end + 2 * int(np.prod(sizes))]
        header[name] = {"dtype": "F16", "shape": sizes, "data_offsets": span}
    text, block = json.dumps(header).encode(), random_block().astype("<f2").tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for done in range(0, end, len(block)):
            file.write(block[: end - done])

    tokens, merges = vocabulary()
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    model = {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": merges}
    write_tokenizer(folder, {}, [], [], pre_tokenizer=byte_level, decoder=byte_level, model=model)
    return folder


def write_gguf(path, shape):
    """Q4_K, with the embedding and the down matrices in Q6_K."""
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.width // HEAD)
    writer.add_head_count_kv(shape.cache_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens, merges = vocabulary()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * VOCAB)
    writer.add_token_merges([" ".join(pair) for pair in merges])

    names, types = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers),
        gguf.GGMLQuantizationType,
    )
    rows = random_block().reshape(-1, 256)
    blocks = {kind: llama_tools.quantize_rows(rows, kind) for kind in (types.Q4_K, types.Q6_K)}
    for name, sizes in shape.tensors().items():
        stored = names.get_name(name, [".weight"])
        if len(sizes) == 1:
            writer.add_tensor(stored, np.ones(sizes, np.float32))
            continue
        kind = types.Q6_K if "embed" in name or "down" in name else types.Q4_K
        data = np.resize(blocks[kind], gguf.quant_shape_to_byte_shape(sizes, kind))
        writer.add_tensor(stored, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
