import pytest
import yaml

from gateway.config.document import ConfigError, Sources
from gateway.config.packs import load_pack

ONE = "tool: read_note, arguments: '{}', absent: 'true', content: text"
MANY = "tool: read_note, arguments: '{}', records: data, by: [name]"
WRITE = "kind: correct, keys: '[args.name]'"
TAKES = "records: data, target: record"


def composed(tool):
    return (
        f"composed: {{description: d, arguments: {{}}, calls: [{{tool: {tool}, arguments: args}}]}}"
    )


@pytest.fixture
def load(tmp_path):
    def extending(base, text):
        (tmp_path / "pack.yaml").write_text(
            yaml.safe_dump({"extends": base} | yaml.safe_load(text))
        )
        return load_pack(tmp_path / "pack.yaml", Sources())[0]

    return extending


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("lookup: {tool: read_note, arguments: '{}'}", "needs `absent`"),
        (f"lookup: {{{ONE}, by: [name]}}", "`by` has no meaning"),
        (f"lookup: {{{MANY}, key: text}}", "`key` has no meaning"),
        (f"lookup: {{{MANY}, absent: 'key == text'}}", "it has no `key`"),
        (f"tools: {{t: {{{WRITE}, merge: {{parts: args, field: f}}}}}}", "`field` is for `text`"),
        ("tools: {t: {kind: unguarded, keys: args}}", "`keys` has no meaning"),
        (f"tools: {{u: {{kind: unguarded}}, t: {{{WRITE}, {composed('u')}}}}}", "that guards it"),
        (f"lookup: {{{MANY}, content: target}}", "it has no `target`"),
        (f"lookup: {{{MANY}, complete: 'true'}}", "`complete` needs `whole`"),
        (f"lookup: {{{MANY}, whole: [{{}}]}}", "one of `tool` and `resource`"),
        (
            f"lookup: {{{ONE}, restore: [{{when: 'true', tool: put, arguments: now}}]}}",
            "`put` must be one of the server's tools",
        ),
        (f"tools: {{t: {{{WRITE}, takes: {{{TAKES}, lookup: {{{ONE}}}}}}}}}", "needs a `name`"),
        (
            f"lookup: {{{ONE}, name: n}}\ntools: {{t: {{{WRITE}, lookup: {{{MANY}, name: n}}}}}}",
            "another lookup is named `n`",
        ),
        (f"tools: {{t: {{{WRITE}, merge: {{batch: b}}}}}}", "is for `kind: create`"),
        ("tools: {t: {kind: append, merge: {parts: args}}}", "needs `keys` and a `lookup`"),
        ("tools: {t: {kind: read, refuse: [{when: 'true', because: b}]}}", "has no meaning"),
        (f"tools: {{t: {{{WRITE}, otherwise: never}}}}", "nobody would be told"),
        (f"tools: {{t: {{{WRITE}, {composed('t')}}}}}", "`t` must be one of the server's tools"),
        (
            f"tools: {{all: {{kind: bulk}}, t: {{{WRITE}, {composed('all')}}}}}",
            "changes more than it names",
        ),
    ],
)
def test_a_key_that_could_not_work_is_refused_with_its_cause(load, text, problem):
    with pytest.raises(ConfigError, match=rf"pack\.yaml:\d+: .*{problem}"):
        load("demo", text)


@pytest.mark.parametrize("rule", ["null", "{kind: bulk}"])
def test_a_composed_tool_is_no_way_round_what_an_extending_pack_says(load, rule):
    assert "replace_observation" in load("server-memory", "tools: {read_graph: null}").tools
    pack = load("server-memory", f"tools: {{delete_observations: {rule}}}")
    assert "replace_observation" not in pack.tools
