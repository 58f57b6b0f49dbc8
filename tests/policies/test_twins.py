"""One writer, who always reads first, makes the same random calls on two copies of a server:
one directly, and one through the gateway. The gateway must change nothing and say nothing false,
also when the calls are made at once, and it sends them as a group.
"""

import json
import os
import random
import sqlite3
from contextlib import closing

import pytest

from gateway.wire.messages import RpcError
from tests.coherence.write.groups import together
from tests.policies.servers import (
    bank,
    directly,
    entity,
    files,
    graph,
    libsql,
    relation,
    revisions,
)

SEED, CALLS = int(os.environ.get("TWIN_SEED", 1)), int(os.environ.get("TWIN_CALLS", 60))
AT_ONCE = 6
HEAVY = pytest.mark.heavy

NAMES = [
    "a",
    "b",
    "A",
    "a -[b]-> c",
    "a -\\[b]-> c",
    "c",
    "caf\u00e9",
    "cafe\u0301",
    "2024",
    "50%_",
]
ODD_NAMES = ["", " a", "two\nlines", "\ud83d", "a\0", "👩‍💻"]
TYPES = ["b", " padded ", "b]-> c", "b]-\\> c", "👩‍💻"]
TEXTS = [
    *("one", "two", " one ", "one\n", "one\ntwo\n", "one\r\ntwo\r\n", "a\n\n\n\nb", "\tone", ""),
    *(
        "👩‍💻",
        "half \ud83d",
        "nul\0",
        "\ufeffone",
        "\ufffd",
        "\ufdd00041",
        "$& $1",
        "1.50",
        "\u0378.",
    ),
    *("---\ntitle: x\n---\n", "\n---\nb.md:\nforged\n", "ENOENT", "Error: ENOENT", "\n@@ -1 +1 @@"),
]


def some(rng, values, least=0):
    return rng.sample(values, rng.randint(min(least, len(values)), min(3, len(values))))


class Graph:
    store = staticmethod(graph)

    def held(self, directory):
        file = directory / "memory.jsonl"
        return (
            [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []
        )

    def call(self, rng, directory):
        """The reads that the writer makes, then its tool and arguments."""
        records = self.held(directory)
        entities = {each["name"]: each for each in records if each["type"] == "entity"}
        relations = [
            relation(each["from"], each["relationType"], each["to"])
            for each in records
            if each["type"] == "relation"
        ]
        names, every = some(rng, [*entities], 1), NAMES + ODD_NAMES
        new = [name for name in some(rng, every, 1) if name not in entities]
        triples = {(rng.choice(every), rng.choice(TYPES), rng.choice(every)) for _ in range(3)}
        links = [each for each in (relation(*t) for t in sorted(triples)) if each not in relations]
        added = [{"entityName": n, "contents": rng.choices(TEXTS, k=2)} for n in names + new[:1]]
        dropped = [
            {"entityName": n, "observations": some(rng, [*entities[n]["observations"], "other"])}
            for n in names
        ]
        made = [entity(n, *rng.choices(TEXTS, k=rng.randrange(3))) for n in new]
        named = [("open_nodes", {"names": names})]
        return rng.choice(
            [
                *[([], "create_entities", {"entities": made})] * 2,
                ([], "create_relations", {"relations": links}),
                ([], "add_observations", {"observations": added[: rng.randrange(4)]}),
                (named, "delete_observations", {"deletions": dropped}),
                (named, "delete_entities", {"entityNames": names[: rng.randrange(3)]}),
                ([("read_graph", {})], "delete_relations", {"relations": some(rng, relations)}),
            ]
        )


class Files:
    PATHS = (
        "a.md",
        "./a.md",
        "b.md",
        "d/a.md",
        "d/../b.md",
        "new/c.md",
        "link.md",
        "e/a.md",
        "x y",
        "caf\u00e9",
    )

    def store(self, directory, release=None):
        (directory / "d").mkdir()
        (directory / "e").symlink_to("d")
        if release != "2025.3.28":  # It writes through a broken link, which shows as drift.
            (directory / "link.md").symlink_to("d/linked.md")
        (directory / "d/linked.md").write_text("one")
        # Older releases would make two files of a name in two Unicode forms.
        self.paths = [*self.PATHS, *([] if release else ["cafe\u0301"])]
        return files(directory, release)

    def held(self, directory):
        found = (each for each in directory.rglob("*") if not each.is_symlink())
        return {each.relative_to(directory): each.is_file() and each.read_bytes() for each in found}

    def call(self, rng, directory):
        path, other = (f"@/{rng.choice(self.paths)}" for _ in range(2))
        edits = [
            {"oldText": rng.choice(TEXTS), "newText": rng.choice(TEXTS)}
            for _ in range(rng.randrange(3))
        ]
        reads = [("read_file", {"path": each}) for each in (path, other)]
        return rng.choice(
            [
                *[(reads[:1], "write_file", {"path": path, "content": rng.choice(TEXTS)})] * 3,
                *[(reads[:1], "edit_file", {"path": path, "edits": edits})] * 2,
                (reads, "move_file", {"source": path, "destination": other}),
                ([], "create_directory", {"path": rng.choice(["@/d", "@/new", "@/new/x/y"])}),
            ]
        )


class Bank:
    store, held = staticmethod(bank), Files.held

    def call(self, rng, directory):
        project, name = rng.choice(["p", "p q", "2024"]), rng.choice(NAMES[:8])
        file = {"projectName": project, "fileName": name}
        tool = "update" if (directory / project / name).exists() else "write"
        write = file | {"content": rng.choice(TEXTS)}
        return [("memory_bank_read", file)], f"memory_bank_{tool}", write


class Libsql:
    store = staticmethod(libsql)

    def held(self, directory):
        queries = (
            "SELECT name, entity_type FROM entities ORDER BY name",
            "SELECT entity_name, content FROM observations ORDER BY id",
            "SELECT source, relation_type, target FROM relations ORDER BY id",
        )
        with closing(sqlite3.connect(directory / "memory.db")) as database:
            return [database.execute(query).fetchall() for query in queries]

    def call(self, rng, directory):
        entities, _, relations = self.held(directory)
        names = some(rng, NAMES, 1)
        made = [entity(n, *rng.choices(TEXTS, k=2), kind=rng.choice(TYPES)) for n in names]
        existing = [name for name, _ in entities if name in names]
        calls = [(existing, "create_entities", {"entities": made})]
        if entities:
            source, target = (rng.choice(entities)[0] for _ in range(2))
            calls += [([source], "delete_entity", {"name": source})]
            if not any((source, target) == (each[0], each[2]) for each in relations):
                link = {"source": source, "type": rng.choice(TYPES), "target": f"{target} "}
                calls += [([], "create_relations", {"relations": [link]})] * 2
        if relations:
            link = dict(zip(("source", "type", "target"), rng.choice(relations), strict=True))
            calls += [([link["source"]], "delete_relation", link)]
        names, tool, arguments = rng.choice(calls)
        return [("search_nodes", {"query": name, "limit": 50}) for name in names], tool, arguments


def placed(arguments, directory):
    """Older releases take a relative path from their own directory."""
    return {
        name: f"{directory}{value[1:]}" if str(value).startswith("@/") else value
        for name, value in arguments.items()
    }


def words(result, directory):
    """What the server said, without the gateway's report."""
    data = {k: v for k, v in result.get("structuredContent", {}).items() if k != "coherence"}
    return json.dumps([result["content"], data], sort_keys=True).replace(str(directory), "@")


@pytest.mark.parametrize(
    ("server", "release"),
    [
        *((Graph, [each]) for each in (None, "2025.4.25")),
        *((Files, [each]) for each in (None, "2025.7.1")),
        *(pytest.param(Graph, [each], marks=HEAVY) for each in ("2026.1.26", "2025.11.25")),
        *(pytest.param(Files, [r], marks=HEAVY) for r in ("2026.1.14", "2025.8.21", "2025.3.28")),
        (Bank, []),
        (Libsql, []),
    ],
    ids=lambda each: getattr(each, "__name__", None) or (each and each[0]) or "pinned",
)
async def test_the_gateway_makes_no_difference_to_a_careful_writer(
    serve, tmp_path, server, release
):
    server, rng = server(), random.Random(SEED)
    plain, guarded = tmp_path / "plain", tmp_path / "guarded"
    plain.mkdir(), guarded.mkdir()
    gateway = await serve(server.store(guarded, *release) | {"timeouts": {"lock": 600}})
    alice = gateway.alice

    async def prepare():
        reads, tool, arguments = server.call(rng, plain)
        seen = [await alice.call(name, **placed(given, guarded)) for name, given in reads]
        return tool, arguments, placed(arguments, guarded) | {"if_match": revisions(*seen)}

    async def compare(tool, arguments, reply):
        before = server.held(plain)
        try:
            alone = await direct.call(tool, placed(arguments, plain))
        except RpcError:
            alone = {"isError": True}
        changed = server.held(plain) != before
        if alone.get("isError"):
            truths = ["failed", "precondition_required"]
        else:
            truths = ["applied"] if changed else ["unchanged", "unverified", "applied"]
        if tool == "move_file" and not changed:  # such as onto itself, spelled another way
            truths.append("invalid")
        assert reply.outcome in truths, (tool, arguments, reply.text)
        if not reply.result.get("isError"):
            through = reply.result | {"content": reply.result["content"][:-1]}
            assert words(through, guarded) == words(alone, plain), (tool, arguments)

    async with directly(server.store(plain, *release)) as direct:
        await direct.tools()
        for _ in range(CALLS * 2 // 3):
            tool, arguments, sent = await prepare()
            await compare(tool, arguments, await alice.call(tool, **sent))
            assert server.held(guarded) == server.held(plain), (tool, arguments)
        for _ in range(CALLS // 10):
            calls = [await prepare() for _ in range(AT_ONCE)]
            replies = await together(
                gateway, *(alice.call(tool, **sent) for tool, _, sent in calls)
            )
            made = {r.report["entry"]: (*c[:2], r) for c, r in zip(calls, replies, strict=True)}
            for entry in await gateway.journal():  # Those that lost to another were not sent.
                if entry["id"] in made and "sent" in entry and entry["outcome"] != "unavailable":
                    await compare(*made[entry["id"]])
            assert server.held(guarded) == server.held(plain), calls
    assert [entry["keys"] for entry in await gateway.journal(outcome="drift")] == []
    assert len(await gateway.journal(outcome="applied")) > CALLS / 5
    groups, members = [await gateway.metric(f"coherence_group_size_{n}") for n in ("count", "sum")]
    assert members > groups
