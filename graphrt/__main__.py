"""`python -m graphrt`."""

import sys

from graphrt.cli import main

if __name__ == "__main__":
    sys.exit(main())
