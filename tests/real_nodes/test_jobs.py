"""What an eviction does to a Job, by the code with which its process exits, and which Jobs a rescue leaves alone."""

from simulations import objects as o
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import node_of
from tests.real_nodes.pod_history import exit_code, wait_ended

CODES = (0, 1, 143, 137)
DISRUPTED = [{"type": "DisruptionTarget"}]
FAILS_ON_1 = {"podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}]}}
IGNORES_DISRUPTION = {"podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": DISRUPTED}]}}
WAITS = {"podReplacementPolicy": "Failed"}
NO_RETRY = {"backoffLimit": 0}


def job(name, code, spec, cpu="10m", seconds="5", annotations=None):
    """A Job whose process exits with this code some seconds after SIGTERM. For 137 it has to be killed."""
    ending = {o.SHUTDOWN_SECONDS: o.NEVER} if code == 137 else {o.SHUTDOWN_SECONDS: seconds, o.EXIT_CODE: str(code)}
    grace = 3 if code == 137 else 30
    return o.job(name, cpu, spec=spec, annotations=ending | (annotations or {}), terminationGracePeriodSeconds=grace)


def evict(plane, pod):
    name = pod["metadata"]["name"]
    plane.request("POST", plane.path("Pod", "default", name, "eviction"), o.manifest("policy/v1", "Eviction", name))


def fate(plane, first):
    """Wait until the Job of this pod has failed, is complete, or has made another pod."""
    name = first["metadata"]["labels"]["app"]

    def known():
        owner = plane.get("Job", name)
        ended = [kind for kind in ("Failed", "Complete") if o.has_condition(owner, kind)]
        others = [pod for pod in plane.pods(name) if pod["metadata"]["uid"] != first["metadata"]["uid"]]
        return ended[0] if ended else others and "again"

    return wait_for(known, f"the fate of the Job {name}")


def test_what_kubernetes_makes_of_each_exit_code(plane):
    kinds = {"plain": {}, "fails-on-1": FAILS_ON_1, "ignores": IGNORES_DISRUPTION, "waits": WAITS, "no-retry": NO_RETRY}
    jobs = {f"{kind}-{code}": job(f"{kind}-{code}", code, spec) for kind, spec in kinds.items() for code in CODES}
    plane.create(*jobs.values())
    pods = {name: plane.wait_running(name)[0] for name in jobs}

    for pod in pods.values():
        evict(plane, pod)

    for kind in kinds:
        assert tuple(exit_code(wait_ended(plane, f"{kind}-{code}")) for code in CODES) == CODES
    assert {kind: [fate(plane, pods[f"{kind}-{code}"]) for code in CODES] for kind in kinds} == {
        "plain": ["again", "again", "again", "again"],
        "fails-on-1": ["Complete", "Failed", "again", "again"],
        "ignores": ["Complete", "again", "again", "again"],
        "waits": ["Complete", "again", "again", "again"],
        "no-retry": ["Failed", "Failed", "Failed", "Failed"],
    }


def test_a_plain_job_is_complete_if_its_pod_exits_0_before_the_job_controller_looks(plane):
    """The controller looks a second after the eviction, so a prompt exit wins while it runs too, but not always."""
    plane.create(job("prompt", 0, {}, seconds="0"))
    [pod] = plane.wait_running("prompt")

    with plane.controllers_stopped():
        evict(plane, pod)
        wait_ended(plane, "prompt")

    assert fate(plane, pod) == "Complete"


def test_a_rescue_evicts_a_job_that_expects_it_and_one_that_opts_in_but_no_other(plane, run_rescheduler):
    guarded = {"plain": {}, "fails-on-1": FAILS_ON_1, "waits": WAITS, "no-retry": NO_RETRY}
    willing = job("willing", 1, FAILS_ON_1, "400m", seconds="0", annotations={"rescheduler.io/evict": "true"})
    plane.create(o.gentle_class())
    plane.arrange(
        {
            "a": [job(name, 0, spec, "250m") for name, spec in guarded.items()],
            "b": [job("ignores", 143, IGNORES_DISRUPTION, "400m", seconds="0"), willing],
        }
    )
    pods = {name: plane.pods(name)[0] for name in ("ignores", "willing")}
    rescheduler = run_rescheduler()

    plane.create(o.critical_deployment("kept-out", "200m", nodeSelector={o.HOST: "a"}))
    assert rescheduler.wait_log("audit", owner="Deployment/kept-out")["outcome"] == "protected"
    assert (plane.removed, held(plane)) == ([], [])

    plane.create(o.critical_deployment(cpu="1", nodeSelector={o.HOST: "b"}))
    assert node_of(plane, "critical") == "b"
    victims = rescheduler.wait_log("audit", record="planned")["victims"]
    assert {each["owner"]: each["stranded"] for each in victims} == {"Job/ignores": False, "Job/willing": True}
    assert {name: fate(plane, pod) for name, pod in pods.items()} == {"ignores": "again", "willing": "Failed"}
    assert node_of(plane, "ignores") == "c"
    assert plane.removed_apps() == ["ignores", "willing"]
