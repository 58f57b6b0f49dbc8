import pytest

from gateway.config.document import ConfigError
from gateway.config.load import load

STORE = """\
stores:
  team:
    url: http://127.0.0.1:9000/mcp
    policy: demo
    access:
      - {who: ["*"], may: [read]}
"""
TOKENS = f'auth:\n  tokens:\n    - {{principal: alice, groups: [ops], sha256: "{"0" * 64}"}}\n'
SECOND = "  other:\n    url: http://127.0.0.1:9000/mcp/\n    policy: demo\n"


def swap(old, new):
    assert old in STORE
    return STORE.replace(old, new)


@pytest.fixture
def read(tmp_path):
    def run(text, pack=None):
        (tmp_path / "gateway.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        if pack:
            (tmp_path / "mine.yaml").write_text(pack)
        return load(tmp_path / "gateway.yaml")

    return run


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (STORE + "lisen: 127.0.0.1:1\n", 7, "unknown key; did you mean `listen`?"),
        (STORE + "    timeouts:\n      settel: 1\n", 8, "did you mean `settle`?"),
        (swap("may:", "keyz: [a], may:"), 6, "did you mean `keys`?"),
        (swap("demo", "server-memry"), 4, "did you mean `server-memory`?"),
        (swap("demo", "./nowhere.yaml"), 4, "there is no pack at"),
        (STORE + "    policy: none\n", 7, "given twice, first on line 4"),
        (STORE + "    headers: {Authorization: '${NOT_SET_ANYWHERE}'}\n", 7, "is not set"),
        (STORE + "    headers: {A: '${file:missing}'}\n", 7, "cannot read"),
        (STORE + '    headers: {A: "a\\nb"}\n', 7, "one line of ASCII"),
        (STORE + "    headers: {accept: x}\n", 2, "sets the header accept itself"),
        (STORE + "listen: 0.0.0.0:8080\n", 7, "without `auth`"),
        (STORE + "listen: 8080\n", 7, "host:port"),
        (STORE + "auth:\n", 7, "has no value"),
        (STORE + "auth: {tokens: []}\n", 7, "nobody could call"),
        (STORE + "ledger: {url: 'postgres://x'}\n", 7, "sqlite:///PATH"),
        (STORE + "ledger: {url: 'redis://host:port'}\n", 7, "redis://HOST:PORT"),
        (STORE + "    timeouts: {write: soon}\n", 7, "not a duration"),
        (STORE + "    timeouts: {write: 0}\n", 7, "greater than 0"),
        (STORE + "    mode: watch\n", 7, "'enforce' or 'observe'"),
        (STORE + "    command: [x]\n", 2, "either `command` or `url`"),
        (STORE + "    env: {A: b}\n", 2, "`env` is not used with `url`"),
        (STORE + "    vars: {root: /}\n", 7, "the pack does not use it"),
        (swap("demo", "server-filesystem"), 2, "the pack needs `vars.root`"),
        (swap("demo", "none\n    mode: observe"), 5, "no effect with `policy: none`"),
        (swap("demo", "none\n    history: {}"), 5, "no effect with `policy: none`"),
        (swap("demo", "none\n    rate_limits: {items: 1/s}"), 5, "only a pack can count"),
        (STORE + "    merge: true\n", 7, "add `history: {}`"),
        (STORE + "    history:\n", 7, "has no value"),
        (swap("    policy: demo\n", ""), 2, "`policy` is missing"),
        (swap("team", "a/b"), 2, "letters, digits"),
        (STORE + SECOND, 7, "the same server as the store team"),
        (
            swap("url: http://127.0.0.1:9000/mcp", "command: [x]") + "ledger: {url: 'redis://r'}",
            3,
            "shared: true",
        ),
        (swap("[read]", "[read, add], keys: [a]"), 6, "cannot be filtered by key"),
        (swap("[read]", "[]"), 6, "can never match"),
        (swap("[read]", "[write]"), 6, "'read', 'add', 'correct', 'admin' or 'unguarded'"),
        (swap('"*"', "alice"), 6, "`alice` can never match"),
        (swap('"*"', "alise") + TOKENS, 6, "did you mean `alice`?"),
        (swap('"*"', '"group:dev"') + TOKENS, 6, "can never match"),
        (swap('"*"', '"scope:x"') + TOKENS, 6, "can never match"),
        (swap('"*"', "anonymous") + TOKENS, 6, "can never match"),
        (swap('"*"', "*"), 6, "not valid YAML"),
        (STORE + TOKENS.replace("alice", '"group:ops"'), 9, "another meaning"),
        (STORE + "routes: [{method: tools/call, store: teem}]", 7, "did you mean `team`?"),
        (STORE + "routes: [{method: tools/list, store: team}]", 7, "can never match"),
        (STORE + "routes: [{method: tool/call, store: team}]", 7, "did you mean `tools/call`?"),
        (STORE + "tls: {cert: none.pem, key: none.pem}", 7, "cannot use"),
        (STORE + "    refuse_content: [{name: a, pattern: '(?=x)'}]", 7, "RE2"),
        ("", 1, "`stores` is missing"),
        ("- a", 1, "must be a map"),
        ("a: &a [*a]", 1, "alias holds itself"),
        ("stores: " + "[" * 5000, 1, "nested too deeply"),
        (STORE.encode() + b"# caf\xe9", 7, "not UTF-8"),
        (STORE + "\tlisten: x", 7, "not valid YAML"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_mistake_is_named_with_its_file_line_and_cause(read, text, line, cause):
    with pytest.raises(ConfigError) as raised:
        read(text)
    assert f"gateway.yaml:{line}: " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("pack", "line", "cause"),
    [
        ("tools:\n  t:\n    kind: append\n    keys: '[args.'", 4, "CEL does not compile"),
        ("tools:\n  t:\n    kind: append\n    keys: '[after]'", 4, "it may use args, vars"),
        ("tools:\n  t:\n    kind: read\n    when: '1'", 4, "must give a bool"),
        ("tools:\n  t:\n    kind: read\n    when: !has(args.x)", 4, "quote the value"),
        ("tools:\n  t:\n    kind: append\n    keys: [args.name]", 4, "quote a value"),
        ("tools:\n  t:\n  - kind: read\n    itemz: '[]'", 4, "did you mean `items`?"),
        ("tools:\n  t:\n    kind: correct", 3, "needs `keys`"),
        ("tools:\n  t:\n    kind: read\n    keys: '[]'", 4, "no meaning for `kind: read`"),
        ("tools:\n  t:\n    kind: append\n    expect: 'true'", 4, "needs a `lookup`"),
        ("tools:\n  t:\n  - kind: read\n  - kind: bulk", 4, "can never match"),
        ("\nextends: mine.yaml", 2, "extends itself"),
        ("extends: demmo", 1, "did you mean `demo`?"),
        (
            "isolation: key\n"
            "lookup: {tool: t, arguments: '{}', absent: error, content: text, key: text}",
            1,
            "cannot be used with `lookup.key`",
        ),
    ],
)
def test_a_mistake_in_a_pack_is_named_with_its_own_file(read, pack, line, cause):
    with pytest.raises(ConfigError) as raised:
        read(swap("demo", "mine.yaml"), pack)
    assert f"mine.yaml:{line}: " in str(raised.value)
    assert cause in str(raised.value)


def test_a_file_that_aliases_blow_up_is_refused(read):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12))
    with pytest.raises(ConfigError, match="more than"):
        read("a0: &a0 x\n" + "\n".join(levels))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it_means_the_same(read, encoding):
    saved = ("\n" + STORE + "\n\n").replace("\n", "\r\n").encode(encoding)
    assert read(saved).settings == read(STORE).settings


def test_values_come_from_the_environment_and_files_and_stay_text(read, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "a: {b} # ${c}")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-a-file\r\n")
    env = "{A: '${SECRET}', B: '${file:token}', C: '$${kept}', D: no, E: 0755}"
    config = read(swap("url: http://127.0.0.1:9000/mcp", f"command: [sh]\n    env: {env}"))
    assert list(config.settings.stores["team"].env.values()) == [
        *("a: {b} # ${c}", "from-a-file", "${kept}", "no", "0755")
    ]


def test_an_error_never_quotes_a_secret(read, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2 hunter2")
    with pytest.raises(ConfigError) as raised:
        read(swap("http://127.0.0.1:9000/mcp", "'${SECRET}'") + "ledger: {url: '${SECRET}'}")
    assert "hunter2" not in str(raised.value)


def test_paths_are_relative_to_the_file_and_durations_have_units(read, tmp_path):
    settings = read(STORE + "    timeouts: {read: 500ms, write: 2, lock: 7d}").settings
    assert settings.ledger.file == tmp_path / "ledger.db"
    timeouts = settings.stores["team"].timeouts
    assert (timeouts.read, timeouts.write, timeouts.lock) == (0.5, 2, 604800)


def test_what_is_allowed_but_hardly_meant_is_a_warning(read):
    text = STORE + SECOND.replace("9000", "9001") + TOKENS + "listen: 0.0.0.0:8080"
    warnings = "\n".join(read(text).warnings)
    for advice in ("add `allowed_hosts`", "add `access`", "give one a `prefix`"):
        assert advice in warnings
