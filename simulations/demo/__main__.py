import os

from simulations.demo.story import tell
from simulations.exiting import run_and_exit

for name in list(os.environ):
    if name.startswith("RESCHEDULER_"):  # the user's own settings would change the outcome
        del os.environ[name]
run_and_exit(tell, TimeoutError, RuntimeError)
