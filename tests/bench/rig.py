"""Starts what the benchmark measures, on loopback."""

import sys
import time
import urllib.request
from contextlib import suppress

from tests.bench.load import Case, Target
from tests.support.gateways import write_config
from tests.support.processes import GATEWAY, ROOT, free_port

NGINX = """
daemon off; master_process off; pid {directory}/nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; keepalive_requests 10000000;
  client_body_temp_path {directory}; proxy_temp_path {directory}; fastcgi_temp_path {directory};
  uwsgi_temp_path {directory}; scgi_temp_path {directory};
  upstream backend {{ server 127.0.0.1:{backend}; keepalive 32; keepalive_requests 10000000; }}
  server {{
    listen 127.0.0.1:{port};
    proxy_http_version 1.1; proxy_set_header Connection "";
    location / {{ proxy_pass http://backend; }}
  }}
}}
"""
TOOLS = {
    "search": {"kind": "read", "items": 'data.notes.map(n, {"key": n.name, "content": n.text})'},
    "set_note": {
        "kind": "append",
        "keys": "[args.name]",
        "expect": "after[args.name] == args.text",
    },
}
FACT = "Deploys go out on Tuesday, after the stand-up."
HISTORY = {"history": {}, "merge": True}
APPLIED = '"outcome":"applied"'


def read(label, target, name="fact", success='"revision"', tool="read_note"):
    return Case(label, target, tool, {"name": name}, success)


def write(label, target):
    """Each call makes a new item with a new text: three calls, and two durable records."""
    return Case(label, target, "write_note", {"name": "@", "text": f"{FACT} @"}, APPLIED)


class Rig:
    def __init__(self, processes, directory):
        self.processes, self.directory = processes, directory
        self.backend = self.server("backend")
        self.put("fact", FACT)

    def server(self, kind, *arguments):
        port = free_port()
        command = (sys.executable, "-m", "tests.bench.servers", kind, port, *arguments)
        process = self.processes.start(*command, port=port, log=self.directory / f"{kind}.log")
        return Target(f"http://127.0.0.1:{port}/mcp", process.pid)

    def put(self, name, text):
        params = f'{{"name": "write_note", "arguments": {{"name": "{name}", "text": "{text}"}}}}'
        body = f'{{"id": 1, "method": "tools/call", "params": {params}}}'
        urllib.request.urlopen(self.backend.url, body.encode()).close()

    def nginx(self):
        port, config = free_port(), self.directory / "nginx.conf"
        backend = self.backend.url.split(":")[2].partition("/")[0]
        config.write_text(NGINX.format(directory=self.directory, port=port, backend=backend))
        process = self.processes.start("nginx", "-c", config, port=port)
        return Target(f"http://127.0.0.1:{port}/mcp", process.pid)

    def gateway(
        self,
        isolation="key",
        *,
        stores=1,
        last_backend=None,
        ledger="sqlite:///ledger.db",
        traces=False,
        store=None,
        code=ROOT,
        **settings,
    ):
        """With static tokens, a pack, an allow-list, metrics and the ledger all on.

        `settings` are the store's, and `code` is the checkout that runs.
        """
        port, admin = free_port(), free_port()
        pack = {"extends": "demo", "isolation": isolation, "tools": TOOLS}
        own = {
            f"s{n}": {
                "url": f"{self.backend.url}/{n}",
                "policy": pack,
                "prefix": f"s{n}_" * bool(n),
            }
            for n in range(stores)
        }
        if last_backend:
            own[f"s{stores - 1}"]["url"] = last_backend.url
        (home := self.directory / str(port)).mkdir()  # A running gateway follows its files.
        config = write_config(
            home / "gateway.yaml",
            {name: each | settings for name, each in ({"s0": store} if store else own).items()},
            listen=f"127.0.0.1:{port}",
            admin={"listen": f"127.0.0.1:{admin}"},
            ledger={"url": ledger} if isinstance(ledger, str) else ledger,
        )
        env = (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": self.backend.url.removesuffix("/mcp")} if traces else {}
        )
        command = (*GATEWAY, "serve", "-c", config)
        process = self.processes.start(
            *command, port=admin, env=env, cwd=code, log=config.with_suffix(".log")
        )
        for _ in range(600):
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{admin}/readyz"):
                return Target(f"http://127.0.0.1:{port}/mcp", process.pid)
            time.sleep(0.05)
        raise SystemExit(f"the gateway is not ready:\n{config.with_suffix('.log').read_text()}")
