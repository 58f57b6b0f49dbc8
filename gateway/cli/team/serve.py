"""Serve the stores of a config file."""

import argparse
import logging

from gateway.cli import options
from gateway.service.abandoned import ending_abandoned_servers
from gateway.service.running import running
from gateway.service.serving import Serving
from gateway.telemetry import logs

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--log-format", choices=("text", "json"), default="text")
    levels = ("debug", "info", "warning", "error")
    parser.add_argument(
        "--log-level", choices=levels, default="info", help="debug logs each request"
    )


async def run(args: argparse.Namespace) -> int:
    logs.configure(args.log_level, as_json=args.log_format == "json")
    serving = Serving(args.config)
    for warning in serving.config.warnings:
        log.warning("%s", warning)
    async with ending_abandoned_servers(args.config), running(serving.config) as service:
        log.info("serving MCP at %s/mcp, and admin at %s", service.front.url, service.admin.url)
        await serving.until_stopped(service)
    return 0
