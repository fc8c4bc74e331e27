"""What the commands other than ``run`` do, callable without the command line."""
