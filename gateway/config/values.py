"""The kinds of value that settings take."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationInfo
from pydantic import WithJsonSchema as Schema

from gateway.model import Duration, seconds
from gateway.wire import headers


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class HostPort(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def from_here(self) -> "HostPort":
        """Where this machine reaches what listens on this address."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))


def _host_port(value: Any) -> HostPort:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", str(value))
    if not found or int(found[3]) > 65535:
        raise ValueError("must be host:port, such as 127.0.0.1:8080 or [::1]:8080")
    return HostPort(found[1] or found[2], int(found[3]))


class Allowance(NamedTuple):
    calls: int
    seconds: float


def _allowance(value: Any) -> Allowance:
    found = re.fullmatch(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,4})?(s|m|h|d)", str(value))
    if not found:
        raise ValueError("must be calls per period, such as 50/s, 600/m or 100/10s")
    return Allowance(int(found[1]), seconds(f"{found[2] or 1}{found[3]}"))


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if not info.context:
        return path
    resolved = Path(info.context["base"], path)
    info.context["sources"].files.add(resolved)
    return resolved


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r'[\s"\\]', url):
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


Address = Annotated[HostPort, BeforeValidator(_host_port), Schema({"type": "string"})]
Rate = Annotated[Allowance, BeforeValidator(_allowance), Schema({"type": "string"})]
File = Annotated[Path, AfterValidator(_beside_the_file)]
Url = Annotated[str, AfterValidator(_http_url)]
Timeout = Annotated[Duration, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Size = Annotated[ByteSize, Field(ge=1024), Schema({"type": ["string", "integer"]})]
Text = Annotated[
    str,
    _matching(r"[^\0]*", "must not hold NUL"),
    Schema({"type": ["string", "number", "boolean"]}),
]
StoreName = Annotated[
    str, _matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "use up to 64 letters, digits, `_` and `-`")
]
Prefix = Annotated[
    str, _matching(r"[A-Za-z0-9_-]{0,32}", "models take only letters, digits, `_` and `-` in names")
]
Digest = Annotated[
    str,
    _matching(r"[0-9a-fA-F]{64}", "must be 64 hex digits, as `coherence-gateway token new` prints"),
    AfterValidator(str.lower),
]
Origin = Annotated[
    str, _matching(r"[\w+-]+://[^/\s]+", "must be scheme://host[:port], with no path or slash")
]
Host = Annotated[str, _matching(r"[^/\s]+", "must be host or host:port, with no scheme")]
EnvName = Annotated[str, _matching(r"[^=\0]+", "is not the name of an environment variable")]
HeaderName = Annotated[str, _matching(headers.TOKEN.pattern, "is not the name of an HTTP header")]
HeaderValue = Annotated[Text, _matching(r"[ -~]*", "a header's value must be one line of ASCII")]
