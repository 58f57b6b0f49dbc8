"""What holds for every shipped pack, with no server."""

import pytest
import yaml

from gateway.config.document import Sources
from gateway.config.packs import load_pack, shipped
from gateway.packs.pack import Pack
from tests.support.processes import ROOT
from tests.support.release import LAST, checkout

PAGE = (ROOT / "docs/servers.md").read_text()


@pytest.mark.parametrize("name", shipped())
def test_the_manual_says_whether_it_scans_and_its_fingerprint_is_as_released(name):
    """With another fingerprint, an upgrade would forget who last wrote each item."""
    pack = load_pack(shipped()[name], Sources())[0]
    row = next(line for line in PAGE.splitlines() if f"`{name}`" in line.partition(" | ")[0])
    assert row.endswith("| yes |") == bool(pack.scan)
    if (file := checkout(LAST) / "policies" / f"{name}.yaml").exists():
        released = Pack.model_validate(yaml.safe_load(file.read_text()))
        assert pack.fingerprint({}) == released.fingerprint({})
