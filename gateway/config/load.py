"""Reads a whole configuration: the file, its packs and its pins."""

from dataclasses import dataclass, replace
from pathlib import Path

from gateway.config import checks, private
from gateway.config.document import Document, Sources
from gateway.config.packs import load_pack, locate
from gateway.config.settings import Settings, Store
from gateway.packs.pack import Pack
from gateway.policy.access import Access
from gateway.policy.rules import Policy, Terms
from gateway.wire import jsontext
from gateway.wire.jsontext import Json


@dataclass(frozen=True)
class Config:
    settings: Settings
    packs: dict[str, Pack]  # by store; one with `policy: none` has no entry
    pins: dict[str, dict[str, Json]]  # by store, then by tool; one that pins nothing has no entry
    document: Document
    pack_documents: dict[str, list[Document]]
    warnings: list[str]

    @property
    def base(self) -> Path:
        return self.document.path.absolute().parent

    def including(self, name: str) -> "Config":
        """With the private store of this name among its stores, if the name is one."""
        family = self.settings.stores.get(private.family(name))
        if not family or not family.per_principal or not name.partition("/")[2]:
            return self
        return self._with(name, private.filled(family, name))

    def narrowed(self, name: str) -> "Config":
        """For a command that starts a server itself: the family is just this private store.

        The family's own name stands for one that belongs to nobody.
        """
        store = self.settings.stores.get(family := private.family(name))
        if not store or not store.per_principal:
            return self
        name = private.canonical(name) if name.partition("/")[2] else f"{family}/{private.TRIAL}"
        try:
            private.make_directories(store, name, self.base)
        except OSError as error:
            self.document.reject([(("stores", family), f"cannot make its directory: {error}")])
        return self._with(family, private.filled(store, name))

    def _with(self, name: str, store: Store) -> "Config":
        stores = self.settings.stores | {name: store}
        return replace(self, settings=self.settings.model_copy(update={"stores": stores}))

    def access(self, store: str) -> Access:
        settings = self.settings.stores[store]
        return Access(settings.access, read_only=settings.read_only)

    def policy(self, store: str) -> Policy | None:
        if store not in self.packs:
            return None
        settings, limits = self.settings.stores[store], self.settings.limits
        terms = Terms(
            enforced=settings.mode == "enforce",
            remembered=settings.mode == "observe" or settings.preconditions == "remembered",
            merge=settings.merge,
            refuses_blind_retries=settings.blind_retry == "refuse",
            content_rules=settings.refuse_content,
            most_keys=limits.keys,
            most_bytes=limits.body,
        )
        return Policy(store, self.packs[store], settings.vars, self.access(store), terms)


def load(path: Path, sources: Sources | None = None) -> Config:
    """Raises ConfigError. Even then, `sources` has every file that was tried."""
    sources = sources or Sources()
    document = Document(path, sources, substitute=True)
    settings = document.validate(Settings)
    base = path.absolute().parent
    loaded: dict[Path, tuple[Pack, list[Document]]] = {}
    packs: dict[str, Pack] = private.ByFamily()
    pack_documents: dict[str, list[Document]] = private.ByFamily()
    pins: dict[str, dict[str, Json]] = private.ByFamily()
    for name, store in settings.stores.items():
        try:
            if store.policy != "none":
                file = locate(store.policy, base)
                loaded[file] = loaded.get(file) or load_pack(file, sources)
                packs[name], pack_documents[name] = loaded[file]
        except ValueError as error:
            document.reject([(("stores", name, "policy"), str(error))])
        try:
            if store.pins:
                pins[name] = _pins(store.pins, sources)
        except ValueError as error:
            advice = "restore it, or delete it and run `coherence-gateway pin`"
            document.reject([(("stores", name, "pins"), f"not usable: {error}; {advice}")])
    document.reject(checks.problems(settings, packs))
    warnings = document.describe(checks.warnings(settings, packs, base))
    return Config(settings, packs, pins, document, pack_documents, warnings)


def _pins(path: Path, sources: Sources) -> dict[str, Json]:
    tools = jsontext.loads(sources.read(path)) if path.exists() else {}
    if not isinstance(tools, dict) or not all(isinstance(each, dict) for each in tools.values()):
        raise ValueError("it must map each tool's name to its definition")
    return tools
