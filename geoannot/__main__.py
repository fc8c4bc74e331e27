"""``python -m geoannot``."""

from geoannot.cli import main

if __name__ == "__main__":
    main()
