"""The answers of `status`, `simulate`, `explain` and `drill`, and the forecasts of `drain` and `make-room`.

Start at simulator.py, then at the command's own file. All use the controller's planner, and act out its plans inside a
trial, so the cluster is left as it was. There is no I/O and no clock here: results are values, which `cli` renders.
"""
