"""The command line: flags, variables and the config file in, reports and exit codes out.

Read `main.py` first, then `options.py`, which turns settings into flags. `commands/` has one module for each command,
and `render/` formats their results. The commands that move pods take their steps in `draining.py`, `rolling.py` and
`making_room.py`, through `moving.py`. Every error becomes a message and an exit code in `errors.py`.
"""
