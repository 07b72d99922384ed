"""logitkit.verify(), against one call of sample() for each token."""

import numpy as np
import pytest
from package_tools import get, logitkit, mask_of, on_each_device, put, random_logits, torch_on

ROWS, VOCAB, EOS = 14, 40, [3, 7, 11]
STARTS = [0, 5, 5, 6, 12]
SETTINGS = {
    "temperature": [0.9, 1, 1, 0],
    "seed": [5, 6, 7, 8],
    "position": [0, 3, 9, 2],
    "frequency_penalty": [1.5, 0, 0, 4],
    "top_p": [0.9] * 4,
}


def drafted(case):
    """A pass whose drafts are right, wrong or random, and plain decoding's results for it."""
    random = np.random.default_rng(case)
    arrays = {
        "logits": random_logits(1, VOCAB, case).repeat(ROWS, 0),
        "inputs": np.zeros(ROWS, np.int32),
        "mask": mask_of(random.random((ROWS, VOCAB)) < 0.8),
        "history": random.integers(VOCAB, size=(4, 3), dtype=np.int32),
    }
    tokens, counts = np.full(ROWS, -1, np.int32), [0] * 4
    logprobs = np.full(ROWS, -np.inf, np.float32)
    for s in range(4):
        own, history = {name: each[s] for name, each in SETTINGS.items()}, arrays["history"][s]
        for row in range(STARTS[s], STARTS[s + 1]):
            logitkit.sample(
                arrays["logits"][row : row + 1],
                mask=arrays["mask"][row],
                history=history,
                out=tokens[row : row + 1],
                logprobs=logprobs[row : row + 1],
                **own,
            )
            counts[s] += 1
            wrong = random.random() < (0, 1, 0.3)[case % 3]
            arrays["inputs"][row + 1] = tokens[row] + wrong
            if wrong or tokens[row] in EOS:
                break
            history = np.append(history, tokens[row])
            own["position"] += 1
    return arrays, tokens.tolist(), counts, logprobs


@on_each_device
def test_verify_chooses_what_plain_decoding_does(device):
    most = 0
    for case in range(30):
        arrays, tokens, counts, logprobs = drafted(case)
        given = {name: put(device, each) for name, each in arrays.items()}
        out = put(device, np.zeros(ROWS, np.float32))
        got = logitkit.verify(**given, starts=STARTS, eos=EOS, logprobs=out, **SETTINGS)
        assert (got.tokens.tolist(), got.counts.tolist()) == (tokens, counts)
        assert np.allclose(get(out), logprobs, rtol=0, atol=2e-5 if device == "cuda" else 0)
        most = max(most, *counts)
    assert most == 6


@on_each_device
def test_verify_takes_one_sequence_by_default(device):
    logits = put(device, np.eye(4), np.float32)
    got = logitkit.verify(logits, [9, 0, 1, 3], temperature=0)
    assert (got.tokens.tolist(), got.counts.tolist()) == ([0, 1, 2, -1], [3])
    assert logitkit.verify(logits, [9, 0, 1, 2], temperature=0, eos=1).counts.tolist() == [2]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"inputs": [1, 2]}, ValueError, "inputs has the shape"),
        ({"inputs": [1.5] * 4}, TypeError, "inputs"),
        ({"starts": [0, 3, 2]}, ValueError, r"starts\[2\] is 2"),
        ({"starts": []}, ValueError, "starts has the shape"),
        ({"top_p": [0.5] * 4}, ValueError, "top_p has the shape"),
        ({"starts": [0, 2, 4], "top_p": [1, 2]}, ValueError, "sequence 1: top_p"),
        ({"seed": 1}, TypeError, "position"),
        ({"presence_penalty": 1}, TypeError, "history"),
        ({"top_q": 1}, TypeError, "top_q"),
    ],
)
def test_verify_names_a_bad_argument(arguments, error, words):
    with pytest.raises(error, match=words):
        logitkit.verify(random_logits(4, VOCAB), **{"inputs": [0] * 4, **arguments})


@pytest.mark.oracle
def test_verify_replays_in_a_cuda_graph():
    torch = torch_on("cuda")
    given = {name: put("cuda", each) for name, each in drafted(0)[0].items()}
    given |= {name: put("cuda", each) for name, each in SETTINGS.items()}
    given |= {"starts": put("cuda", STARTS, np.int32), "eos": put("cuda", EOS, np.int32)}
    logitkit.verify(**given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = logitkit.verify(**given)
    for case in range(9):
        arrays, tokens, counts, _ = drafted(case)
        for name, each in arrays.items():
            given[name].copy_(put("cuda", each))
        graph.replay()
        assert (got.tokens.tolist(), got.counts.tolist()) == (tokens, counts)
