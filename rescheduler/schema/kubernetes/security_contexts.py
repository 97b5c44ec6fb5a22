"""The fields of a security context that Pod Security looks at."""

from typing_extensions import TypedDict


class Profile(TypedDict, total=False):
    type: str


class SeLinux(TypedDict, total=False):
    type: str
    user: str
    role: str


class Windows(TypedDict, total=False):
    hostProcess: bool


class Security(TypedDict, total=False):
    """What both a pod and a container can set."""

    runAsNonRoot: bool
    runAsUser: int
    seccompProfile: Profile
    appArmorProfile: Profile
    seLinuxOptions: SeLinux
    windowsOptions: Windows


class Capabilities(TypedDict, total=False):
    add: list[str]
    drop: list[str]


class ContainerSecurity(Security, total=False):
    privileged: bool
    allowPrivilegeEscalation: bool
    capabilities: Capabilities
    procMount: str


class Sysctl(TypedDict):
    name: str


class PodSecurity(Security, total=False):
    sysctls: list[Sysctl]
