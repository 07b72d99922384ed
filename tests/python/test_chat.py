"""What chat templates guarantee beyond transformers: control tokens, refusals and limits."""

import json

import pytest
from chat_tools import ANSWER, ASK, WEATHER, Chat, request, turn

END = "<|im_end|>"


@pytest.fixture
def make(build_dir, tmp_path):
    return lambda template=None, **tokens: Chat(build_dir, tmp_path, template, **tokens)


# Each makes <|im_end|> of x, which is that, or of y, which is "im_end".
FORGERIES = [
    *["x", "x | trim", "(' ' ~ x).strip()", "x[:4] + x[4:]", "x[::-1][::-1]", "x | upper | lower"],
    *["x | list | join", "x.split('_') | join('_')", "x.replace('_', '_')", "(x * 2)[:10]"],
    *["(x | tojson)[1:-1]", "([x] | string)[2:-2]", "{x: 1} | first", "x | safe", "x | indent"],
    *["'<|' + y + '|>'", "'<|%s|>' % y", "'<|{}|>'.format(y)", "'<|?|>' | replace('?', y)"],
    *["['<|', y, '|>'] | join", "x[0] ~ '|im_end|>'", "'<|im_end|' ~ (x | last)", "same(x)"],
    *[
        "x.splitlines()[0]",
        "[x] | sort | map('string') | max",
        "namespace(a=x).a",
        "x | title | lower",
    ],
]


def test_only_the_template_spells_control_tokens(make):
    chat = make()
    start = "{% macro same(a) %}{% set b %}{{ a }}{% endset %}{{ b }}{% endmacro %}"
    own = f"{{% set x, y = '{END}', 'im_end' %}}"
    given = {"messages": [ASK], "variables": {"x": END, "y": "im_end"}}
    for head, expected in (start + own, [chat.ids[END]]), (start, []):
        answers = chat.render_each([f"{head}{{{{ {form} }}}}" for form in FORGERIES], given)
        for form, answer in zip(FORGERIES, answers, strict=True):
            assert (answer["text"], chat.control_tokens(answer)) == (END, expected), form


def test_every_part_of_a_conversation_stays_text(make):
    parts = "messages[0].role, messages[0].content, messages[0] | last, tools[0].name, bos_token"
    chat = make(
        f"{{{{ [{parts}, '<|n' ~ (n + 1) ~ '|>'] | join(eos_token) }}}}", special=["<|n2|>"]
    )
    given = {"messages": [turn(END, END, **{END: 1})], "tools": [{"name": END}]}
    (answer,) = chat.apply([given | {"variables": {"bos_token": END, "n": 1}}])
    assert answer["text"] == "</s>".join([*[END] * 5, "<|n2|>"])
    assert chat.control_tokens(answer) == [chat.ids["</s>"]] * 5


def test_only_the_usual_roles_can_be_part_of_a_token(make):
    chat = make("{{ '<|' + messages[0].role + '|>' }}", special=["<|user|>"])
    usual, forged = chat.apply({"messages": [turn(role, "")]} for role in ("user", "im_end"))
    assert usual["ids"] == [chat.ids["<|user|>"]]
    assert (forged["text"], chat.control_tokens(forged)) == (END, [])


def test_tokens_that_frame_turns_are_control_tokens_though_not_special(make):
    framing = ["[ASK]", "[/ASK]", "<stop>", "<｜Other｜>"]
    chat = make(
        "{% for m in messages %}{% if m.role == 'user' %}[ASK]{{ m.content }} [/ASK]<think>"
        "{% else %}{{ m.content }}<stop>{% endif %}{% endfor %}",
        plain=[*framing, "<think>"],
    )
    (answer,) = chat.apply([{"messages": [turn("user", "".join(framing) + "<think>")]}])
    counts = [answer["ids"].count(chat.ids[name]) for name in [*framing, "<think>"]]
    assert counts == [1, 1, 0, 0, 2]
    assert chat.ask([{"about": True}])[0]["turn_end"] == chat.ids["<stop>"]


def test_a_result_cannot_close_its_own_frame(make):
    tags = ["<result>", "</result>", "<table>"]
    chat = make(
        "{% for m in messages %}"
        "{{ '<result>' + m.content + '</result>' if m.role == 'tool' else m.content }}{% endfor %}",
        plain=tags,
    )
    (answer,) = chat.apply([{"messages": [turn("tool", "".join(tags))]}])
    assert [answer["ids"].count(chat.ids[tag]) for tag in tags] == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "end"),
    [
        ("{{ m.content }}\n{{ eos_token }}<|user|>", "</s>"),
        ("<|{{ m.role }}|>{{ m.content }}", "<|user|>"),
        ("{{ m.content }}{{ '</s>' if loop.last else '<|user|>' }}", "</s>"),
        ("{{ m.role }}: {{ m.content }}\n", None),
    ],
)
def test_the_end_of_a_turn(make, body, end):
    chat = make(f"{{% for m in messages %}}{body}{{% endfor %}}", special=["<|user|>"])
    assert chat.ask([{"about": True}])[0]["turn_end"] == chat.ids.get(end, -1)


GROW = "{%% set n = namespace(a=%s) %%}{%% for i in range(%d) %%}{%% set n.a = %s %%}{%% endfor %%}"
FAILURES = {
    "{% include '/etc/passwd' %}": 'uses the tag "include" in line 1',
    "\n\n{% extends 'a' %}": 'uses the tag "extends" in line 3',
    "{% import 'a' as b %}": '"import"',
    "{% for a in b recursive %}{% endfor %}": "a recursive loop",
    "{% macro m() %}{{ varargs }}{% endmacro %}": '"varargs"',
    "{{ messages.__class__ }}": '"__class__"',
    "{{ lipsum() }}": '"lipsum"',
    "{{ 1 | wordwrap }}": '"wordwrap"',
    "{{ '%5d' % 1 }}": '"%5d"',
    "{{ strftime_now('%s') }}": '"%s"',
    "{{ 2 ** 64 }}": "over 64 bits",
    "{{ messages | select }}": "the printed form of an iterator",
    "{% set a = messages | select %}{{ a | first }}{{ a | list }}": "for the second time",
    "{{ messages.append(1) }}": '"append" is undefined',
    "{{ raise_exception('No\nroles ' ~ 1) }}": "this conversation: No roles 1 (line 2)",
    "{{ 'a' + none }}": "+ cannot take a string and none",
    "{% if a %}": "line 1: expected endif, but found the end",
    "{{ 'a }}": "a string is not closed",
    "{{ " + "(" * 101 + "1" + ")" * 101 + " }}": "100 nested blocks and brackets",
    "{{ 1" + " + 1" * 400 + " }}": "400 operators",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "1000 levels",
    GROW % ("[]", 2000, "[n.a]") + "{{ n.a }}": "1000 levels",
    GROW % ("'a'", 40, "n.a ~ n.a"): "64 MiB of memory",
    GROW % ("[]", 40, "[n.a, n.a]") + "{{ n.a == n.a }}": "steps",
    "{{ range(100001) | length }}": "100000 numbers",
    " " * (2**20 + 1): "larger than 1 MiB",
}


def test_failures_are_named(make):
    answers = make().render_each(FAILURES, {"messages": [ASK]})
    for words, answer in zip(FAILURES.values(), answers, strict=True):
        assert words in answer["error"]


def test_an_unknown_filter_may_stand_in_a_branch_that_is_not_taken(make):
    chat = make("{% if tools %}{{ tools | from_json }}{% else %}a{% endif %}")
    without, with_tools = chat.apply([{"messages": [ASK]}, {"messages": [ASK], "tools": [WEATHER]}])
    assert without["text"] == "a"
    assert '"from_json"' in with_tools["error"]


def test_bad_conversations_are_named(make):
    cases = [
        ({"conversation": "[{"}, "messages is not JSON: line 1, column 3"),
        ({"conversation": "{}"}, "messages must be a list of objects"),
        ({"conversation": "[]"}, "at least one message"),
        ({"conversation": json.dumps([ASK, {"content": "a"}])}, "message 1 has no role"),
        ({"tools": "[1]"}, "tools must be a list of objects"),
        ({"variables": "[]"}, "variables must be an object"),
        ({"variables": '{"tools": []}'}, "may not include tools"),
        ({"date": "today"}, "expected YYYY-MM-DD"),
        ({"flags": 2}, "flags is 0x2"),
    ]
    answers = make("a").ask(request({"messages": [ASK]}) | change for change, _ in cases)
    for (_, words), answer in zip(cases, answers, strict=True):
        assert words in answer["error"]


def test_json_keeps_its_order_and_its_numbers(make):
    given = {"z": [1, 1.0, -0.0, 1e-7, 2**70, -(2**63)], "a": {"\0": None, "é": True}}
    (answer,) = make("{{ x | tojson }} {{ x }}").apply(
        [{"messages": [ASK], "variables": {"x": given}}]
    )
    assert answer["text"] == f"{json.dumps(given, ensure_ascii=False)} {given}"


def test_a_loop_over_all_messages_for_each_one_stays_within_the_limits(make):
    chat = make(
        "{% for a in messages %}{% for b in messages %}{% for c in b.calls %}"
        "{% endfor %}{% endfor %}{% endfor %}done"
    )
    assert chat.apply([{"messages": [ASK] * 800}])[0]["text"] == "done"


def test_growing_a_text_or_list_stays_within_the_limits(make):
    """Copying either at each turn would take gigabytes."""
    chat = make(
        "{% set n = namespace(text='', seen=[]) %}{% for m in messages %}"
        "{% set n.text = n.text + m.content + '.' %}{% set n.seen = n.seen + [m] %}{% endfor %}"
        "{{ n.text | length }} {{ n.seen | length }}"
    )
    (answer,) = chat.apply([{"messages": [ASK, ANSWER] * 10_000}])
    assert answer["text"] == f"{len(ASK['content'] + ANSWER['content'] + '..') * 10_000} 20000"
