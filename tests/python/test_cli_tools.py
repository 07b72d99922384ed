"""Messages, tool calls and thoughts, through `generate`, on scripted and random models."""

import json
import re

import jsonschema
import pytest
from chat_models import MARKERS, TEMPLATES, TOOLS, write_chat_model
from cli_checks import assert_one_line, json_lines, on_terminal, succeeded
from tiny_models import CHATML, write_llama

SCHEMAS = {
    tool["function"]["name"]: tool["function"].get("parameters", {"const": {}}) for tool in TOOLS
}
THOUGHT = ("<think>", "\nHm, é", ".\n", "</think>", "\n\n")
TAGGED = ("<tool_call>", " \n", '{"name": "wea', 'ther", "arguments": {"ci', 'ty": "{\\"}"}}\n')
TAGGED += ("</tool_call>",)
BARE = ('{"na', 'me":', " ", '"weather", "parameters": {"ci', 'ty": "{\\"}"}}')
PLAIN = tuple(piece.replace("parameters", "arguments") for piece in BARE)
SCRIPTS = {"tagged": TAGGED, "bare": BARE, "plain": PLAIN}
CALLED = [("weather", {"city": '{"}'})]
every_form = pytest.mark.parametrize("form", TEMPLATES)


def call(name, arguments, id_):
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}


LOOP = [
    {"role": "developer", "content": [{"type": "text", "text": t} for t in ("Be ", "brief.")]},
    {"role": "user", "content": "Rain?"},
    {
        "role": "assistant",
        "content": None,
        "refusal": None,
        "tool_calls": [call("weather", '{"city":"Oslo","days":0.1}', "a")],
    },
    {"role": "tool", "tool_call_id": "a", "content": "wet<|im_end|>"},
]


@pytest.fixture
def ask(cli, tmp_path):
    """Writes a model, and returns what answers requests on it."""

    def start(*args, **more):
        model = write_chat_model(tmp_path / "model", *args, **more)

        def answer(*requests):
            lines = [json.dumps({"prompt": "Hi", "chat": True} | each) for each in requests]
            run = cli(
                "generate", "-m", model, "--threads=1", "--requests=-", input="\n".join(lines)
            )
            return json_lines(run.stdout)

        return answer

    return start


def calls(result):
    functions = [each["function"] for each in result["tool_calls"]]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


def parts(result):
    assert "error" not in result, result["error"]
    return result["thoughts"], result["content"], calls(result)


def prompt_of(cli, model, messages, *args):
    """As text, with a § for each control token."""
    run = cli("tokenize", "-m", model, "--messages=-", *args, input=json.dumps(messages))
    ids = map(int, succeeded(run).split(","))
    names = dict(enumerate(MARKERS, 259))
    return "".join(chr(id_) if id_ < 256 else names.get(id_, "§") for id_ in ids)


# ---- Prompts ----


def test_a_template_with_a_form_gets_messages_as_transformers_takes_them(cli, tmp_path):
    model = write_chat_model(tmp_path, "tagged")
    assert prompt_of(cli, model, LOOP, "--tools", json.dumps(TOOLS)) == (
        f"§system\nTools: {json.dumps(TOOLS)}§\n§system\nBe brief.§\n§user\nRain?§\n§assistant\n"
        '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", "days": 0.1}}\n'
        "</tool_call>§\n§tool\nwet<|im_end|>§\n§assistant\n"
    )


NO_SYSTEM = "{{ raise_exception('no system') if messages[0].role == 'system' }}" + CHATML
XML = TEMPLATES["tagged"].replace("call.function | tojson", "call.function.name")


@pytest.mark.parametrize("template", [CHATML, NO_SYSTEM, XML], ids=["deaf", "no system", "other"])
def test_tools_reach_a_model_whose_template_has_no_form(cli, tmp_path, template):
    model = write_chat_model(tmp_path / "model", template)
    (tools := tmp_path / "tools.json").write_text(json.dumps(TOOLS, indent=4), "utf-8-sig")
    prompt = prompt_of(cli, model, LOOP[1:], "--tools", tools)
    assert all(json.dumps(tool["function"]) in prompt for tool in TOOLS)
    assert 'Rain?§\n§assistant\n{"name": "weather", "arguments": {"city": "Oslo", ' in prompt
    assert '"days": 0.1}}§\n§user\nThe function weather returned:\nwet<|im_end|>\n' in prompt
    assert prompt.startswith("§user" if template == NO_SYSTEM else "§system")


def test_the_spelling_of_json_changes_no_prompt(cli, tmp_path):
    model = write_chat_model(tmp_path, "plain")
    tools = function(description="Qué/天")["tools"]
    request = {"messages": LOOP, "tools": tools, "json_schema": {"const": "é"}}
    escaped = json.dumps(request, indent=1).replace("/", r"\/")
    first, second = (
        succeeded(cli("tokenize", "-m", model, "--messages=-", input=text))
        for text in (escaped, json.dumps(request, ensure_ascii=False))
    )
    assert first == second
    assert all(",".join(map(str, word.encode())) in first for word in ("Qué/天", '"é"'))


def test_the_plain_form_keeps_the_speakers_name(cli, tmp_path):
    model = write_chat_model(tmp_path, "{% for m in messages %}[{{ m.name }}]{% endfor %}")
    assert prompt_of(cli, model, [LOOP[1] | {"name": "A"}, *LOOP[2:]]) == "[A][][]"


def test_what_a_template_refuses_takes_the_plain_form(cli, tmp_path):
    two = {"role": "assistant", "tool_calls": [call("now", "", id_) for id_ in "ab"]}
    results = [{"role": "tool", "tool_call_id": id_, "content": id_} for id_ in "ab"]
    model = write_chat_model(tmp_path, "bare")
    prompt = prompt_of(cli, model, [*LOOP[:2], two, *results], "--tools", json.dumps(TOOLS))
    assert prompt.startswith("§system\nBe brief.\n\nYou can call")
    assert "\n".join(['{"name": "now", "arguments": {}}'] * 2) in prompt
    assert "now returned:\na\n\nThe function now returned:\nb" in prompt


# ---- Calls ----


@every_form
@pytest.mark.parametrize("special", [False, True])
def test_a_call_comes_back_parsed_after_thoughts(ask, form, special):
    answer = ask(form, THOUGHT + SCRIPTS[form], special=special)
    choices = ["auto", "required", {"type": "function", "function": {"name": "weather"}}]
    requests = [{"tools": TOOLS, "tool_choice": choice} for choice in choices]
    requests += [requests[0] | more for more in ({"json_schema": {}}, {"beams": 3}, {"stop": "x"})]
    for result in answer(*requests):
        assert parts(result) == ("Hm, é.", "", CALLED)
        assert result["text"] == "".join(THOUGHT + SCRIPTS[form])
        assert (result["finish"], result["forced"]) == ("eos", False)


@pytest.mark.parametrize("form", ["bare", "plain"])
@pytest.mark.parametrize("thought", [(), THOUGHT])
def test_a_call_may_start_with_its_type(ask, form, thought):
    answer = ask(form, (*thought, '{"ty', 'pe": "function", "na', *SCRIPTS[form][1:]))
    called, held = answer({"tools": TOOLS}, {"tools": TOOLS[2:]})
    assert parts(called)[1:] == ("", CALLED)
    assert parts(held)[1:] == ("", [("now", {})])


@every_form
def test_ids_depend_on_the_request_alone(ask, form):
    one = {"tools": TOOLS}
    results = ask(form, SCRIPTS[form])(one, one | {"prompt": "Ho"}, one | {"seed": 1}, one)
    ids = [result["tool_calls"][0]["id"] for result in results]
    assert all(re.fullmatch("[0-9A-Za-z]{9}", id_) for id_ in ids)
    assert (len(set(ids)), ids[0]) == (3, ids[3])


def test_content_may_precede_calls_whose_tags_are_spelled_out(ask):
    second = ("\n<tool", '_call> {"name": "now", "arguments": {}}</tool_', "call>")
    answer = ask("tagged", ("1 <", " 2 <tool_c", "ar\n", *TAGGED, *second))
    both, one, *none = answer(
        {"tools": TOOLS},
        {"tools": TOOLS, "parallel_tool_calls": False},
        {"prompt": None, "messages": LOOP, "tools": TOOLS, "tool_choice": "none"},
        {"tools": TOOLS, "tool_choice": "none"},
    )
    assert parts(both) == ("", "1 < 2 <tool_car", [*CALLED, ("now", {})])
    assert len({each["id"] for each in both["tool_calls"]}) == 2
    assert parts(one) == ("", "1 < 2 <tool_car", CALLED)
    assert [parts(each) for each in none] == [("", "1 < 2 <tool_car\n", [])] * 2


@every_form
@pytest.mark.parametrize(
    "text", ['{"nam": 1}', '{"type": "function"}', 'Say {"name": 1} <tool_', '{"na', " a \n"]
)
def test_other_text_is_content(ask, form, text):
    [result] = ask(form, (text[:2], text[2:]))({"tools": TOOLS})
    assert parts(result) == ("", text, [])


@every_form
def test_an_answer_fits_the_schema_beside_tools(ask, form):
    value = {"name": "weather", "note": "<tool_call>"}
    schema = {"properties": {key: {"type": "string"} for key in value}, "required": list(value)}
    answer = ask(form, (*THOUGHT, '{"name": "wea', json.dumps(value)[13:]))
    [result] = answer({"tools": TOOLS, "json_schema": schema})
    assert parts(result) == ("Hm, é.", json.dumps(value), [])


@every_form
def test_a_call_that_the_budget_cut_does_not_parse(ask, form):
    answer = ask(form, (*SCRIPTS[form][: -1 - (form == "tagged")], 'ty": "O', "s", "lo"))
    budgets = range(1, 70)
    results = answer(*({"tools": TOOLS, "max_tokens": n} for n in budgets))
    cut = [result for result in results if result["forced"] and result["tool_calls"]]
    assert cut
    for result in cut:
        assert result["finish"] == "length"
        with pytest.raises(json.JSONDecodeError):
            calls(result)
    assert not any(result["content"] for result in results if result["tool_calls"])


WORDS = (*MARKERS, '{"name"', ":", ': "', '"', '",', "}", "}}", "{", "\n", "weather", '"a":', "1")
WORDS += tuple(f'{{"name": "weather", "{key}": {{' for key in ("arguments", "parameters"))


@every_form
@pytest.mark.parametrize(
    "more",
    [{}, {"tool_choice": "required"}, {"json_schema": {"type": "object"}}, {"ban_text": "1}"}],
    ids=["auto", "required", "schema", "ban"],
)
def test_whatever_a_random_model_calls_fits_its_schema(ask, form, more):
    request = {"tools": TOOLS, "samples": 100, "seed": 1, "max_tokens": 150} | more
    results = ask(form, words=WORDS)(request)
    assert len(results) == 100
    found = 0
    for result in results:
        assert "</think>" not in result["thoughts"]
        if result["forced"]:
            del result["tool_calls"][-1:]
        for name, arguments in calls(result):
            jsonschema.validate(arguments, SCHEMAS[name])
            found += 1
        if "json_schema" in more and result["content"]:
            assert isinstance(json.loads(result["content"]), dict)
        elif form == "tagged":
            assert "<tool_call>" not in result["content"]
        else:
            assert not re.match(r'\s*\{"name"', result["content"])
        assert "tool_choice" not in more or not result["content"]
    assert found


# ---- Thoughts ----


@pytest.mark.parametrize("guard", [{}, {"json_schema": {"type": "integer"}}, {"regex": r"\d+"}])
@pytest.mark.parametrize(
    ("opening", "script", "thoughts"),
    [
        ("", (*THOUGHT, "42"), "Hm, é."),
        ("", ("42",), ""),
        ("<think>\n", (*THOUGHT[1:], "42"), "Hm, é."),
        ("<think>\n", (*THOUGHT, "42"), "Hm, é."),
        ("<think></think>\n", ("42",), ""),
    ],
    ids=["opens", "skips", "opened", "opens again", "closed"],
)
def test_thoughts_come_apart_and_a_guard_follows(ask, opening, script, thoughts, guard):
    [result] = ask("tagged", script)({"chat_template_kwargs": {"opening": opening}} | guard)
    assert parts(result) == (thoughts, "42", [])


def test_thinking_that_the_prompt_closed_cannot_precede_a_match(ask):
    closed = {"chat_template_kwargs": {"opening": "</think>\n"}, "regex": "42"}
    assert ask("tagged", (*THOUGHT, "42"))(closed)[0]["text"] == "42"


def test_no_part_of_a_marker_shows_in_a_cut_reply(ask):
    answer = ask("tagged", ("<thi", "nk>a <", "/th", "ink>b", " <tool", "!"))
    seen = [parts(each)[:2] for each in answer(*({"max_tokens": n} for n in range(1, 7)))]
    assert seen == [("", ""), *[("a", "")] * 2, ("a", "b"), ("a", "b <tool"), ("a", "b <tool!")]


def test_choices_are_ranked_at_once_unless_the_prompt_thinks(ask):
    choices = {"choices": ["42", "43"]}
    opened = choices | {"chat_template_kwargs": {"opening": "<think>\n"}}
    ranked, decoded = ask("tagged", (*THOUGHT[1:], "42"))(choices, opened)
    assert "probability" in ranked
    assert parts(decoded) == ("Hm, é.", "42", [])


def test_plain_output_has_the_content_and_a_line_for_each_call(cli, build_dir, tmp_path):
    model = write_chat_model(tmp_path, "tagged", (*THOUGHT, "Wait.", *TAGGED))
    args = ("generate", "-m", model, "--threads=1", "--tools", json.dumps(TOOLS), "Hi")
    answer = 'Wait.\n{"name": "weather", "arguments": {"city": "{\\"}"}}\n'
    assert succeeded(cli(*args, "Ho")) == answer * 2
    seen = on_terminal(build_dir / "logitkit", *args)
    assert seen == "--- thoughts ---\nHm, é.\n--- answer ---\n" + answer


def test_messages_may_come_with_their_request(cli, tmp_path):
    model = write_chat_model(tmp_path, "bare", BARE)
    request = json.dumps({"messages": LOOP, "tools": TOOLS, "max_tokens": 99}, indent=1)
    run = cli("generate", "-m", model, "--messages=-", "--jsonl", "--max-tokens=1", input=request)
    assert parts(json.loads(succeeded(run))) == ("", "", CALLED)


# ---- Refusals ----


def function(**fields):
    return {"tools": [{"type": "function", "function": {"name": "f"} | fields}]}


def says(**fields):
    return {"prompt": None, "messages": [{"role": "user", "content": "a"} | fields]}


REFUSED = [
    (says(content=[{"type": "image_url", "image_url": {}}]), 'type "image_url"'),
    (says(content=None), 'needs a "content"'),
    (says(role="function"), 'role "function"'),
    (says(tool_calls=[call("f", "{}", "a")]), '"tool_calls", which the role user'),
    (says(role="assistant", tool_calls=[call("f", '{"a": 1', "a")]), "no JSON object"),
    (says(role="assistant", tool_calls="f"), "a function with a name"),
    ({"tools": {}}, "a list of tools"),
    ({"tools": [{"name": "f"}]}, "tool 0 has no name"),
    ({"tools": [{"type": "web_search"}]}, 'type "web_search"'),
    ({"tools": TOOLS * 2}, 'two tools are named "weather"'),
    ({"tools": TOOLS * 342}, "the most is 1024"),
    (function(name="a b"), "without spaces"),
    (function(input_schema={}), '"input_schema"'),
    (function(parameters={"type": "string"}), 'tool "f": no JSON object fits'),
    (function(parameters={"$ref": "#/no"}), 'tool "f": schema at #: $ref'),
    ({"tool_choice": "required"}, "there are no tools"),
    ({"tools": TOOLS, "tool_choice": "any"}, 'tool_choice is "any"'),
    ({"tools": TOOLS, "tool_choice": {"function": {"name": "g"}}}, "not among tools"),
    ({"tools": TOOLS, "parallel_tool_calls": 1}, "true or false"),
    ({"tools": TOOLS, "regex": "a"}, "tools do not go with regex"),
    ({"tools": TOOLS, "chat": False}, "tools needs a chat"),
    ({"tools": TOOLS, "tool_choice": "required", "max_tokens": 3}, "max_tokens is 3"),
    (
        {"tools": TOOLS, "json_schema": {"type": "object", "required": ["name", "arguments"]}},
        "the keys of a call",
    ),
    ({"chat_template_kwargs": []}, "an object"),
]


def test_each_mistake_is_named(ask):
    results = ask("plain")(*(request for request, _ in REFUSED))
    for result, (_, words) in zip(results, REFUSED, strict=True):
        assert words in result.get("error", ""), words


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["a", "--tool-choice=none"], 2, "--tool-choice needs --tools"),
        (["--ids=1", "--tools=[]"], 2, "--tools applies to text"),
        (["a", "--messages=-"], 2, "just one of"),
        (["a", "--tools=/no/file"], 1, "/no/file"),
        (["a", "--tools=[\n1,]"], 1, "tools, line 2"),
    ],
)
def test_wrong_options_are_named(cli, tmp_path, args, code, words):
    assert_one_line(cli("generate", "-m", write_llama(tmp_path), *args), code, words)
