"""`rescheduler drain` against a real scheduler and real controllers."""

import re
import signal
import subprocess
import sys
import time

import pytest
import structlog

from rescheduler.core.model.nodes import DRAIN_ANNOTATION
from rescheduler.kube.permissions import Permission
from simulations import objects as o
from simulations.control_plane import starts
from simulations.proxy import matching
from simulations.readiness import Readiness
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.e2e.drain_scene import Drain, assert_clean, claimed, cordoned, fewest_ready, nodes_of
from tests.e2e.rescue_scene import LINGERS, fill, is_eviction, let_go, wait_evicted
from tests.e2e.surge_scene import (
    PLANE,
    SURGE,
    UNREADY,
    History,
    autoscaler,
    floor,
    grant,
    make_ready,
    opted_in,
    size,
    undos,
    wait_spare,
    web_on_a,
)

pytestmark = PLANE


def test_pods_move_as_their_budget_allows_and_each_only_once(plane):
    web, agent = o.deployment("web", "500m", replicas=4), o.daemon_set("agent")
    plane.create(o.budget("web", maxUnavailable=1), *(o.node(name, "4", labels={"old": "yes"}) for name in "ab"))
    plane.arrange({"a": [web, agent, o.stateful_set("db", replicas=2)], "b": [web, agent]})
    plane.create(o.node("c", "4"))
    plane.wait_running("agent", 3)

    drain = Drain(plane, "-l", "old=yes", "--ignore-daemonsets")

    assert drain.wait() == 0
    assert all(o.has_condition(pod, "Ready") for app in ("web", "db") for pod in plane.pods(app))
    assert (nodes_of(plane, "web"), nodes_of(plane, "db"), cordoned(plane)) == (["c"] * 4, ["c"] * 2, ["a", "b"])
    assert plane.removed_apps() == ["db"] * 2 + ["web"] * 4
    assert_clean(plane)
    [totals] = ask("audit", drain.audit_log, "--summary", "-o", "json").json()["summary"]["namespaces"]
    assert totals["evicted"] == 6
    assert "drain" in ask("audit", drain.audit_log, "--workload", "sts/db").out.lower()


def test_a_blocked_node_keeps_every_node_untouched_unless_it_is_skipped(plane, proxy):
    plane.create(o.budget("db", minAvailable=1))
    fill(plane, {"a": [o.deployment("web")], "b": [o.deployment("db")], "c": []})

    assert Drain(plane, "a", "b", kubeconfig=proxy.kubeconfig).wait() == 1
    assert [each for each in proxy.requests if each.is_write and "dryRun" not in each.query] == []

    assert Drain(plane, "a", "b", "--skip-blocked").wait() == 1
    assert (cordoned(plane), plane.removed_apps()) == (["a"], ["web"])


def test_tight_room_is_filled_in_an_order_that_works(plane):
    """Sent together, the small pod could take the only node on which the large one fits."""
    plane.create(o.node("a", "4"), o.node("b", "2"), o.node("c", "1"))
    plane.arrange({"a": [o.deployment("small", "1"), o.deployment("large", "2")]})

    assert Drain(plane, "a").wait() == 0
    assert (nodes_of(plane, "large"), nodes_of(plane, "small")) == (["b"], ["c"])


def test_kubectls_flags(plane):
    scratch = o.deployment("scratch", volumes=[{"name": "tmp", "emptyDir": {}}], labels={"go": "yes"})
    fill(plane, {"a": [scratch, o.pod("bare", labels={"go": "yes"}), o.deployment("stays")], "b": []})
    words = "a", "--pod-selector=go=yes", "--grace-period=7"

    assert [Drain(plane, *words, flag).wait() for flag in ("--force", "--delete-emptydir-data")] == [1, 1]
    assert Drain(plane, *words, "--force", "--delete-emptydir-data").wait() == 0
    assert plane.removed_apps() == ["bare", "scratch"]
    assert {pod["metadata"]["deletionGracePeriodSeconds"] for pod in plane.removed} == {7}


def test_a_server_dry_run_shows_what_admission_refuses(plane, proxy):
    fill(plane, {"a": [o.deployment("web")], "b": []})
    assert Drain(plane, "a", "--dry-run=server").wait() == 0

    proxy.answer(matching("POST", "/eviction"), 403, message='admission webhook "guard" denied the request: no')
    drain = Drain(plane, "a", "--dry-run=server", kubeconfig=proxy.kubeconfig)
    assert (drain.wait(), "guard" in drain.output) == (1, True)
    assert (cordoned(plane), plane.removed) == ([], [])


def test_a_missing_permission_gets_one_line_before_anything_changes(plane):
    fill(plane, {"a": [o.deployment("web")], "b": []})
    plane.create(o.manifest("v1", "ServiceAccount", "rescheduler", "kube-system"))
    grant(
        plane,
        "reader",
        [*(Permission(verb, "*", "*") for verb in ("get", "list", "watch")), Permission("patch", "nodes")],
    )
    kubeconfig = plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler"))

    answer = ask("drain", "a", "--kubeconfig", kubeconfig, "-o", "json")

    [error] = [line for line in answer.err.splitlines() if not line.startswith(("settings:", "warning:"))]
    assert (answer.code != 0, "pods/eviction" in error) == (True, True)
    assert (cordoned(plane), claimed(plane), plane.removed) == ([], [], [])


def test_a_spare_comes_first_and_the_autoscaler_is_put_back(plane):
    web_on_a(plane)
    plane.create(autoscaler())
    history = History(plane)

    assert Drain(plane, "a").wait() == 1
    assert Drain(plane, "a", "--surge").wait() == 0

    assert (history.replay()[0], nodes_of(plane, "web"), size(plane), floor(plane)) == (1, ["b"], 1, 1)
    assert_clean(plane)


@pytest.mark.parametrize(
    ("how", "code"),
    [(signal.SIGTERM, 130), (signal.SIGHUP, 130), ("timeout", 1), ("uncordon", 1)],
)
def test_however_it_stops_the_surge_is_scaled_back(plane, how, code):
    web_on_a(plane, annotations=UNREADY)
    [old], drain = plane.pods("web"), Drain(plane, "a", "--surge", *["--timeout=5s"] * (how == "timeout"))
    wait_spare(plane)
    if how == "uncordon":
        plane.kubectl("uncordon", "a")
    elif how != "timeout":
        drain.process.send_signal(how)

    assert drain.wait() == code
    assert f"Left default/{old['metadata']['name']}" in drain.output
    wait_for(lambda: nodes_of(plane, "web") == ["a"], "the spare to go")
    assert size(plane) == 1
    assert_clean(plane)


def test_a_spare_that_does_not_start_is_given_up_with_its_cause(plane):
    web_on_a(plane)
    plane.start_pods(starts.NO_IMAGE)

    drain = Drain(plane, "a", "--surge", "--surge-timeout=8s")

    assert (drain.wait(), size(plane), plane.get("Deployment", "web")["status"]["readyReplicas"]) == (1, 1, 1)
    assert re.search(r"no spare was Available within 8s \((ErrImagePull|ImagePullBackOff)\)", drain.output)


def test_a_surge_that_someone_undoes_is_tried_again(plane):
    web_on_a(plane, annotations=UNREADY)
    history, drain = History(plane), Drain(plane, "a", "--surge")
    first = wait_spare(plane)["metadata"]["name"]
    plane.kubectl("scale", "deployment/web", "--replicas=1")
    wait_for(lambda: first not in (each["metadata"]["name"] for each in plane.pods("web")), "the first spare to go")

    make_ready(plane, wait_spare(plane))

    assert (drain.wait(), history.replay()[0], nodes_of(plane, "web"), size(plane)) == (0, 1, ["b"], 1)
    assert_clean(plane)


WITH_A_BUG = """
import runpy
from rescheduler.core.execution.executor import Executor
Executor._may_evict_now = None
runpy.run_module("rescheduler", run_name="__main__")
"""


def test_a_bug_of_ours_leaves_no_workload_scaled_up(plane):
    web_on_a(plane)

    drain = Drain(plane, "a", "--surge", python=("-c", WITH_A_BUG))

    assert (drain.process.wait(timeout=120) != 0, "TypeError" in drain.output, size(plane)) == (True, True, 1)
    assert_clean(plane)


def test_it_is_done_only_when_the_replacement_is_ready(plane):
    fill(plane, {"a": [o.deployment("web", annotations=UNREADY)], "b": []})
    make_ready(plane, plane.pods("web")[0])
    drain = Drain(plane, "a", "--timeout=5s")
    assert (drain.wait(), "Not Ready the replacements of default/web" in drain.output) == (1, True)

    assert Drain(plane, "a", "--timeout=2s").wait() == 1  # the node is empty, but the next run remembers
    make_ready(plane, plane.pods("web")[0])
    assert Drain(plane, "a").wait() == 0
    assert_clean(plane)


def test_a_second_run_does_not_evict_the_last_pod_while_the_first_ones_replacement_fails(plane):
    fill(plane, {"a": [o.deployment("web", replicas=2, annotations=UNREADY)], "b": []})
    for pod in plane.pods("web"):
        make_ready(plane, pod)
    assert Drain(plane, "a", "--timeout=4s").wait() == 1
    [new] = [pod for pod in plane.pods("web") if pod["spec"]["nodeName"] == "b"]
    failing = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    plane.patch("Pod", new["metadata"]["name"], {"status": {"containerStatuses": [failing]}}, subresource="status")

    again = Drain(plane, "a")

    assert (again.wait(), "does not start (ImagePullBackOff)" in again.output) == (1, True)
    assert nodes_of(plane, "web") == ["a", "b"]


def test_replacements_that_a_kubelet_keeps_refusing_stop_the_drain(plane):
    fill(plane, {"a": [o.replica_set("web")], "b": []})
    refused = {"metadata": {"annotations": {o.REFUSED_FOR: "OutOfcpu"}}}
    plane.patch("ReplicaSet", "web", {"spec": {"template": refused}})

    drain = Drain(plane, "a")

    assert (drain.wait(), "keep being refused" in drain.output) == (1, True)


def test_a_record_that_cannot_be_read_stops_it_before_any_cordon(plane):
    fill(plane, {"a": [o.deployment("web")], "b": [], "c": []})
    plane.kubectl("annotate", "node", "b", f"{DRAIN_ANNOTATION}=garbled")

    drain = Drain(plane, "a", "b")

    assert (drain.wait(), "cannot be read" in drain.output, cordoned(plane)) == (2, True, [])


def test_a_replacement_that_loses_its_room_stops_the_drain(plane, proxy):
    plane.create(o.budget("web", maxUnavailable=1))
    fill(plane, {"a": [o.deployment("web", "1", replicas=2)], "b": []})
    proxy.before(is_eviction, lambda _: plane.create(o.pod("intruder", "2", nodeName="b")))

    drain = Drain(plane, "a", kubeconfig=proxy.kubeconfig)

    assert (drain.wait(), "finds no node" in drain.output) == (1, True)
    assert plane.removed_apps() == ["web"]


def test_no_pair_goes_down_while_evictions_and_starts_are_slow(plane, proxy):
    apps = [f"web{index}" for index in range(6)]
    fill(plane, {"a": [o.deployment(app, "100m", replicas=2) for app in apps], "b": []})
    plane.start_pods(starts.slow(1))
    proxy.before(is_eviction, lambda _: time.sleep(0.2), times=None)

    with Readiness(plane) as readiness:
        assert Drain(plane, "a", kubeconfig=proxy.kubeconfig).wait() == 0
        records = readiness.records().values()

    assert [(fewest_ready(each), len(each.at_last)) for each in records] == [(1, 2)] * 6


def test_a_watch_that_stalls_does_not_cost_the_last_ready_pod(plane, proxy):
    web = o.deployment("web", replicas=2)
    fill(plane, {"a": [web], "b": [web]})
    pods = {each["spec"]["nodeName"]: each for each in plane.wait_running("web", 2)}
    busy = proxy.answer(is_eviction, 429, times=None)
    drain = Drain(plane, "a", kubeconfig=proxy.kubeconfig)
    wait_for(lambda: busy.hits, "the first try")
    proxy.silence_watches("/pods")
    make_ready(plane, pods["b"], "False")

    def wait_for_two_more_tries():
        seen = len(proxy.requests)
        wait_for(
            lambda: sum("metadata.name=web" in str(each.query) for each in proxy.requests[seen:]) >= 2, "two reads"
        )

    wait_for_two_more_tries()
    busy.remove()
    wait_for_two_more_tries()
    drain.process.send_signal(signal.SIGINT)

    assert (drain.wait(), "is Ready, by a fresh read" in drain.output, plane.removed_apps()) == (130, True, [])


def test_an_eviction_whose_reply_is_lost_is_settled_by_reading(plane, proxy):
    """The watch shows nothing either, so only a read can tell."""
    fill(plane, {"a": [o.deployment("web")], "b": []})
    plane.start_pods(starts.NEVER_READY)
    proxy.before(is_eviction, lambda _: proxy.silence_watches("/pods"))
    proxy.hang(is_eviction, forward=True)
    drain = Drain(plane, "a", "--request-timeout=3s", "-o", "json", kubeconfig=proxy.kubeconfig)

    wait_for(lambda: drain.audit_log.exists() and len(drain.records("eviction")) == 2, "the read")
    drain.process.send_signal(signal.SIGINT)

    assert (drain.wait(), [each["outcome"] for each in drain.records("eviction")]) == (130, ["unknown", "evicted"])
    assert ('"evicted": 1' in drain.output, '"inDoubt": []' in drain.output, claimed(plane)) == (True, True, ["a"])


def test_it_gets_past_evictions_that_fail_and_a_scale_down(plane, proxy):
    web = o.deployment("web", replicas=2)
    fill(plane, {"a": [web], "b": [web]})
    plane.start_pods(starts.NEVER_READY)
    proxy.answer(is_eviction, 500, times=3)
    drain = Drain(plane, "a", kubeconfig=proxy.kubeconfig)
    wait_for(lambda: nodes_of(plane, "web") == ["b", "b"], "the replacement")

    plane.kubectl("scale", "deployment/web", "--replicas=1")

    assert (drain.wait(), plane.removed_apps()) == (0, ["web", "web"])
    assert_clean(plane)


def test_a_node_that_is_deleted_with_its_pods_is_not_drained(plane):
    fill(plane, {"a": [o.deployment("web", replicas=2)], "b": []})
    plane.start_pods(starts.NEVER_READY)
    drain = Drain(plane, "a")
    wait_evicted(plane, "web")

    plane.kubectl("delete", "node", "a")

    assert (drain.wait(), "was deleted with 1 pod still on it" in drain.output) == (1, True)


def test_a_pod_that_comes_back_leaves_its_node_not_drained(plane):
    pinned = o.deployment("web", tolerations=[{"operator": "Exists"}], nodeSelector={"kubernetes.io/hostname": "a"})
    fill(plane, {"a": [pinned], "b": []})

    drain = Drain(plane, "a", "--override=comes_back")

    assert (drain.wait(), "has come back to a" in drain.output, plane.removed_apps()) == (1, True, ["web"])


def test_a_surge_is_scaled_back_although_nobody_reads_the_output_any_more(plane):
    """As when Ctrl-C also ends the `tee` that the log goes to."""
    web_on_a(plane, annotations=UNREADY)
    words = sys.executable, "-m", "rescheduler", "drain", "a", "--surge", f"--kubeconfig={plane.kubeconfig}"
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as drain:
        try:
            wait_spare(plane)
            drain.stdout.close()
        finally:
            drain.send_signal(signal.SIGINT)

    assert (drain.returncode, size(plane), claimed(plane)) == (130, 1, [])


def test_an_eviction_that_cannot_be_logged_is_not_sent(plane, capsys):
    web_on_a(plane)

    answer = ask("drain", "a", "--surge", "--kubeconfig", plane.kubeconfig, "--audit-log=/dev/full")

    assert (answer.code, "No space left on device" in " ".join(answer.out.split()), size(plane)) == (1, True, 1)
    assert not any(o.has_condition(pod, "DisruptionTarget") for pod in plane.removed)
    structlog.get_logger().info("once the file is closed")
    assert "once the file is closed" in capsys.readouterr().err


def test_the_timeout_also_ends_the_wait_for_its_watches(plane, proxy):
    fill(plane, {"a": [o.deployment("web")], "b": []})

    def asks_to_evict(request):
        return request.path.endswith("accessreviews") and "eviction" in str(request.body)

    proxy.before(asks_to_evict, lambda _: proxy.answer(matching("GET", "/poddisruptionbudgets"), 503, times=None))

    drain = Drain(plane, "a", "--timeout=1s", "--request-timeout=5s", kubeconfig=proxy.kubeconfig)

    assert (drain.wait(), "could not list" in drain.output, cordoned(plane), plane.removed) == (2, True, [], [])


def test_undo_lifts_only_its_own_cordons(plane):
    fill(plane, {"a": [o.deployment("web")], "b": [], "c": []})
    plane.kubectl("cordon", "b")
    assert Drain(plane, "a", "b").wait() == 0
    assert Drain(plane, "a", "b", "--undo").wait() == 0
    assert (cordoned(plane), claimed(plane)) == (["b"], [])


def test_a_second_drain_of_a_node_is_refused(plane):
    fill(plane, {"a": [o.deployment("web", annotations=LINGERS)], "b": []})
    first = Drain(plane, "a")
    wait_evicted(plane, "web")

    second = Drain(plane, "a")
    assert (second.wait() != 0, "another drain is running on a" in second.output) == (True, True)

    let_go(plane)
    assert first.wait() == 0


@pytest.mark.parametrize("limits", [[], [o.budget("web", minAvailable=2)]], ids=["no budget", "pinned"])
def test_two_drains_share_a_workload(plane, limits):
    web = opted_in(o.deployment("web", replicas=2, annotations={o.READY_SECONDS: "1"}))
    plane.create(*limits)
    fill(plane, {"a": [web], "b": [web], "c": []})
    plane.wait_running("web", 2)
    plane.wait_budgets()
    plane.kubectl("cordon", "a", "b")
    history, drains = History(plane), [Drain(plane, name, "--surge") for name in "ab"]

    assert [each.wait() for each in drains] == [0, 0]
    assert (nodes_of(plane, "web"), size(plane)) == (["c", "c"], 2)
    assert history.replay()[0] >= 1 + len(limits)
    assert_clean(plane)


def test_a_drain_reckons_with_an_eviction_that_another_has_just_sent(plane, proxy):
    """The first drain decides before the second exists, and its request is slow."""
    web = o.deployment("web", replicas=2, annotations={o.READY_SECONDS: "1"})
    fill(plane, {"a": [web], "b": [web, o.deployment("other", "100m")], "c": []})
    plane.kubectl("rollout", "status", "deployment/web")
    plane.kubectl("cordon", "a", "b")
    history, later = History(plane), []

    def start_another(_):
        later.append(Drain(plane, "b"))
        wait_for(lambda: nodes_of(plane, "other") == ["c"], "the second drain to move what it may")

    proxy.before(is_eviction, start_another)

    assert (Drain(plane, "a", kubeconfig=proxy.kubeconfig).wait(), later[0].wait()) == (0, 0)
    assert (history.replay()[0], nodes_of(plane, "web")) == (1, ["c", "c"])


class TestARolloutInTheWay:
    """Until its controllers have caught up, a Deployment that another drain has scaled seems to be rolling out."""

    @pytest.fixture(autouse=True)
    def web_on_a_and_b(self, plane):
        web = opted_in(o.deployment("web", replicas=2))
        plane.create(o.budget("web", minAvailable=2))
        fill(plane, {"a": [web], "b": [web], "c": []})
        plane.kubectl("rollout", "status", "deployment/web")
        plane.kubectl("cordon", "a", "b")

    @staticmethod
    def scaling_up(plane):
        drain = Drain(plane, "a", "--surge")
        wait_for(lambda: size(plane) == 3, "the scale-up")
        return drain

    def test_another_drains_spare_is_waited_for(self, plane):
        history = History(plane)
        with plane.controllers_stopped():
            first, second = self.scaling_up(plane), Drain(plane, "b", "--surge")
            wait_for(lambda: "waiting:" in second.output, "the second drain to wait")

        assert (first.wait(), second.wait(), nodes_of(plane, "web"), size(plane)) == (0, 0, ["c", "c"], 2)
        assert history.replay()[0] == 2
        assert_clean(plane)

    def test_the_wait_ends_at_a_timeout_or_a_signal(self, plane):
        with plane.controllers_stopped():
            first = self.scaling_up(plane)
            late, interrupted = Drain(plane, "b", "--surge", "--timeout=1s"), Drain(plane, "b", "--surge")
            assert (late.wait(), "a rollout is under way" in late.output) == (1, True)

            wait_for(lambda: "waiting:" in interrupted.output, "the drain to wait")
            interrupted.process.send_signal(signal.SIGINT)
            assert (interrupted.wait(), claimed(plane), plane.removed) == (130, ["a"], [])
        assert first.wait() == 0

    def test_a_rollout_that_is_stuck_blocks(self, plane):
        plane.patch("Deployment", "web", {"spec": {"template": {"spec": {"nodeSelector": {"no": "such"}}}}})
        wait_for(lambda: len(plane.pods("web")) == 3, "the new pod")

        drain = Drain(plane, "b", "--surge")

        assert (drain.wait(), "a rollout is under way" in drain.output, plane.removed) == (1, True, [])


def test_a_controller_leaves_the_spares_of_a_running_drain_to_it(plane, run_rescheduler):
    web_on_a(plane, annotations=UNREADY)
    rescheduler, drain = run_rescheduler(*SURGE, "--surge-on-cordon"), Drain(plane, "a", "--surge")
    make_ready(plane, wait_spare(plane))

    assert drain.wait() == 0
    assert (nodes_of(plane, "web"), size(plane), rescheduler.logs("cordon_surge_started")) == (["b"], 1, [])


class TestSurgeOnCordon:
    def test_kubectl_drain_finishes(self, plane, run_rescheduler):
        web_on_a(plane)
        history, rescheduler = History(plane), run_rescheduler(*SURGE, "--surge-on-cordon")

        plane.kubectl("drain", "a", "--timeout=60s")

        wait_for(lambda: not undos(plane) and nodes_of(plane, "web") == ["b"], "the scale-back")
        assert (history.replay()[0], size(plane), rescheduler.logs("audit")) == (1, 1, [])

    @pytest.mark.parametrize("ending", ["uncordon", "timeout"])
    def test_the_spare_goes_again_and_nobody_is_evicted(self, plane, run_rescheduler, ending):
        web_on_a(plane)
        rescheduler = run_rescheduler(*SURGE, "--surge-on-cordon", *["--surge-timeout=3s"] * (ending == "timeout"))
        plane.kubectl("cordon", "a")
        wait_spare(plane)
        if ending == "uncordon":
            plane.kubectl("uncordon", "a")

        rescheduler.wait_log("cordon_surge_ended")
        wait_for(lambda: size(plane) == 1 and len(plane.pods("web")) == 1, "the scale-back")
        assert not any(o.has_condition(pod, "DisruptionTarget") for pod in plane.removed)

    def test_our_own_drain_does_not_wait_the_spare_out(self, plane, run_rescheduler):
        web_on_a(plane)
        history = History(plane)
        run_rescheduler(*SURGE, "--surge-on-cordon")
        plane.kubectl("cordon", "a")
        plane.wait_running("web", 2)

        assert Drain(plane, "a", "--surge").wait() == 0
        assert (history.replay()[0], nodes_of(plane, "web"), size(plane)) == (1, ["b"], 1)
