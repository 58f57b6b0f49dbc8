"""Finds and loads packs."""

from pathlib import Path

from gateway.config.document import ConfigError, Document, Sources, nearest
from gateway.config.installed import POLICIES
from gateway.packs.pack import Pack
from gateway.packs.problems import problems


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(POLICIES.glob("*.yaml"))}


def locate(name: str, base: Path) -> Path:
    """The file that `policy` or `extends` names. Raises ValueError if there is none."""
    if "/" in name or name.endswith((".yaml", ".yml")):
        if not (base / name).is_file():
            raise ValueError(f"there is no pack at {base / name}")
        return base / name
    packs = shipped()
    if name not in packs:
        raise ValueError(f"unknown pack `{name}`; {nearest(name, [*packs, 'none'])}")
    return packs[name]


def load_pack(path: Path, sources: Sources) -> tuple[Pack, list[Document]]:
    """A pack, and its files: its own first, then those that it extends."""
    documents = [Document(path, sources)]
    layers = [documents[0].validate(Pack)]
    while name := layers[-1].extends:
        try:
            path = locate(name, path.parent)
            if any(path.samefile(each.path) for each in documents):
                raise ValueError("the pack extends itself")
        except ValueError as error:
            documents[-1].reject([(("extends",), str(error))])
        documents.append(Document(path, sources))
        layers.append(documents[-1].validate(Pack))
    pack = layers.pop()
    while layers:
        pack = layers.pop().over(pack)
    if found := [f"{place(documents, at)}: {problem}" for at, problem in problems(pack)]:
        raise ConfigError("\n".join(found))
    return pack, documents


def place(documents: list[Document], at: tuple[str | int, ...]) -> str:
    """Where the value in force at `at` was written."""
    return next((each for each in documents if each.has(at[:2])), documents[0]).place(at)
