"""The adapters' pages: their Python runs, and their C stands in examples that other tests run."""

import re
import subprocess
import sys
import textwrap

import pytest
from conftest import ROOT


def snippets(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_c_is_from_the_examples():
    examples = "".join(path.read_text() for path in ROOT.glob("examples/llama_*.c"))
    for snippet in snippets("llama-cpp.md", "c"):
        assert any(textwrap.indent(snippet, " " * depth) in examples for depth in (4, 8, 12))


@pytest.mark.oracle
@pytest.mark.parametrize("page", ["python.md", "drafts.md", "transformers.md"])
def test_the_python_runs(page):
    pytest.importorskip("package_tools")
    exec("\n".join(snippets(page, "python")), {})


@pytest.mark.oracle
def test_the_graph_runs_on_cuda():
    pytest.importorskip("package_tools").torch_on("cuda")
    (snippet,) = (code for code in snippets("python.md", "python") if "CUDAGraph" in code)
    exec(f"import logitkit\n{snippet}", names := {})
    assert names["position"].tolist() == [3] * 8


@pytest.mark.oracle
def test_the_distributed_python_runs(tmp_path, monkeypatch):
    pytest.importorskip("package_tools")
    (tmp_path / "ranks.py").write_text(*snippets("distributed.md", "python"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    where = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, *where, tmp_path / "ranks.py"], check=True, timeout=600)
