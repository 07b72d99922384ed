"""The adapter for llama.cpp: its C tests, and its examples."""

import re
import subprocess

import llama_tools
import numpy as np
import pytest
import tiny_gguf
from test_models import FLAN, FULL, SMOL, generate
from tiny_models import LLAMA_VOCAB, byte_characters, write_llama

pytestmark = pytest.mark.oracle


def run(build_dir, program, *args):
    if not (build_dir / program).exists():
        pytest.skip("the adapter is not built; run `make bench-peers`, then `make`")
    result = subprocess.run([build_dir / program, *args], capture_output=True, check=False)
    return result.returncode, result.stdout.decode(), result.stderr.decode(errors="replace")


def output_of(build_dir, program, *args):
    code, out, errors = run(build_dir, program, *args)
    assert code == 0, out + errors[-3000:]
    return out


def write(path, metadata, tensors):
    """llama.cpp wants its sizes unsigned, and to be told if there is no tokenizer."""
    family = metadata["general.architecture"]
    metadata = {"tokenizer.ggml.model": "none", f"{family}.vocab_size": LLAMA_VOCAB} | metadata
    for key, value in metadata.items():
        if isinstance(value, int):
            metadata[key] = (4, value.to_bytes(4, "little"))
    path.write_bytes(tiny_gguf.gguf_bytes(metadata, tensors))
    return path


def with_tokenizer(folder, **more):
    """The tiny Llama, with a token for each byte and three at which llama.cpp ends a text."""
    metadata, tensors = tiny_gguf.from_folder(write_llama(folder))
    tokenizer = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*byte_characters(), "<|endoftext|>", "<|file_sep|>", "<|im_end|>"],
        "token_type": [1] * 256 + [3] * 3,
        "merges": ["x y"],
    }
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in (tokenizer | more).items()}
    return write(folder / "tiny.gguf", metadata, tensors)


def test_a_tiny_model(build_dir, tmp_path):
    out = output_of(build_dir, "tests/test_llama", with_tokenizer(tmp_path))
    assert out.count("results agree") == 6
    assert "3 end tokens" in out


def test_batching_under_a_sliding_window(build_dir, tmp_path):
    """Of Gemma 3's six layers, five see only a window."""
    width, heads, layers = 32, 2, 6
    sizes = {
        **{"context_length": 512, "embedding_length": width, "block_count": layers},
        **{"feed_forward_length": width, "attention.head_count": heads},
        **{"attention.sliding_window": 24, "attention.layer_norm_rms_epsilon": 1e-5},
    }
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    norms = dict.fromkeys(["attn", "post_attention", "ffn", "post_ffw"], width)
    norms |= dict.fromkeys(["attn_q", "attn_k"], width // heads)
    random = np.random.default_rng(0)
    tensors = {
        "token_embd.weight": random.normal(0, 0.2, (LLAMA_VOCAB, width)),
        "output.weight": random.normal(0, 0.4, (LLAMA_VOCAB, width)),
        "output_norm.weight": np.ones(width),
    }
    for i in range(layers):
        tensors |= {f"blk.{i}.{m}.weight": random.normal(0, 0.2, (width, width)) for m in matrices}
        # llama.cpp's GELU rounds to f16, which would magnify the last bits of a batch's sums.
        tensors[f"blk.{i}.ffn_down.weight"] *= 0
        tensors |= {f"blk.{i}.{name}_norm.weight": np.ones(size) for name, size in norms.items()}
    metadata = {"general.architecture": "gemma3"} | {f"gemma3.{k}": v for k, v in sizes.items()}
    model = write(tmp_path / "gemma.gguf", metadata, tensors)
    out = output_of(build_dir, "tests/test_llama", model, "batching_*")
    assert out.count("OK ] batching_") == 4


def test_suppressed_tokens(build_dir, tmp_path):
    model = with_tokenizer(tmp_path, suppress_tokens=[97, 98])
    assert "2 suppressed" in output_of(build_dir, "tests/test_llama", model, "suppressed_*")


def test_the_nbest_example_marks_what_the_budget_closed(build_dir, tmp_path):
    """Among 62 characters, the tiny model does not come to the one that ends the text in time."""
    model = with_tokenizer(tmp_path)
    code, out, errors = run(build_dir, "examples/llama_nbest", model, "a", "[a-zA-Z0-9]{15,}!")
    assert (code, out.count("!\t(forced)\n")) == (1, 4)
    assert "did not fit 16 tokens" in errors
    assert "forced" not in output_of(build_dir, "examples/llama_nbest", model, "a", "[a-z]{3}!")


@pytest.mark.skipif(not FULL, reason="converts a real model to f32; set LK_FULL=1")
def test_beams_on_a_real_f32_model(build_dir):
    out = output_of(build_dir, "tests/test_llama", llama_tools.hub_gguf(SMOL, "F32"), "*agree*")
    print(out)
    assert out.count("results agree") == 6


def test_the_nbest_example(build_dir, cli):
    model, prompt = llama_tools.hub_gguf(SMOL, "F16"), "The capital of France is"
    pattern = " [A-Z][a-z]{2,8}\\."
    out = output_of(build_dir, "examples/llama_nbest", model, prompt, pattern)
    texts = [line.split("\t")[1] for line in out.splitlines()]
    want = generate(
        cli, model, prompt, "--beams=8", "--n-best=4", "--max-tokens=16", "--regex", pattern
    )
    assert texts[0] == want[0]["text"] == " Paris."
    assert len(set(texts)) == len(texts) > 1
    assert all(re.fullmatch(pattern, text) for text in texts)


def test_the_sampling_example(build_dir):
    out = output_of(
        build_dir, "examples/llama_sample", llama_tools.hub_gguf(SMOL, "Q4_K_M"), "Once"
    )
    assert len(out) > 40
    assert out[: len(out) // 2] * 2 == out


def test_an_encoder_is_refused_by_name(build_dir):
    _, out, errors = run(
        build_dir, "tests/test_llama", llama_tools.hub_gguf(FLAN, "F16"), "a_context_*"
    )
    assert "the architecture t5 has an encoder" in out + errors


def test_a_recurrent_model_is_refused_by_name(build_dir, tmp_path):
    width, inner, state, rank = 32, 64, 16, 2
    sizes = {
        **{"context_length": 512, "embedding_length": width, "block_count": 1},
        **{"feed_forward_length": 0, "attention.head_count": 0, "ssm.conv_kernel": 4},
        **{"ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": rank},
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    layer = {
        **{"attn_norm.weight": (width,), "ssm_in.weight": (2 * inner, width)},
        **{"ssm_conv1d.weight": (inner, 4), "ssm_conv1d.bias": (inner,)},
        **{"ssm_x.weight": (rank + 2 * state, inner), "ssm_out.weight": (width, inner)},
        **{"ssm_dt.weight": (inner, rank), "ssm_dt.bias": (inner,)},
        **{"ssm_a": (inner, state), "ssm_d": (inner,)},
    }
    shapes = {"token_embd.weight": (LLAMA_VOCAB, width), "output_norm.weight": (width,)}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    model = write(
        tmp_path / "mamba.gguf",
        {"general.architecture": "mamba"} | {f"mamba.{key}": size for key, size in sizes.items()},
        {name: np.zeros(shape) for name, shape in shapes.items()},
    )
    _, out, errors = run(build_dir, "tests/test_llama", model, "a_context_*")
    assert "the architecture mamba has a recurrent state" in out + errors
