"""The benchmark: `PYTHONPATH=tests python -m bench --help`."""
