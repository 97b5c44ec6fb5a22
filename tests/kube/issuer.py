"""An OIDC issuer on loopback that accepts each refresh token once, and whose ID tokens a real API server can verify."""

import base64
import json
import secrets
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

import trustme
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

CLIENT, SECRET = "kubernetes", "s3cret+/:é"


def _encoded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


class Issuer:
    def __init__(self, url, ca_file):
        self.url, self.ca_file = url, ca_file
        self._key = rsa.generate_private_key(65537, 2048)
        self.reset()

    def reset(self):
        self.refresh_token = f"s3cret-{secrets.token_hex(8)}"
        self.exchanges = 0
        self.on_request = self.on_spent = lambda: None

    def id_token(self, seconds=3600):
        claims = {"iss": self.url, "aud": CLIENT, "sub": "jane???>>>", "exp": int(time.time() + seconds)}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return f"{signed}.{_encoded(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def document(self, path):
        if path == "/keys":
            modulus = self._key.public_key().public_numbers().n.to_bytes(256)
            return 200, {"keys": [{"kty": "RSA", "alg": "RS256", "n": _encoded(modulus), "e": "AQAB"}]}
        if path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", "token_endpoint": f"{self.url}/token"}
        return 404, {}

    def exchange(self, authorization, form):
        self.on_request()
        if form["refresh_token"] != self.refresh_token:
            return 400, {"error": "invalid_grant", "error_description": f"{form} is not known"}
        if [unquote_plus(part) for part in base64.b64decode(authorization[6:]).decode().split(":")] != [CLIENT, SECRET]:
            return 401, {"error": "invalid_client"}
        self.exchanges += 1
        self.refresh_token = f"s3cret-{secrets.token_hex(8)}"
        self.on_spent()
        return 200, {"access_token": "unused", "id_token": self.id_token(), "refresh_token": self.refresh_token}


@contextmanager
def serve_issuer(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(*issuer.document(self.path))

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.answer(*issuer.exchange(self.headers.get("Authorization", ""), form))

        def answer(self, status, document):
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "issuer.crt")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        issuer = Issuer(f"https://127.0.0.1:{server.server_port}", folder / "issuer.crt")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
