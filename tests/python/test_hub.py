"""Downloads and the cache, through the command line and against a mock hub."""

import contextlib
import json
import os
import pty
import resource
import signal

import pytest
from cli_checks import assert_one_line, succeeded, wait_until
from mock_hub import ABSENT, GENERATE, REPO, WEIGHTS, cut
from tiny_models import write_llama

pytest_plugins = ["hub_fixtures"]


@pytest.mark.parametrize("mirror", [False, True])
def test_a_model_is_fetched_once_into_the_standard_layout(user, hub, expected, mirror):
    hub.mirror = mirror
    hub.files["pytorch_model.bin"] = b"not needed"
    assert succeeded(user.generate()) == expected
    del hub.files["pytorch_model.bin"]
    assert user.snapshot() == hub.files
    assert (user.folder / "refs/main").read_text() == hub.commit
    for name in hub.files:
        link = user.folder / "snapshots" / hub.commit / name
        assert str(link.readlink()) == f"../../blobs/{hub.etag(name)}"
    assert user.marks() == (set() if mirror else ABSENT | {"adapter_config.json"})

    hub.requests.clear()
    assert succeeded(user.generate()) == expected
    assert hub.requests == []


def test_the_template_for_tools_is_fetched_too(user, hub):
    names = ["chat_template.jinja", "additional_chat_templates/tool_use.jinja"]
    hub.files |= {name: name.encode() for name in names}
    succeeded(user.generate())
    for name in names:
        assert (user.folder / "snapshots" / hub.commit / name).read_text() == name


def test_shards(user, hub, expected, tmp_path):
    hub.files = {p.name: p.read_bytes() for p in write_llama(tmp_path / "m", shards=3).iterdir()}
    assert succeeded(user.generate()) == expected
    assert user.snapshot() == hub.files
    assert len(hub.downloads()) == 3
    hub.requests.clear()
    assert succeeded(user.generate()) == expected
    assert hub.requests == []


def test_tokenize_fetches_only_the_tokenizer(cli, user):
    assert succeeded(cli("tokenize", "-m", REPO, "a", env=user.env)) == "256,97\n"
    assert set(user.snapshot()) == {"config.json", "tokenizer.json", "tokenizer_config.json"}


def test_ids_need_no_tokenizer_in_the_repository(cli, user, hub):
    del hub.files["tokenizer.json"]
    assert_one_line(user.generate(), 1, f"{REPO} has no tokenizer.json")
    assert hub.downloads() == []
    result = cli("generate", "-m", REPO, "--ids", "1,2", "--max-tokens", 2, "-q", env=user.env)
    assert (succeeded(result).count(","), result.stderr) == (1, "")


def test_wrong_usage_asks_the_hub_nothing(cli, user, hub):
    assert_one_line(cli(*GENERATE, REPO, "--top-p", 2, env=user.env), 2)
    assert_one_line(cli(*GENERATE, REPO, "--device", "abacus", env=user.env), 1, "abacus")
    assert hub.requests == []


def test_a_renamed_repository(user, expected):
    assert succeeded(user.generate("acme/old-name")) == expected


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HUB_CACHE": "{}/a", "HF_HOME": "{}/b"}, "a"),
        ({"HF_HOME": "~/b", "XDG_CACHE_HOME": "{}/c"}, "b/hub"),
        ({"XDG_CACHE_HOME": "{}/c"}, "c/huggingface/hub"),
        (
            {"HF_HOME": "$HOME/b/${{LK_WORD}}s/$LK_UNSET", "LK_WORD": "model"},
            "b/models/$LK_UNSET/hub",
        ),
        ({"HF_HUB_CACHE": "~"}, ""),
        ({}, ".cache/huggingface/hub"),
    ],
)
def test_where_the_cache_is(user, hub, tmp_path, variables, cache):
    env = {"HOME": tmp_path, "HF_HOME": None, "XDG_CACHE_HOME": None, "HF_ENDPOINT": hub.url + "/"}
    succeeded(user.generate(**env | {k: v.format(tmp_path) for k, v in variables.items()}))
    assert (tmp_path / cache / "models--acme--tiny/refs/main").exists()


def test_offline(user, hub, expected):
    assert_one_line(user.generate(HF_HUB_OFFLINE="1"), 1, REPO, "HF_HUB_OFFLINE")
    assert hub.requests == []
    succeeded(user.generate(HF_HUB_OFFLINE="0"))
    assert succeeded(user.generate(HF_HUB_OFFLINE="true")) == expected
    user.blob.unlink()
    assert_one_line(user.generate(HF_HUB_OFFLINE="1"), 1, WEIGHTS, "HF_HUB_OFFLINE")
    assert succeeded(user.generate()) == expected


def test_a_cache_that_does_not_record_absent_files_serves_without_the_hub(user, hub, expected):
    succeeded(user.generate())
    for mark in (user.folder / ".no_exist" / hub.commit).iterdir():
        mark.unlink()
    hub.refusal = (503, {})
    assert succeeded(user.generate()) == expected
    hub.refusal = None
    hub.files["generation_config.json"] = b'{"max_new_tokens": 3}'
    succeeded(user.generate())
    assert user.snapshot() == hub.files


def test_such_a_cache_is_not_updated(user, hub, expected):
    succeeded(user.generate())
    for mark in (user.folder / ".no_exist" / hub.commit).iterdir():
        mark.unlink()
    cached, hub.commit = hub.commit, "ab" * 20
    hub.files[WEIGHTS] += b"newer"
    assert succeeded(user.generate()) == expected
    assert ((user.folder / "refs/main").read_text(), len(hub.downloads())) == (cached, 1)


def test_a_new_commit_reuses_the_files_that_it_shares(user, hub, expected):
    succeeded(user.generate())
    hub.commit = "ab" * 20
    (user.folder / "refs/main").unlink()
    assert succeeded(user.generate()) == expected
    assert user.snapshot() == hub.files
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize("stored", [False, True])
def test_the_token_goes_to_the_hub_alone(user, hub, stored):
    user.home.mkdir()
    (user.home / "token").write_text("hf_stored\n")
    succeeded(user.generate(HF_TOKEN=None if stored else "hf_given"))
    sent = {(request.host, request.authorization) for request in hub.requests}
    assert sent == {("hub", "Bearer hf_stored" if stored else "Bearer hf_given"), ("storage", None)}


def test_the_other_variables_of_huggingface_hub(user, hub, tmp_path):
    (tmp_path / "elsewhere").write_text("hf_a\r\n")
    hub.refusal = (401, {})
    for variables, sent in [
        ({"HF_TOKEN_PATH": tmp_path / "elsewhere"}, {"Bearer hf_a"}),
        ({"HUGGING_FACE_HUB_TOKEN": "hf_b"}, {"Bearer hf_b"}),
        ({"HF_TOKEN": "hf_c", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}, {None}),
        ({"TRANSFORMERS_OFFLINE": 1}, set()),
    ]:
        hub.requests.clear()
        assert user.generate(**variables).returncode == 1
        assert {request.authorization for request in hub.requests} == sent


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        ((401, {"X-Error-Code": "RepoNotFound"}), ["neither a file or folder", "HF_TOKEN"]),
        ((403, {"X-Error-Code": "GatedRepo"}), ["gated", "HF_TOKEN"]),
        ((404, {}), ["neither a file or folder"]),
        ((429, {}), ["HTTP 429"]),
        ((500, {}), ["HTTP 500"]),
        ((302, {"Location": "again"}), ["redirects"]),
        ((200, {}), ["HF_ENDPOINT"]),
    ],
)
def test_a_refusal_explains_itself_and_leaves_nothing(user, hub, refusal, words):
    hub.refusal = refusal
    assert_one_line(user.generate(), 1, *words)
    assert not user.home.exists()


def test_an_unreachable_hub(user, hub):
    hub.close()
    assert_one_line(user.generate(), 1, REPO, "not a file or folder", "connect")


def test_missing_weights_are_named_and_asked_for_again(user, hub, expected):
    hub.files["pytorch_model.bin"] = hub.files.pop(WEIGHTS)
    assert_one_line(user.generate(), 1, f"has no {WEIGHTS}")
    hub.files[WEIGHTS] = hub.files["pytorch_model.bin"]
    assert succeeded(user.generate()) == expected
    assert not (user.folder / ".no_exist" / hub.commit / WEIGHTS).exists()


@pytest.mark.parametrize(
    "name",
    [
        "tiny",
        "a/b.gguf",
        "a/b:",
        "a/b/../c.gguf",
        "a/b:c/d",
        "./tiny",
        "../tiny",
        "/no/tiny",
        "a/b/c",
        "a/..",
        "a/",
        "a--b/c",
        "a/b?c",
    ],
)
def test_what_is_no_hub_name_is_a_missing_path(user, hub, name):
    assert_one_line(user.generate(name), 1, f"no file or folder {name}")
    assert hub.requests == []


@pytest.mark.parametrize("value", ["../../../out", "..", "a/b", "", "a" * 300])
@pytest.mark.parametrize("field", ["commit", "ETag", "plain file name"])
def test_the_server_cannot_name_a_path(user, hub, tmp_path, field, value):
    if field == "commit":
        hub.commit = value
        hub.mirror = True
    elif field == "ETag":
        hub.etags[WEIGHTS] = value
        hub.mirror = True
    else:
        del hub.files[WEIGHTS]
        hub.files[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": {"w": value}}).encode()
    assert_one_line(user.generate(), 1, field)
    assert list(tmp_path.rglob("out*")) == []


def test_a_broken_connection_is_resumed_at_once(user, hub, expected):
    hub.faults[WEIGHTS] = [cut(1000), cut(500, announce=False)]
    assert succeeded(user.generate()) == expected
    assert [request.range for request in hub.downloads()] == [None, "bytes=1000-", "bytes=1500-"]
    assert user.snapshot() == hub.files


def test_a_busy_server_and_many_cuts_are_outlasted(user, hub, expected):
    busy = [
        lambda handler, *_: handler.reply(429, {"Retry-After": 1}),
        lambda handler, *_: handler.reply(503, {}),
    ]
    hub.faults[WEIGHTS] = [*busy, *[cut(100)] * 20]
    assert succeeded(user.generate()) == expected
    assert user.snapshot() == hub.files


def test_the_page_of_a_proxy_is_no_start_of_the_file(user, hub):
    hub.faults[WEIGHTS] = [lambda handler, *_: handler.reply(200, {}, b"<html>Sign in</html>")]
    assert_one_line(user.generate(), 1, "20 bytes", WEIGHTS)
    succeeded(user.generate())
    assert user.snapshot() == hub.files


@pytest.mark.parametrize("ranges", [True, False])
def test_a_failed_download_is_resumed_by_the_next_run(user, hub, expected, ranges):
    hub.faults[WEIGHTS] = [cut(1000), cut(0)]
    assert_one_line(user.generate(), 1, WEIGHTS, "byte 1000", "resume")
    assert WEIGHTS not in user.snapshot()
    assert not user.blob.exists()
    hub.requests.clear()
    hub.ranges = ranges
    assert succeeded(user.generate()) == expected
    assert hub.downloads()[0].range == "bytes=1000-"
    assert user.snapshot() == hub.files
    assert not user.part.exists()


@pytest.mark.parametrize("extra", [b"", b"too long"])
def test_a_leftover_part_of_full_length_or_more(user, hub, extra):
    user.part.parent.mkdir(parents=True)
    user.part.write_bytes(hub.files[WEIGHTS] + extra)
    succeeded(user.generate())
    assert user.snapshot() == hub.files
    assert len(hub.downloads()) == bool(extra)


def test_a_body_that_is_too_long_is_dropped(user, hub):
    hub.faults[WEIGHTS] = [lambda handler, code, _, body: handler.reply(code, {}, b"?" + body)]
    assert_one_line(user.generate(), 1, WEIGHTS, "more")
    succeeded(user.generate())
    assert user.snapshot() == hub.files


def test_a_size_must_come_with_the_headers_or_the_body(user, hub):
    hub.mirror = True
    hub.head_headers = {"Content-Length": None}
    hub.faults[WEIGHTS] = [cut(1000, announce=False)]
    assert_one_line(user.generate(), 1, "how large")
    succeeded(user.generate())
    assert user.snapshot() == hub.files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_part_to_resume(user, hub, number):
    process = user.start_and_stall(2000)
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    if number == signal.SIGINT:
        assert (process.returncode, errors) == (1, "logitkit: interrupted\n")
    assert WEIGHTS not in user.snapshot()
    succeeded(user.generate())
    assert hub.downloads()[-1].range == "bytes=2000-"
    assert user.snapshot() == hub.files


def test_no_room_for_the_download(user, hub):
    process = user.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000,) * 2))
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count("\n")) == (1, 1)
    assert f"cannot write {user.part}" in errors
    succeeded(user.generate())
    assert user.snapshot() == hub.files


def test_concurrent_runs_share_one_download(user, hub, expected):
    first = user.start_and_stall(2000)
    hub.requests.clear()
    others = [user.start() for _ in range(3)]
    wait_until(lambda: sum(request.host == "storage" for request in hub.requests) >= 3)
    hub.resume.set()
    for process in [first, *others]:
        assert process.communicate(timeout=60)[0] == expected
    assert hub.downloads() == []
    assert user.snapshot() == hub.files


@pytest.mark.parametrize("terminal", [False, True])
def test_progress(user, hub, terminal):
    hub.files["tokenizer.json"] += b" " * 3_000_000
    user.env["TERM"] = "xterm"
    reader, writer = pty.openpty() if terminal else os.pipe()
    assert user.start(stderr=writer).wait(timeout=60) == 0
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(writer)
    assert "downloading [####################] 100% of 3 MB  tokenizer.json" in shown
    assert ("\r\033[K" in shown) == terminal
    assert terminal or shown.replace("\n", "").isprintable()


@pytest.mark.oracle
def test_the_cache_is_shared_with_huggingface_hub(user, hub, expected, tmp_path):
    huggingface_hub = pytest.importorskip("huggingface_hub")

    succeeded(user.generate())
    assert huggingface_hub.scan_cache_dir(user.cache).warnings == []
    for name, contents in hub.files.items():
        path = huggingface_hub.try_to_load_from_cache(REPO, name, cache_dir=user.cache)
        assert (user.folder / path).read_bytes() == contents
    absent = huggingface_hub.try_to_load_from_cache(REPO, "chat_template.jinja", user.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST

    hub.storage_url = hub.storage_url.replace("127.0.0.1", "localhost")  # it ignores the port
    theirs = {"cache_dir": tmp_path / "theirs", "endpoint": hub.url, "token": False}
    for name in [*hub.files, *ABSENT]:
        with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download(REPO, name, **theirs)
    hub.requests.clear()
    assert succeeded(user.generate(HF_HUB_CACHE=tmp_path / "theirs")) == expected
    assert hub.requests == []
