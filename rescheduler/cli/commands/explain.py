"""`rescheduler explain`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from rescheduler.analysis.explain import Exposure, NoSuchPod, explain
from rescheduler.analysis.explain_workload import explain_workload
from rescheduler.cli.console import working
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.explain_text import print_diagnosis, print_exposure
from rescheduler.cli.render.formats import Output, print_as
from rescheduler.cli.render.json_output import diagnosis_document, exposure_document
from rescheduler.cli.render.status_json import account_document
from rescheduler.cli.render.status_text import print_account
from rescheduler.cli.snapshot_input import Filenames, Files, load_snapshot
from rescheduler.cli.subjects import SUBJECT, SubjectNamespace, no_such_pod, pod_key_in, workload_named
from rescheduler.cli.what_if import Manifests, RemovedNodes, read_what_if
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, PolicySettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.settings.run import CapSettings


def command(
    policy: PolicySettings,
    caps: CapSettings,
    connection: ConnectionSettings,
    installed: ControllerSettings,
    pod: Annotated[str, SUBJECT],
    files: Files = None,
    filenames: Filenames = None,
    namespace: SubjectNamespace = None,
    add: Manifests = None,
    remove_node: RemovedNodes = None,
    output: Output = "table",
) -> int:
    """Say why a pending pod is stuck and what would unblock it, or whether a running pod could be a victim.

    Of a workload, it says why any pod is missing or not running. Reads the files, or else the live cluster, and changes
    nothing. Exits 1 if the pod is blocked or the workload needs a person, 0 if not, and 2 on bad input.

    $ rescheduler explain shop/web-1          # a pod
    $ rescheduler explain deploy/web -n shop  # a workload
    """
    if pod.endswith((".yaml", ".yml", ".json", ".gz")) and Path(pod).is_file():
        raise BadInput(f"{pod} is a file; name the pod first, as in `rescheduler explain NAMESPACE/NAME {pod}`")
    snapshot = load_snapshot(files, filenames, connection, installed)
    rules, controller = in_force(snapshot, installed, policy, caps)
    what_if = read_what_if(snapshot, add, remove_node, namespace or "default")
    if workload := workload_named(pod, namespace, snapshot.cluster, what_if):
        account = explain_workload(workload, snapshot.cluster, rules, snapshot.now, what_if, controller)
        print_as(output, account, partial(print_account, now=snapshot.now), account_document)
        return int(account.needs_a_person)
    key = pod_key_in(pod, namespace, snapshot.cluster, what_if)
    try:
        with working("Looking for remedies"):
            answer = explain(key, snapshot.cluster, rules, snapshot.now, what_if, controller)
    except NoSuchPod as error:
        raise no_such_pod(key, error.known) from None

    if isinstance(answer, Exposure):
        print_as(output, answer, print_exposure, exposure_document)
        return 0
    print_as(output, answer, print_diagnosis, diagnosis_document)
    return int(answer.step.blocked)
