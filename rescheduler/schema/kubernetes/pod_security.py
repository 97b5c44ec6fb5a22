"""Finds the ways in which a spec falls short of the Pod Security Standards, for each version of them.

Two checks are left out: AppArmor's and seccomp's old annotations, and the host of a probe or a hook.
"""

import math
from collections.abc import Iterator, Sequence

from typing_extensions import TypedDict

from rescheduler.core.admission.pod_security import BASELINE, RESTRICTED
from rescheduler.core.model.frozen import shared
from rescheduler.core.model.pods import Violation
from rescheduler.schema.kubernetes.containers import Containers, all_containers
from rescheduler.schema.kubernetes.fields import NOTHING
from rescheduler.schema.kubernetes.pod_volumes import FORBIDDEN_SOURCES, PodVolume
from rescheduler.schema.kubernetes.security_contexts import ContainerSecurity, PodSecurity, Profile, Security

SAFE_PROFILES = ("RuntimeDefault", "Localhost")
BASELINE_CAPABILITIES = frozenset({
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
})  # fmt: skip
# These two give the minor version from which each value is allowed.
SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
SAFE_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": since
    for since, names in {
        0: "ip_local_port_range tcp_syncookies ping_group_range ip_unprivileged_port_start",
        27: "ip_local_reserved_ports",
        29: "tcp_keepalive_time tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes",
        32: "tcp_rmem tcp_wmem",
        37: "tcp_slow_start_after_idle tcp_notsent_lowat",
    }.items()
    for name in names.split()
}
_WINDOWS_EXEMPT_SINCE, _USER_NAMESPACES_EXEMPT_SINCE = 25, 35


class OsJson(TypedDict):
    name: str


class SecuredSpec(Containers, TypedDict, total=False):
    """The fields of a pod's spec that Pod Security looks at."""

    securityContext: PodSecurity
    hostPID: bool
    hostIPC: bool
    os: OsJson
    volumes: list[PodVolume]


def violations_of(spec: SecuredSpec) -> frozenset[Violation]:
    pod: PodSecurity = spec.get("securityContext", NOTHING)
    containers: list[ContainerSecurity] = [each.get("securityContext", NOTHING) for each in all_containers(spec)]
    return shared(frozenset((*_of_baseline(spec, pod, containers), *_of_restricted(spec, pod, containers))))


def _of_baseline(spec: SecuredSpec, pod: PodSecurity, containers: Sequence[ContainerSecurity]) -> Iterator[Violation]:
    contexts: tuple[Security, ...] = (pod, *containers)
    ports = (port for each in all_containers(spec) for port in each.get("ports", ()))
    se_linux = [each.get("seLinuxOptions", NOTHING) for each in contexts]
    found = {
        "the host's namespaces": spec.get("hostNetwork") or spec.get("hostPID") or spec.get("hostIPC"),
        "a hostPath volume": any("hostPath" in each for each in spec.get("volumes", ())),
        "a hostPort": any(port.get("hostPort") or spec.get("hostNetwork") for port in ports),
        "a privileged container": any(each.get("privileged") for each in containers),
        "a host process": any(each.get("windowsOptions", NOTHING).get("hostProcess") for each in contexts),
        "capabilities beyond the default ones": not _added(containers) <= BASELINE_CAPABILITIES,
        "an SELinux user or role": any(each.get("user") or each.get("role") for each in se_linux),
        "an unconfined AppArmor profile": any(_is_unconfined(each.get("appArmorProfile")) for each in contexts),
    }
    yield from (Violation(BASELINE, what) for what, is_found in found.items() if is_found)
    if any(_is_unconfined(each.get("seccompProfile")) for each in contexts):
        yield Violation(BASELINE, "an unconfined seccomp profile", since=19)
    if until := max((SELINUX_TYPES.get(each.get("type", ""), math.inf) for each in se_linux), default=0):
        yield Violation(BASELINE, "its SELinux type", until=until)
    if until := max((SAFE_SYSCTLS.get(each["name"], math.inf) for each in pod.get("sysctls", ())), default=0):
        yield Violation(BASELINE, "one of its sysctls", until=until)
    if any(each.get("procMount", "Default") != "Default" for each in containers):
        yield Violation(BASELINE, "an unmasked /proc", until=_for_user_namespaces(spec))
        yield Violation(RESTRICTED, "an unmasked /proc")


def _of_restricted(spec: SecuredSpec, pod: PodSecurity, containers: Sequence[ContainerSecurity]) -> Iterator[Violation]:
    for_linux = _WINDOWS_EXEMPT_SINCE if spec.get("os", NOTHING).get("name") == "windows" else math.inf
    contexts: tuple[Security, ...] = (pod, *containers)
    if any(not FORBIDDEN_SOURCES.isdisjoint(each) for each in spec.get("volumes", ())):
        yield Violation(RESTRICTED, "the type of one of its volumes")
    if any(each.get("runAsUser") == 0 for each in contexts):
        yield Violation(RESTRICTED, "runAsUser: 0", since=23, until=_for_user_namespaces(spec))
    if _added(containers) - {"NET_BIND_SERVICE"}:
        yield Violation(RESTRICTED, "added capabilities", since=22, until=for_linux)
    non_root = pod.get("runAsNonRoot")
    if non_root is False or not all(each.get("runAsNonRoot", non_root) for each in containers):
        yield _without("runAsNonRoot: true", 0, _for_user_namespaces(spec))
    if any(each.get("allowPrivilegeEscalation", True) for each in containers):
        yield _without("allowPrivilegeEscalation: false", 8, for_linux)
    if any("ALL" not in each.get("capabilities", NOTHING).get("drop", ()) for each in containers):
        yield _without("capabilities.drop: [ALL]", 22, for_linux)
    if "seccompProfile" not in pod and any("seccompProfile" not in each for each in containers):
        yield _without("a seccompProfile", 19, for_linux)


def _is_unconfined(profile: Profile | None) -> bool:
    return profile is not None and profile.get("type") not in SAFE_PROFILES


def _without(field: str, since: int, until: float) -> Violation:
    return Violation(RESTRICTED, f"a container without {field}", is_omission=True, since=since, until=until)


def _added(containers: Sequence[ContainerSecurity]) -> set[str]:
    return {name for each in containers for name in each.get("capabilities", NOTHING).get("add", ())}


def _for_user_namespaces(spec: SecuredSpec) -> float:
    """Return the version from which a check no longer applies to this pod."""
    return _USER_NAMESPACES_EXEMPT_SINCE if spec.get("hostUsers") is False else math.inf
