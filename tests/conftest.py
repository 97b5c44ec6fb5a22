"""Fixtures for the whole suite, and the guard that keeps it away from real clusters."""

import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from simulations.control_plane import ControlPlane
from simulations.product import Rescheduler
from simulations.tools import program
from simulations.tools.cache import CACHE

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    config.addinivalue_line("markers", "plane(**options): keyword arguments for the `plane` fixture's ControlPlane")
    config.addinivalue_line("markers", "control_plane: starts a control plane, so `make check` leaves it out")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_plane" in item.fixturenames:
            item.add_marker(pytest.mark.control_plane)


@pytest.fixture(scope="session", autouse=True)
def no_real_cluster(tmp_path_factory):
    """Hides every way to find a cluster or a setting by default, from the tests and from what they start."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            # The terminal's width and colours would make output differ from one machine to the next.
            if name.startswith(("KUBERNETES_", "RESCHEDULER_", "HELM_", "COLUMNS", "FORCE_COLOR", "NO_COLOR")):
                patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(CACHE.parent))
        patch.setenv("HOME", str(home))
        patch.setenv("KUBECONFIG", str(home / "no-kubeconfig"))
        yield


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """Under nohup or `&`, children would inherit that these are ignored. They do not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def shared_plane():
    """A function from options to an empty control plane. At most one runs at a time, and it is reused if it can be."""
    current = None
    with ExitStack() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOGC", "300")  # the Go programs then take more memory and less CPU

        def provide(options):
            nonlocal current
            previous, current = current, None
            fixed = {name: value for name, value in options.items() if name != "extra_controllers"}
            if previous and previous[0] == fixed:
                plane = previous[1]
                plane.set_extra_controllers(options.get("extra_controllers", ()))
                plane.reset()
            else:
                running.close()
                plane = running.enter_context(ControlPlane(**options))
            current = (fixed, plane)
            return plane

        yield provide


@pytest.fixture
def plane(request, shared_plane):
    marker = request.node.get_closest_marker("plane")
    return shared_plane(marker.kwargs if marker else {})


@pytest.fixture
def run_rescheduler(plane):
    """Starts `rescheduler run` with the given flags, and waits until it leads. A failed test shows its output."""
    started = []

    def start(*flags, **options):
        started.append(Rescheduler(plane, *flags, **options))
        return started[-1]

    yield start
    for rescheduler in started:
        rescheduler.kill()
        print(rescheduler.output())


@pytest.fixture
def browser():
    """Headless Chromium that can resolve no name, so it reaches files and 127.0.0.1 alone.

    One per test, because Playwright keeps an event loop running that asynchronous tests would trip over.
    """
    from playwright.sync_api import sync_playwright

    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"]
    executable = program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=flags) as chromium,
    ):
        yield chromium
