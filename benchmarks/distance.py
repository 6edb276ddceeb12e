"""Puts a loopback port 1 ms away. It is a program of its own, so that it shares a GIL with nothing measured."""

import sys

from tests.support.proxy import Proxy

ROUND_TRIP = 0.001

if __name__ == "__main__":
    with Proxy(int(sys.argv[1]), delay=ROUND_TRIP / 2) as proxy:
        print(proxy.port, flush=True)
        sys.stdin.read()
