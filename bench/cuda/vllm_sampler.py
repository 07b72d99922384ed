"""Loads vLLM's Triton samplers from the files that peers.sh unpacks.

They run as they are. Stand-ins replace the rest of the package.
"""

import importlib
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch

PACKAGES = ["", "v1", "v1/sample", "v1/sample/ops", "v1/worker", "v1/worker/gpu"]
ABSENT = [
    "model_executor.warmup.jit_warmup_triton_helper",
    "v1.worker.gpu.spec_decode.draft_logits",
]


class Sampler:
    """The steps of vLLM's own sampler, in its order. Each is left out where it has no effect."""

    def __init__(self, package: Path) -> None:
        triton = importlib.import_module("triton")
        for folder in [*PACKAGES, "v1/worker/gpu/sample"]:
            name = f"vllm/{folder}".rstrip("/").replace("/", ".")
            sys.modules[name] = MagicMock(__path__=[str(package / folder)], __spec__=MagicMock())
        for name in ABSENT:
            sys.modules[f"vllm.{name}"] = MagicMock()
        # Triton must be able to hash each function that a kernel names, also in a dead branch.
        sys.modules[f"vllm.{ABSENT[1]}"].draft_logits_row = triton.language.minimum  # type: ignore[attr-defined]
        sys.modules["vllm.triton_utils"] = MagicMock(triton=triton, tl=triton.language)
        platform = MagicMock(is_rocm=lambda: False, device_type="cuda")
        sys.modules["vllm.platforms"] = MagicMock(current_platform=platform)
        self.gumbel, self.min_p, self.filters = (
            importlib.import_module(f"vllm.v1.{name}")
            for name in (
                "worker.gpu.sample.gumbel",
                "worker.gpu.sample.min_p",
                "sample.ops.topk_topp_triton",
            )
        )

    def __call__(
        self, logits: torch.Tensor, rows: torch.Tensor, position: torch.Tensor, each: dict[str, Any]
    ) -> Any:
        """Overwrites the logits. `rows` counts from 0, and `each` has logitkit's parameters."""
        temperature = each["temperature"]
        filters = bool({"top_k", "top_p", "min_p"} & set(each))
        if filters:
            self.gumbel.apply_temperature(logits, rows, temperature)
        if "min_p" in each:
            self.min_p.apply_min_p(logits, rows, each["min_p"])
        self.filters.apply_top_k_top_p_triton(logits, each.get("top_k"), each.get("top_p"))
        return self.gumbel.gumbel_sample(
            logits, rows, temperature, each["seed"], position, not filters, is_drafting=False
        )
