"""One module for each command, with a function `command` whose docstring is its `--help`.

The docstring's lines that begin with `$ ` are the examples, which are printed first.
Read `simulate.py` first. A module is imported only when it is needed, and none imports another.
"""
