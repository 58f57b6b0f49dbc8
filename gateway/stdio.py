"""Starts a background gateway. Usage: CLAIM LINGER, with the memory on stdin.

A window that was opened before an upgrade runs this module of the new release, by this name.
"""

import os
import sys

# With no parent, it is not ended by a host that ends all that descends from its window.
if __name__ == "__main__" and not os.fork():
    from gateway.laptop.daemon import main

    main(int(sys.argv[1]), float(sys.argv[2]))
