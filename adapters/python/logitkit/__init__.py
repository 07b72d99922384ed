"""Sampling, top-k, beam search and guards for language models.

The same logits and seed give the same token from C, NumPy, a CPU tensor and a CUDA tensor.
`logitkit.transformers` and `logitkit.distributed` need PyTorch, and are imported by name.
"""

from . import _core
from ._beams import BeamSearch, BeamStep, Hypothesis
from ._gate_up import GateUp
from ._guards import ForcedError, Guard, Vocabulary
from ._model import Model
from ._results import Result, ToolCall
from ._sampling import TopK, Verified, sample, top_k, verify

__version__ = _core.version

__all__ = [
    "BeamSearch",
    "BeamStep",
    "ForcedError",
    "GateUp",
    "Guard",
    "Hypothesis",
    "Model",
    "Result",
    "ToolCall",
    "TopK",
    "Verified",
    "Vocabulary",
    "sample",
    "top_k",
    "verify",
]
