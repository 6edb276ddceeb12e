"""The `fanin` command."""

import sys


def main() -> None:
    # Each process of `executor="process"` imports this module again, and has no use for the parser.
    from fanin.cli.app import dispatch

    sys.exit(dispatch(sys.argv[1:]))
