"""Finds the cluster that kubectl would talk to. The client library is not used: it merges files by other rules."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from rescheduler.errors import BadInput
from rescheduler.kube.proxies import is_loopback, proxy_for

Entry = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Target:
    """One context, with its cluster and user as a kubeconfig spells them, and every path absolute."""

    context: str
    namespace: str
    cluster: Entry
    user: Entry = field(repr=False)
    in_cluster: bool = False
    kubeconfig: Path | None = None  # the value of --kubeconfig
    user_file: Path | None = None  # the file that defines the user

    @property
    def server(self) -> str:
        return str(self.cluster["server"])

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.server)

    @property
    def proxy(self) -> str | None:
        return proxy_for(self.server, self.cluster.get("proxy-url"))


def resolve(kubeconfig: Path | None, context: str | None) -> Target:
    """Return the cluster and user to connect with. Raises BadInput.

    They come from --kubeconfig, else the KUBECONFIG list, else ~/.kube/config, else the pod's own service account.
    """
    if kubeconfig:
        path = kubeconfig.expanduser()
        return replace(_from_files([path], context), kubeconfig=path)
    listed = [Path(path).expanduser() for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    candidates = listed or [Path("~/.kube/config").expanduser()]
    if present := [path for path in candidates if os.access(path, os.F_OK)]:
        return _from_files(present, context)
    if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
        return _from_pod()
    raise BadInput(f"no kubeconfig at {', '.join(map(str, candidates))}; name one with --kubeconfig or KUBECONFIG")


def _from_pod() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError as error:
        raise BadInput(
            f"this pod has no service account at {SERVICE_ACCOUNT}; "
            "set automountServiceAccountToken: true, or give --kubeconfig"
        ) from error
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    return Target("in-cluster", namespace, cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")}, in_cluster=True)


def _from_files(paths: list[Path], wanted: str | None) -> Target:
    """Merge the kubeconfigs and return the chosen context. The first file to set a value or name an entry wins."""
    entries: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
    user_files: dict[str, Path] = {}
    for path in paths:
        try:
            config = yaml.load(path.read_bytes(), Loader=_TextLoader) or {}
            wanted = wanted or str(config.get("current-context") or "")
            for kind, named in entries.items():
                for entry in config.get(f"{kind}s") or ():
                    named.setdefault(entry["name"], _anchored(entry.get(kind) or {}, path.absolute().parent))
            user_files = dict.fromkeys(entries["user"], path) | user_files
        except OSError as error:
            raise BadInput(f"cannot read the kubeconfig {path}: {error.strerror}; check the path") from error
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError) as error:
            # The parser's own message would quote the file, which holds secrets.
            mark = getattr(error, "problem_mark", None)
            place = f" (line {mark.line + 1})" if mark else ""
            raise BadInput(f"{path} is not a valid kubeconfig{place}; check it with `kubectl config view`") from error

    source = ", ".join(map(str, paths))
    if not wanted or wanted not in entries["context"]:
        problem = f"has no context {wanted!r}" if wanted else "has no current context"
        known = ", ".join(sorted(map(str, entries["context"])))
        advice = f"choose one with --context: {known}" if known else "give another with --kubeconfig"
        raise BadInput(f"the kubeconfig {source} {problem}; {advice}")
    context = entries["context"][wanted]
    cluster = entries["cluster"].get(str(context.get("cluster")), {})
    user = entries["user"].get(str(context["user"])) if context.get("user") else {}
    server = _server_url(cluster)
    if user is None or not server:
        lack = f"no user {context['user']!r}" if user is None else "no valid server address"
        raise BadInput(f"the kubeconfig {source} has {lack} for context {wanted!r}; mend it, or choose another")
    namespace, user_file = context.get("namespace") or "default", user_files.get(str(context.get("user")))
    return Target(wanted, namespace, cluster | {"server": server}, user, user_file=user_file)


def _server_url(cluster: Entry) -> str | None:
    server = str(cluster.get("server") or "").rstrip("/")
    server = server if "://" in server else f"https://{server}"
    try:
        url = urlsplit(server)
        return server if url.scheme in ("http", "https") and url.hostname and url.port != 0 else None
    except ValueError:
        return None


def _anchored(entry: Entry, folder: Path) -> Entry:
    """Return the entry without empty values, and with relative paths resolved against its file's `folder`."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / entry[key]) for key in _PATH_KEYS if key in entry}
    if "exec" in entry and os.sep in entry["exec"]["command"]:
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry


class _TextLoader(yaml.SafeLoader):
    """A YAML loader that keeps numbers and dates as text. A kubeconfig has none, but a context may be named 1.30."""


for _tag in ("int", "float", "timestamp", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _loader, node: str(node.value))
