"""Run Kinemimic from a checkout: `python run.py --help`."""

import sys

from kinemimic.cli import main

if __name__ == "__main__":
    sys.exit(main())
