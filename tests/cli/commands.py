"""Runs a command in this process, which saves the second that starting Python takes."""

import argparse
import io
from contextlib import redirect_stdout


async def invoke(module, *arguments):
    """The exit status, and what it printed."""
    parser = argparse.ArgumentParser()
    module.add_arguments(parser)
    with redirect_stdout(io.StringIO()) as printed:
        status = await module.run(parser.parse_args([*map(str, arguments)]))
    return status, printed.getvalue()
