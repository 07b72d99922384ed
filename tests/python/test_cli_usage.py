"""Help, wrong usage and `devices`: all that needs no model."""

import re
from pathlib import Path

import pytest
from cli_checks import assert_one_line, succeeded

COMMANDS = ["generate", "serve", "score", "chat", "tokenize", "devices"]
OPTION = re.compile(r"--[a-z][a-z-]*")


def test_version(cli):
    assert re.fullmatch(r"logitkit \d+\.\d+\.\d+\n", succeeded(cli("--version")))


def test_the_overview_lists_the_commands(cli):
    overview = succeeded(cli("--help"))
    assert re.findall(r"^  (\w+) ", overview, re.MULTILINE) == COMMANDS
    bare = cli()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)


def test_the_manual_and_the_help_name_the_same_options(cli):
    pages = (Path(__file__).parents[2] / f"docs/{name}.md" for name in ("cli", "server"))
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    helps = "".join(succeeded(cli(*words, "--help")) for words in [[], *zip(COMMANDS)])
    assert set(OPTION.findall(manual)) == set(OPTION.findall(helps))


def test_devices(cli):
    output = succeeded(cli("devices"))
    assert output.startswith("cpu: ")
    assert "\ninstruction sets: scalar" in output


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--max-tokens", "0"),
        ("--max-tokens", "-1"),
        ("--max-tokens", "1e3"),
        ("--max-tokens", ""),
        ("--top-k", "2147483648"),
        ("--seed", "18446744073709551615"),
        ("--seed", "99999999999999999999"),
        ("--samples", "0"),
        ("--threads", "257"),
        ("--temperature", "nan"),
        ("--temperature", "inf"),
        ("--temperature", "0,7"),
        ("--top-p", "1.5"),
        ("--min-p", "-0.1"),
        ("--typical-p", ""),
        ("--repetition-penalty", "0"),
        ("--eos", "1,,2"),
        ("--eos", "1,"),
        ("--eos", "1 2"),
        ("--eos", "-1"),
        ("--quantize", "q4"),
        ("--precision", "f32|fast"),
        ("--precision", "two\nlines"),
        ("--stop", ""),
        ("--stop", "\udcff"),
        ("--system", "\udcff"),
        ("--beams", "0"),
        ("--beams", "257"),
        ("--n-best", "0"),
        ("--length-penalty", "nan"),
        ("--early-stopping", "yes"),
        ("--diversity-rate", "inf"),
        ("--allow-ids", ""),
        ("--ban-ids", "a"),
        ("--choice", ""),
        ("--choice", "\udcff"),
        ("--regex", "\udcff"),
        ("--regex", "(a"),
        ("--regex", "(a)\\1"),
        ("--json-schema", ""),
        ("--json-depth", "-1"),
        ("--window", "257"),
    ],
)
def test_a_bad_value_is_refused_before_the_model_is_sought(cli, option, value):
    assert_one_line(cli("generate", "-m", "/no/model", "hi", option, value), 2, option)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gnerate", "no command gnerate"),
        ("generate hi", "needs a model"),
        ("generate -m /no/model", "needs one of"),
        ("generate -m /no/model hi --ids 1", "just one"),
        ("generate -m /no/model hi --prompts -", "just one"),
        ("generate -m /no/model --ids 1 --chat", "--chat applies to text"),
        ("generate -m /no/model --ids=", "--ids is empty"),
        ("generate -m /no/model hi --top", "no option --top"),
        ("generate -m /no/model hi --top-k", "needs a value"),
        ("generate -m /no/model hi --jsonl=yes", "takes no value"),
        ("generate -m /no/model hi --beams 2 --top-p 0.9", "--top-p does not go with --beams"),
        ("generate -m /no/model hi --beams 2 --temperature 1", "--temperature does not go"),
        ("generate -m /no/model hi --n-best 2 --samples 2", "does not go with --n-best"),
        ("generate -m /no/model hi --beams 2 --n-best 3", "at most --beams"),
        ("generate -m /no/model hi --choice a --regex a", "just one"),
        ("generate -m /no/model hi --regex a --json-schema x", "just one"),
        ("generate -m /no/model hi --regex a --stop a", "without a banned phrase or a stop string"),
        ("generate -m /no/model hi --json-spaces 0", "need a --json-schema"),
        ("generate -m /no/model --prompts - --json-schema -", "both read standard input"),
        ("generate -m /no/model hi --regex a --regex b", "--regex is given twice"),
        ("generate -m /no/model hi --json-schema a --json-schema b", "--json-schema is given"),
        ("generate -m /no/model --prompts a --prompts b", "--prompts is given twice"),
        ("generate -m /no/model --choice a b hi", "A B -- PROMPT, or --choice A --choice B PROMPT"),
        ("generate -m /no/model --choice a b -q hi", '"b" may be a choice or a prompt'),
        ("generate -m /no/model --ids 1 hi", '--ids is "hi"'),
        ("generate -m /no/model hi --choice a --no-repeat-ngram 2", "--no-repeat-ngram does not"),
        ("generate -m /no/model hi --choice a --min-tokens 2", "--min-tokens does not go"),
        ("tokenize -m /no/model hi --top-k 3", "no option --top-k"),
        ("tokenize -m /no/model hi --chat --no-special", "--no-special"),
        ("score -m /no/model hi --file -", "just one"),
        ("score -m /no/model hi --chat", "--given TEXT"),
        ("score -m /no/model hi --given a --given-ids 1", "do not go together"),
        ("score -m /no/model hi --given a --given b", "2 prompts for 1 text;"),
        ("score -m /no/model hi --given-ids=", "--given-ids is empty"),
        ("score -m /no/model hi --stride 0", "--stride"),
        ("devices cpu", "no arguments"),
    ],
)
def test_wrong_usage(cli, line, words):
    assert_one_line(cli(*line.split()), 2, words)
