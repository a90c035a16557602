"""`python -m neutronkit` is the `neutronkit` command."""

import sys

from neutronkit._cli import main

if __name__ == "__main__":
    sys.exit(main())
