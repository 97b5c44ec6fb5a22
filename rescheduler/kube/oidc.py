"""Supplies the ID token of a kubeconfig's `oidc` auth-provider, and has kubectl refresh one that has expired.

An issuer may accept each refresh token only once, so whoever spends one must save the next. kubectl does both. The
client library would save nothing, and so end the user's login.
"""

import asyncio
import base64
import json
import os
import subprocess
import time

from rescheduler.kube.errors import KubeError
from rescheduler.kube.kubeconfig import Entry, Target, resolve

_EARLY_SECONDS = 10.0  # kubectl takes a token as expired this long before it is
_KUBECTL_SECONDS = 60.0  # not --request-timeout, which may be short: a refresh that is cut off takes the login with it
_IDENTITY = ("idp-issuer-url", "client-id")
_SECRETS = ("refresh-token", "client-secret")


async def id_token(target: Target, patience: float) -> tuple[str, float]:
    """Return an ID token and the seconds until it is due. `patience` is kubectl's time limit on the API server."""
    login = _saved_login(target)
    if _seconds_left(login) <= 0:
        _check_savable(target)
        # A thread cannot be cancelled, and the process waits for it: Ctrl-C cannot come between spending and saving.
        complaint = await asyncio.to_thread(_run_kubectl, target, patience)
        expired, login = login, _saved_login(target)
        # The file decides, since another kubectl may have refreshed the token first.
        if not login.get("id-token") or login["id-token"] == expired.get("id-token"):
            cause = f"kubectl did not refresh it ({_without_secrets(complaint, expired)})"
            raise _expired(target, cause, "mend that, or log in again")
    return login["id-token"], _seconds_left(login)


def _saved_login(target: Target) -> Entry:
    """Return the provider's config as it is on file now. A kubeconfig that came through a pipe cannot be read again."""
    first = _login_of(target)
    if not (target.user_file and target.user_file.is_file()):
        return first
    login = _login_of(resolve(target.kubeconfig, target.context))
    if any(login.get(key) != first.get(key) for key in _IDENTITY):  # that token is not for our cluster
        raise KubeError(f"context {target.context!r} now has another OIDC issuer or client; start again")
    return login


def _login_of(target: Target) -> Entry:
    return target.user.get("auth-provider", {}).get("config") or {}


def _check_savable(target: Target) -> None:
    """Raise KubeError if kubectl would spend the refresh token and then fail to save the next."""
    path = target.user_file
    if not (path and path.is_file() and os.access(path, os.W_OK)):
        raise _expired(target, f"a new one cannot be saved in {path}", "keep the kubeconfig in a writable file")


def _run_kubectl(target: Target, patience: float) -> str:
    """Have kubectl send one request, before which it refreshes the token. Return what it complained of."""
    flags = [f"--context={target.context}", f"--request-timeout={patience:f}s"]
    flags += [f"--kubeconfig={target.kubeconfig}"] if target.kubeconfig else []
    try:
        done = subprocess.run(
            ["kubectl", "get", "--raw=/version", *flags],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
            timeout=_KUBECTL_SECONDS,
            check=False,
        )
    except OSError as error:
        cause = f"kubectl, which refreshes it, cannot be run ({error.strerror})"
        raise _expired(target, cause, "put kubectl on the PATH, or log in again") from error
    except subprocess.TimeoutExpired:
        return f"it did not finish in {_KUBECTL_SECONDS:.0f} s"
    return " ".join(done.stderr.decode(errors="replace").split()) or f"it exited with {done.returncode}"


def _without_secrets(complaint: str, login: Entry) -> str:
    """Return the complaint with the login's secrets masked. kubectl quotes the issuer, which may repeat them."""
    for secret in filter(None, map(login.get, _SECRETS)):
        complaint = complaint.replace(secret, "***")
    return complaint


def _expired(target: Target, cause: str, advice: str) -> KubeError:
    return KubeError(f"the OIDC token of context {target.context!r} has expired, and {cause}; {advice}")


def _seconds_left(login: Entry) -> float:
    """Return the time until the ID token is due for a refresh. One that is absent or unreadable is due now."""
    try:
        _, claims, _ = login["id-token"].split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]) - _EARLY_SECONDS - time.time()
    except (KeyError, AttributeError, TypeError, ValueError):
        return 0.0
