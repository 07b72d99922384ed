"""The template language against jinja2, as transformers sets it up."""

import random
import struct

import jinja_samples
import pytest
from chat_tools import ASK, Chat, apply
from tokenizer_checks import FULL, OLD_CHARACTERS

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore::SyntaxWarning")]


@pytest.fixture
def compare(build_dir, tmp_path):
    from transformers import TokenizersBackend

    ours = Chat(build_dir, tmp_path, None)
    theirs = TokenizersBackend.from_pretrained(tmp_path)

    def run(templates, chat):
        """Returns how many were rendered alike, and how many only transformers rendered."""
        alike, refused, faults = 0, 0, []
        for template, got in zip(templates, ours.render_each(templates, chat), strict=True):
            want = apply(theirs, chat, template)
            if "text" in got and got["text"] == want.get("text"):
                alike += 1
            elif "text" in got:
                faults.append((template, got["text"][:200], str(want)[:200]))
            elif "text" in want:
                refused += 1
        assert not faults, "\n".join(map(ascii, faults[:10]))
        return alike, refused

    return run


@pytest.mark.parametrize(
    ("make", "count"), [(jinja_samples.expressions, 1500), (jinja_samples.programs, 200)]
)
def test_random_templates(compare, make, count):
    count *= 10 if FULL else 1
    alike, refused = compare(make(1, count), jinja_samples.CHAT)
    print(f"of {count}, {alike} are alike and {refused} refused")
    assert alike > 0.5 * count
    assert refused < 0.1 * count  # some samples print iterators, or have odd formats


def test_what_outlasts_a_loop(compare):
    """A later loop must not take over a loop or a closure that a namespace still holds."""
    start = "{% set n = namespace() %}{% for a in 'xy' %}{% macro m() %}{{ k }}{% endmacro %}"
    end = "{% endfor %}{% for b in 'abc' %}{{ loop.index }}{% endfor %}"
    templates = [
        start + "{% set n.v = [loop] %}" + end + "{{ n.v[0].length }}",
        "{% set k = 7 %}" + start + "{% set n.v = m %}" + end + "{{ n.v() }}",
    ]
    assert compare(templates, {"messages": [ASK]}) == (2, 0)


def test_every_old_character(compare):
    text = "".join(c for c in OLD_CHARACTERS if c < "\U00010000" or FULL)
    forms = ["[x]", "x | tojson", "x | tojson(true)", "x | upper", "x | lower", "x.split()"]
    templates = [f"{{{{ {form} }}}}" for form in [*forms, "x.splitlines() | length"]]
    assert compare(templates, {"messages": [ASK], "variables": {"x": text}}) == (len(templates), 0)


def test_floats_are_printed_and_read(compare):
    rng = random.Random(2)
    floats = [x for x in struct.unpack("500d", rng.randbytes(4000)) if x - x == 0]
    floats += [2.0**n for n in range(-1074, 1024, 1 if FULL else 5)]
    floats += [1.5 * 10.0**n for n in range(-7, 23)] + [-0.0, 5e-324, 1e23, 2.0**-44]
    templates = ["{{ x }}", "{{ x | map('string') | map('float') | list | tojson }}"]
    assert compare(templates, {"messages": [ASK], "variables": {"x": floats}}) == (2, 0)


def test_dates(compare):
    fields = [*"aAbBcCdDeFgGhHIjklmMnpRStTuUVwWxXyY%", "-d", "-m"]
    template = "{{ strftime_now('" + " é".join(f"%{field}" for field in fields) + "') }}"
    assert compare([template], {"messages": [ASK]}) == (1, 0)
