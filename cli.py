"""Run geoannot from a checkout: ``python cli.py demo``."""

from geoannot.cli import main

if __name__ == "__main__":
    main()
