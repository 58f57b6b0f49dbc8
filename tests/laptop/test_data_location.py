"""Which commands are one memory."""

import json
import os
import shlex
import tomllib

import pytest

from gateway.cel.functions import _realpath
from gateway.config.document import Sources
from gateway.config.installed import POLICIES
from gateway.config.load import load
from gateway.config.packs import load_pack, shipped
from gateway.failure import Failure
from gateway.laptop import saved, saved_config
from gateway.laptop.daemon_files import supersedes
from gateway.laptop.data_location import NoDirectory, identify
from gateway.laptop.entry import Entry

GRAPH, FILES = "@modelcontextprotocol/server-memory", "@modelcontextprotocol/server-filesystem"


@pytest.fixture
def memory(tmp_path, state):
    """`memory("NAME=VALUE program ...")`, in which `%` is the test's directory."""
    script = tmp_path / f"project/node_modules/{GRAPH}/dist/index.js"
    programs = ("npx", "uvx", "node", "env", "sh", "docker", "memory", "basic-memory")
    for file in (script, *(tmp_path / "bin" / each for each in programs)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o755)
    for folder in ("project/node_modules/.bin", "project/src", "notes/basic-memory", "more"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "project/node_modules/.bin/mcp-server-memory").symlink_to(script)
    (tmp_path / "link").symlink_to("notes")
    (tmp_path / "alias").symlink_to("notes/m")

    def by_tools(entry):
        return "server-memory"

    def of(line, **options):
        words = shlex.split(line.replace("%", str(tmp_path)))
        env = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "PWD": str(tmp_path)}
        while "=" in words[0]:
            env.update([words.pop(0).split("=", 1)])
        return identify(Entry(words, env, tmp_path / env["PWD"], **options), by_tools)

    return of


ONE_MEMORY_EACH = [
    [
        f"MEMORY_FILE_PATH=%/notes/m npx -y {GRAPH}",
        f"MEMORY_FILE_PATH=%/link/../notes/./m PWD=more npx {GRAPH}@2026.8.31",
        "MEMORY_FILE_PATH=%/alias project/node_modules/.bin/mcp-server-memory",
        f"MEMORY_FILE_PATH=%/other env MEMORY_FILE_PATH=%/link/m npx --package={GRAPH} x",
        "MEMORY_FILE_PATH=%/notes/m sh start.sh",
    ],
    [f"MEMORY_FILE_PATH=%/notes/n npx {GRAPH}"],
    [  # A relative path starts at the server's script, so the window's directory does not count.
        f"npx -y {GRAPH}",
        f"PWD=more MEMORY_FILE_PATH=./memory.jsonl npx {GRAPH}",
        f"MEMORY_FILE_PATH= npx {GRAPH}",
    ],
    [f"PWD=project npx {GRAPH}@2026.8.31"],
    [
        f"PWD=project/src npx {GRAPH}",
        f"node project/node_modules/{GRAPH}/dist/index.js",
        f"MEMORY_FILE_PATH=%/project/node_modules/{GRAPH}/dist/memory.jsonl npx {GRAPH}",
    ],
    [f"npx {FILES} notes", f"PWD=notes npx {FILES} .", f"npx {FILES} ~/link/ missing"],
    [f"npx {FILES} notes %/absent", f"npx {FILES} ~/absent link"],
    [f"npx {FILES} notes more", f"npx {FILES} more link notes"],
    [f"PWD=notes npx {FILES} basic-memory"],
    ["npx mcp-memory-libsql", "PWD=more LIBSQL_URL=file:../memory-tool.db npx mcp-memory-libsql"],
    [
        "PWD=more npx mcp-memory-libsql",
        "LIBSQL_URL=file://%/more/memory-tool.db npx mcp-memory-libsql",
    ],
    ["MEMORY_BANK_ROOT=link npx @allpepper/memory-bank-mcp@latest"],
    [
        "uvx basic-memory==0.24.1 mcp",
        "BASIC_MEMORY_CONFIG_DIR=.basic-memory basic-memory mcp",
        "XDG_CONFIG_HOME=%/more basic-memory mcp",
    ],
    ["XDG_CONFIG_HOME=%/more BASIC_MEMORY_HOME=%/notes basic-memory mcp"],
    ["basic-memory mcp --project a", "BASIC_MEMORY_MCP_PROJECT=A basic-memory mcp"],
    ["basic-memory mcp --project=b"],
    ["memory server", "uvx --from mcp-memory-service[sqlite] memory server"],
    ["uvx --from mempalace mempalace-mcp --palace p", "MEMPALACE_PALACE=%/p uvx mempalace-mcp"],
    [
        "uvx --from serena-agent serena start-mcp-server --project link",
        "PWD=notes uvx --from git+https://example.test/x serena start-mcp-server --project=.",
    ],
    [
        "uvx chroma-mcp --client-type persistent --data-dir notes",
        "CHROMA_CLIENT_TYPE=persistent CHROMA_DATA_DIR=%/link uvx chroma-mcp",
    ],
]


def test_commands_share_a_memory_just_if_they_lead_to_the_same_data(memory):
    names = [{memory(line).name for line in lines} for lines in ONE_MEMORY_EACH]
    assert [len(each) for each in names] == [1] * len(names)
    assert len(set().union(*names)) == len(names)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("MEMORY_FILE_PATH=/m docker run -i -e MEMORY_FILE_PATH image", "`docker` runs the server"),
        ("sh start.sh", "MEMORY_FILE_PATH is not set"),
        ("MEMORY_FILE_PATH=/m sh -c 'MEMORY_FILE_PATH=/n server'", "may set MEMORY_FILE_PATH"),
        ("MEMORY_FILE_PATH=m sh start.sh", "a relative path"),
        (f"env -C more npx {FILES} .", "changes the directory"),
        ("MCP_MEMORY_STORAGE_BACKEND=cloudflare memory server", "another kind of storage"),
        ("memory server -s hybrid", "another kind of storage"),
        ("uvx chroma-mcp --client-type http --data-dir notes", "another kind of storage"),
        ("uvx --from mempalace mempalace-mcp", "MEMPALACE_PALACE_PATH is not set"),
        ("uvx serena start-mcp-server --project its-name", "--project does not give the path"),
        ("uvx serena start-mcp-server --project-from-cwd", "--project does not give the path"),
    ],
)
def test_a_place_that_is_not_certain_must_be_given(line, why, memory, tmp_path):
    with pytest.raises(Failure, match=f"(?s){why}.*stdio --data PATH -- "):
        memory(line)
    assert memory(line, data=["link"]).places == [str(tmp_path / "notes")]


def test_a_file_server_without_a_directory_is_not_advised_to_use_data(memory):
    for options in ({}, {"data": ["notes"]}):
        with pytest.raises(NoDirectory, match=f"stdio -- npx {FILES} DIRECTORY"):
            memory(f"npx {FILES}", **options)
    with pytest.raises(Failure, match="a directory that exists; name one"):
        memory(f"npx {FILES} %/absent")


def test_a_path_in_a_projects_dotenv_file_is_that_projects_memory(memory, tmp_path):
    (tmp_path / ".mcp-memory").mkdir()
    (tmp_path / ".mcp-memory/.env").write_text(f"MCP_MEMORY_BASE_DIR={tmp_path}/home\n")
    (tmp_path / "notes/.env").write_text("KEY=s3cret\r\nexport MCP_MEMORY_SQLITE_PATH='a.db'\r\n")
    (tmp_path / "more/.env").write_text("MCP_MEMORY_SQLITE_PATH=a.db # ours\n")
    expected = {
        "PWD=notes": "notes/a.db",
        "PWD=more": "more/a.db",
        "PWD=project": "home/sqlite_vec.db",
        "PWD=more MCP_MEMORY_SQLITE_PATH=%/b.db": "b.db",
    }
    for settings, place in expected.items():
        found = memory(f"{settings} memory server")
        assert found.places == [str(tmp_path / place)] and b"s3cret" not in found.to_json()


def test_config_directories_that_list_the_same_notes_are_one_memory(memory, tmp_path):
    def configured(directory, **projects):
        (tmp_path / directory).mkdir(exist_ok=True)
        listed = {name: {"path": str(tmp_path / path)} for name, path in projects.items()}
        (tmp_path / directory / "config.json").write_text(json.dumps({"projects": listed}))
        return memory(f"BASIC_MEMORY_CONFIG_DIR={directory} basic-memory mcp")

    first = configured("z", work="notes")
    saved.of(first).mkdir(parents=True)
    saved_config.write_config(first)
    assert configured(".basic-memory", main="link").name == first.name
    wider = configured("y", work="notes", home="more")
    assert wider.name != first.name and wider.overlap(vars(first)) == str(tmp_path / "notes")


def test_the_whole_of_a_server_never_takes_the_name_of_one_project(memory):
    one = memory("basic-memory mcp --project a")
    saved.of(one).mkdir(parents=True)
    saved_config.write_config(one)
    assert memory("basic-memory mcp").name != one.name


def test_letter_case_makes_no_second_name_on_a_disk_that_ignores_it(memory, monkeypatch, tmp_path):
    def ignoring_case(call):
        return lambda path, **more: call(os.fspath(path).replace("/NOTES", "/notes"), **more)

    spellings = [f"MEMORY_FILE_PATH=%/{each}/m npx {GRAPH}" for each in ("notes", "NOTES")]
    assert len({memory(each).name for each in spellings}) == 2
    monkeypatch.setattr(os, "lstat", ignoring_case(os.lstat))
    assert len({memory(each).name for each in spellings}) == 1
    assert _realpath("NOTES/New.md", str(tmp_path)) == "notes/New.md"


def test_the_server_is_given_the_file_behind_a_link(memory, tmp_path):
    linked = memory(f"MEMORY_FILE_PATH=%/alias npx {GRAPH}")
    assert linked.env["MEMORY_FILE_PATH"] == str(tmp_path / "notes/m")


def test_a_password_in_the_place_is_written_nowhere(memory, state, monkeypatch):
    monkeypatch.setenv("LIBSQL_URL", url := "libsql://me:secret@db.example/?t=secret")
    remote = memory(f"LIBSQL_URL={url} npx mcp-memory-libsql")
    saved.of(remote).mkdir(parents=True)
    config = saved_config.write_config(remote)
    assert load(config).settings.stores["memory"].env["LIBSQL_URL"] == url
    assert [each for each in config.parent.iterdir() if "secret" in each.read_text()] == []


def test_a_directory_overlaps_what_it_holds_unless_that_is_of_another_pack(memory, tmp_path):
    notes = memory(f"npx {FILES} notes")

    def overlapping(policy):
        others = ("", "notes", "notes/a/b", "notes2", "more")
        return [o for o in others if notes.overlap({"policy": policy, "places": [tmp_path / o]})]

    assert overlapping(notes.policy) == ["", "notes", "notes/a/b"]
    assert overlapping("server-memory") == ["notes"]


def test_each_table_is_of_a_shipped_pack_and_gives_what_the_pack_asks_for():
    for name, table in tomllib.loads((POLICIES / "places.toml").read_text())["packs"].items():
        wanted = load_pack(shipped()[name], Sources())[0].variables()
        assert [*wanted] == ([table["directories"]] if "directories" in table else [])


def test_of_two_installations_only_the_newer_replaces_the_other():
    old, new = ({"version": v, "path": f"/{v}", "stamp": "a"} for v in ("0.9.0", "0.10.0"))
    twin = new | {"path": "/twin", "stamp": "b"}
    pairs = [
        (new, old),
        (new | {"stamp": "b"}, new),
        (old, new),
        (new, new),
        (new, twin),
        (twin, new),
    ]
    assert [supersedes(*each) for each in pairs] == [True, True, False, False, False, False]
