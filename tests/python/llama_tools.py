"""llama.cpp's own converter, quantiser and tokenizer, as `make bench-peers` builds them.

Without the peers, a test that calls one of these is skipped. Files are made once, in .peers/models.
"""

import ctypes
import fcntl
import functools
import importlib
import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

PEERS = Path(__file__).resolve().parents[2] / ".peers"
MODELS = PEERS / "models"
FLOAT_KINDS = ("F32", "F16", "BF16")


def package():
    """The unpacked llama-cpp-python."""
    found = sorted(PEERS.glob("source/llama-cpp-python-*[0-9]"))
    if not found or not (PEERS / "llama.cpp/lib").is_dir():
        pytest.skip("llama.cpp is not built; run `make bench-peers`")
    return found[-1]


def source():
    return package() / "vendor/llama.cpp"


@functools.cache
def binding():
    """The module that declares llama.h for ctypes. llama.cpp's log is off."""
    os.environ["LLAMA_CPP_LIB_PATH"] = str(PEERS / "llama.cpp/lib")
    # The package's own __init__ imports a server's worth of dependencies.
    sys.modules["llama_cpp"] = bare = types.ModuleType("llama_cpp")
    bare.__path__ = [str(package() / "llama_cpp")]
    llama = importlib.import_module("llama_cpp.llama_cpp")
    bare.silence = llama.llama_log_callback(lambda *_: None)
    llama.llama_log_set(bare.silence, None)
    llama.llama_backend_init()
    return llama


def convert(folder, target, kind="F16", *flags):
    """Runs convert_hf_to_gguf.py on a transformers folder. `flags` may hold --vocab-only."""
    script = source() / "convert_hf_to_gguf.py"
    command = [sys.executable, script, folder, "--outfile", target, "--outtype", kind.lower()]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-3000:]
    return target


def quantize(original, target, kind):
    """As llama-quantize does. `kind` is a name such as Q4_K_M."""
    llama = binding()
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    assert llama.llama_model_quantize(bytes(original), bytes(target), ctypes.byref(params)) == 0
    return target


def quantize_rows(rows, kind):
    """ggml's blocks for a matrix, as rows of bytes. `kind` is a gguf.GGMLQuantizationType."""
    package()
    ggml = ctypes.CDLL(PEERS / "llama.cpp/lib/libggml-base.so")
    values, shape = np.ascontiguousarray(rows, np.float32), [*map(ctypes.c_int64, (0, *rows.shape))]
    blocks = np.empty((len(rows), ggml.ggml_row_size(kind, shape[2])), np.uint8)
    assert ggml.ggml_quantize_chunk(kind, values.ctypes, blocks.ctypes, *shape, None) == blocks.size
    return blocks


def made_once(name, make):
    """The kept file `name`, which make(path) writes if it is not there yet."""
    path = MODELS / package().name / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            make(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
    return path


def hub_folder(name):
    import huggingface_hub

    wanted = ["*.json", "model.safetensors", "*.model", "merges.txt", "*.jinja"]
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except OSError as error:
        pytest.skip(f"the hub does not serve {name}: {error}")


def hub_gguf(name, kind):
    """A model of the hub as a GGUF file. Quantised kinds are made from the F16 file."""

    def make(path):
        if kind in FLOAT_KINDS:
            convert(hub_folder(name), path, kind)
        else:
            quantize(hub_gguf(name, "F16"), path, kind)

    return made_once(f"{name.replace('/', '--')}-{kind}.gguf", make)


class Vocabulary:
    """The tokenizer of a GGUF file."""

    def __init__(self, path):
        self.llama = binding()
        params = self.llama.llama_model_default_params()
        params.vocab_only = True
        self.model = self.llama.llama_model_load_from_file(bytes(path), params)
        assert self.model, f"llama.cpp cannot load {path}"
        self.vocab = self.llama.llama_model_get_vocab(self.model)

    def encode(self, text, add_special=True, parse_special=True):
        data = text.encode()
        ids = (ctypes.c_int32 * (16 * len(data) + 16))()
        count = self.llama.llama_tokenize(
            self.vocab, data, len(data), ids, len(ids), add_special, parse_special
        )
        assert count >= 0
        return ids[:count]

    def close(self):
        self.llama.llama_model_free(self.model)
