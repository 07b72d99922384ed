"""Draws the manual's charts as SVG, from files that the benchmark wrote.

Each bar is our speed over that of the case's fastest peer. A chart is left as it is unless the
files have all of its cases.
"""

import argparse
import fnmatch
import json
import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

Case = dict[str, Any]

# A title, then each bar's label and the pattern of its case's name. The last match counts, which
# is the best instruction set.
CHARTS = {
    "cpu": (
        "logitkit's speed over llama.cpp's, on one CPU core; the model has random weights",
        {
            "600M model: generating": "generate/600M/Q4_K_M/threads=1/*",
            "600M model: four sequences": "generate-4/600M/Q4_K_M/threads=1/*",
            "600M model: reading a prompt": "prompt/600M/Q4_K_M/threads=1/*",
            "600M model: loading and first token": "first-token/600M/Q4_K_M/threads=1/*",
            "Sampling: greedy": "sample/greedy/peaked/128256/f32/*",
            "Sampling: top-k and top-p": "sample/top-k+top-p/peaked/128256/f32/*",
            "Sampling: min-p": "sample/min-p/peaked/128256/f32/*",
            "Sampling: temperature alone": "sample/temperature/peaked/128256/f32/*",
            "Sampling: top-p alone": "sample/top-p/peaked/128256/f32/*",
        },
    ),
    "cuda": (
        "logitkit's speed over that of FlashInfer's cake_sampling, given probabilities",
        {
            f"Top-k {k:,} and top-p, {n} row{'s' * (n > 1)}": (
                f"samplers/top-{k}+top-p/peaked/rows={n}"
            )
            for k in (50, 1000)
            for n in (1, 8, 64, 256)
        },
    ),
}

WIDTH, LEFT, RIGHT, TOP, STEP = 720, 290, 660, 44, 26
WON, LOST, INK, FAINT = "#2b7bba", "#c4502f", "#222", "#ddd"
CENTRED = 'text-anchor="middle"'


class Bar(NamedTuple):
    label: str
    ratio: float


def bars_of(cases: list[Case], patterns: dict[str, str]) -> list[Bar] | None:
    bars = []
    for label, pattern in patterns.items():
        found = [c for c in cases if fnmatch.fnmatchcase(c["name"], pattern) and c["peer_us"]]
        if not found:
            return None
        bars.append(Bar(label, found[-1]["peer_us"] / found[-1]["ours_us"]))
    return bars


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{INK}" {style}>{escape(words)}</text>'


def draw(title: str, bars: list[Bar]) -> str:
    """The scale is logarithmic, so bars start at 1, and a loss points to the left."""
    low = min(0, math.floor(min(math.log2(bar.ratio) for bar in bars)))
    high = max(1, math.ceil(max(math.log2(bar.ratio) for bar in bars)))

    def x_of(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (RIGHT - LEFT)

    bottom = TOP + STEP * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, title, 'font-weight="bold"'),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = INK if tick == 1 else FAINT
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), bottom + 18, f"{tick:g}\N{MULTIPLICATION SIGN}", CENTRED))
    for index, (label, ratio) in enumerate(bars):
        y, (start, end) = TOP + STEP * index, sorted([x_of(1), x_of(ratio)])
        colour = WON if ratio >= 1 else LOST
        parts.append(f'<path d="M{start:.0f} {y + 4}H{end:.0f}v18H{start:.0f}z" fill="{colour}"/>')
        parts.append(text(LEFT - 12, y + 18, label, 'text-anchor="end"'))
        parts.append(text(end + 6, y + 18, f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2f}"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, nargs="+")
    args = parser.parse_args()
    cases = [case for path in args.results for case in json.loads(path.read_text())]
    for name, (title, patterns) in CHARTS.items():
        path, bars = args.folder / f"{name}.svg", bars_of(cases, patterns)
        if bars:
            path.write_text(draw(title, bars))
        print(f"{path}: {'drawn' if bars else 'skipped, for want of a case or its peer'}")


if __name__ == "__main__":
    main()
