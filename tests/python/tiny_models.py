"""Writes tiny transformers folders with random weights."""

import json
import struct
from pathlib import Path

import numpy as np

WIDTH, HIDDEN, HEADS, LAYERS = 32, 64, 4, 2
CONTEXT = 512
CHATML = (
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

# The Llama's ids below 256 are bytes.
BOS, IM_START, IM_END, LLAMA_VOCAB = 256, 257, 258, 259
# The T5's ids are <pad>, </s>, <unk>, and then these.
T5_PIECES = ["▁", *"abcdefghijklm", *("▁" + letter for letter in "abcdefghijklmnop")]
T5_VOCAB = 3 + len(T5_PIECES)


def write_json(path, value):
    Path(path).write_text(json.dumps(value), encoding="utf-8")


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, tensor in tensors.items():
        raw = tensor.astype("<f4").tobytes()
        span = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_weights(folder, shapes, shards):
    random = np.random.default_rng(1)
    tensors = {
        name: np.ones(shape) if len(shape) == 1 else random.normal(0, shape[1] ** -0.5, shape)
        for name, shape in shapes.items()
    }
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors)
        return
    places = {}
    for index in range(shards):
        file = f"model-{index + 1:05}-of-{shards:05}.safetensors"
        names = list(tensors)[index::shards]
        write_safetensors(folder / file, {name: tensors[name] for name in names})
        places |= dict.fromkeys(names, file)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})


def write_tokenizer(folder, specials, before, after, **parts):
    """`specials` maps names to ids; those in `before` and `after` go around each text."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    single = [
        *({"SpecialToken": {"id": name, "type_id": 0}} for name in before),
        {"Sequence": {"id": "A", "type_id": 0}},
        *({"SpecialToken": {"id": name, "type_id": 0}} for name in after),
    ]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": id_, "content": name, "special": True, **flags} for name, id_ in specials.items()
        ],
        "normalizer": None,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {
                name: {"id": name, "ids": [specials[name]], "tokens": [name]}
                for name in before + after
            },
        },
    }
    write_json(folder / "tokenizer.json", tokenizer | parts)


def byte_characters():
    """The character that stands for each byte in a byte-level vocabulary."""
    hidden = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    return [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


def write_llama(folder, shards=1, context=CONTEXT):
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": LLAMA_VOCAB,
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS // 2,
        "max_position_embeddings": context,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "bos_token_id": BOS,
        "eos_token_id": IM_END,
    }
    write_json(folder / "config.json", config)

    shapes = {
        "model.embed_tokens": (LLAMA_VOCAB, WIDTH),
        "model.norm": (WIDTH,),
        "lm_head": (LLAMA_VOCAB, WIDTH),
    }
    layer = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (WIDTH // 2, WIDTH),
        "self_attn.v_proj": (WIDTH // 2, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (HIDDEN, WIDTH),
        "mlp.up_proj": (HIDDEN, WIDTH),
        "mlp.down_proj": (WIDTH, HIDDEN),
    }
    for index in range(LAYERS):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    write_weights(folder, {f"{name}.weight": shape for name, shape in shapes.items()}, shards)

    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    vocab = {character: byte for byte, character in enumerate(byte_characters())}
    write_tokenizer(
        folder,
        {"<s>": BOS, "<|im_start|>": IM_START, "<|im_end|>": IM_END},
        before=["<s>"],
        after=[],
        pre_tokenizer=byte_level,
        decoder=byte_level,
        model={"type": "BPE", "vocab": vocab, "merges": []},
    )
    write_json(folder / "tokenizer_config.json", {"chat_template": CHATML})
    return folder


def t5_stack_shapes(stack, attentions):
    bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
    shapes = {f"{stack}.final_layer_norm": (WIDTH,), bias: (32, HEADS)}
    square = dict.fromkeys("qkvo", (WIDTH, WIDTH))
    dense = {"wi_0": (HIDDEN, WIDTH), "wi_1": (HIDDEN, WIDTH), "wo": (WIDTH, HIDDEN)}
    parts = [*((name, square) for name in attentions), ("DenseReluDense", dense)]
    for block in range(LAYERS):
        for index, (part, matrices) in enumerate(parts):
            prefix = f"{stack}.block.{block}.layer.{index}"
            shapes[f"{prefix}.layer_norm"] = (WIDTH,)
            shapes |= {f"{prefix}.{part}.{name}": shape for name, shape in matrices.items()}
    return shapes


def write_t5(folder):
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "is_encoder_decoder": True,
        "vocab_size": T5_VOCAB,
        "d_model": WIDTH,
        "d_ff": HIDDEN,
        "d_kv": WIDTH // HEADS,
        "num_heads": HEADS,
        "num_layers": LAYERS,
        "num_decoder_layers": LAYERS,
        "relative_attention_num_buckets": 32,
        "relative_attention_max_distance": 128,
        "layer_norm_epsilon": 1e-6,
        "feed_forward_proj": "gated-gelu",
        "tie_word_embeddings": False,
        "decoder_start_token_id": 0,
        "pad_token_id": 0,
        "eos_token_id": 1,
    }
    write_json(folder / "config.json", config)

    shapes = dict.fromkeys(["shared", "lm_head"], (T5_VOCAB, WIDTH))
    shapes |= t5_stack_shapes("encoder", ["SelfAttention"])
    shapes |= t5_stack_shapes("decoder", ["SelfAttention", "EncDecAttention"])
    write_weights(folder, {f"{name}.weight": shape for name, shape in shapes.items()}, 1)

    specials = {"<pad>": 0, "</s>": 1, "<unk>": 2}
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    vocab = [[name, 0.0] for name in specials] + [[piece, -3.0] for piece in T5_PIECES]
    write_tokenizer(
        folder,
        specials,
        before=[],
        after=["</s>"],
        pre_tokenizer={
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace],
        },
        decoder=metaspace,
        model={"type": "Unigram", "unk_id": 2, "vocab": vocab},
    )
    return folder
