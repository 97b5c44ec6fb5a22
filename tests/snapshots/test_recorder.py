import io
import json
from pathlib import Path

from rescheduler.analysis.controller import Presence
from rescheduler.analysis.simulate import simulate
from rescheduler.cli.installed import in_force
from rescheduler.core.model.policy import Policy
from rescheduler.schema.kubernetes.kinds import source_of
from rescheduler.schema.settings.common import PolicySettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.stored.snapshot_header import Recording
from rescheduler.snapshots.reader import read_snapshot
from rescheduler.snapshots.recorder import write_snapshot
from tests.cli.asking import ask

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "snapshot-v1.json"


def test_format_1_is_still_read():
    snapshot = read_snapshot([str(FORMAT_1)])
    (step,) = simulate(snapshot.cluster, Policy(), snapshot.now).steps
    assert (snapshot.cluster.minor_version, snapshot.warnings) == (34, ())
    assert (step.plan.node, [victim.lands_on for victim in step.plan.moves]) == ("rack-a", ["rack-c"] * 2)


def test_settings_that_were_recorded_from_a_pods_arguments_still_count(capsys):
    policy, controller = in_force(
        read_snapshot([str(FORMAT_1.with_name("dry-run-snapshot-v1.json"))]), ControllerSettings()
    )
    assert policy == PolicySettings(critical_namespaces=["ingress"], max_victims=3, grace_period="45s").policy()
    assert (controller.presence, controller.pods) == (Presence.DRY_RUN, 1)
    assert "the controller's, from the Pod kube-system/rescheduler-" in capsys.readouterr().err


def test_what_format_1_recorded_of_admission_and_operators_is_still_read():
    answer = ask("drain", "a", "-o", "json", "-f", FORMAT_1.with_name("admission-snapshot-v1.json"))
    (node,) = answer.json()["nodes"]
    causes = {"agent-0": "Pod Security", "big-0": "LimitRange", "checker-0": "webhook", "web-0": "pod after pod"}
    reasons = {each["pod"].removeprefix("default/"): each["reason"] for each in node["blockers"]}
    assert reasons.keys() == causes.keys()
    assert all(causes[pod] in reason for pod, reason in reasons.items())


def test_format_1_is_still_written():
    stored, written = json.loads(FORMAT_1.read_text()), io.BytesIO()
    slim = [item | source_of(item["apiVersion"], item["kind"]).slim(item) for item in stored["items"]]
    write_snapshot(written, Recording.model_validate(stored["rescheduler"]), slim)
    assert written.getvalue() == FORMAT_1.read_bytes()
