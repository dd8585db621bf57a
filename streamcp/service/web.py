"""/metrics, /healthz, /readyz and /v1/thresholds, on one port."""

import gzip
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from streamcp.config.settings import Http
from streamcp.errors import StreamcpError

_WORTH_COMPRESSING = 16_384


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    etag: str | None = None


class Server(socketserver.ThreadingTCPServer):
    """Listens from when it is made. A slow reader holds up only its own thread."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, where: Http, pages: Mapping[str, Callable[[], Reply]]) -> None:
        self.pages = pages
        self.address_family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
        try:
            super().__init__((where.host, where.port), _Handler)
        except (OSError, TypeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StreamcpError(
                f"cannot listen on {where.host}:{where.port}: {cause}; see http.host and http.port"
            ) from None
        self.port: int = self.server_address[1]
        threading.Thread(target=self.serve_forever, name="streamcp-http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up is its own concern."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30
    server_version, sys_version = "streamcp", ""

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path.partition("?")[0])
        listing = "".join(f"{path}\n" for path in self.server.pages).encode()
        status, body, content_type, etag = page() if page else Reply(HTTPStatus.NOT_FOUND, listing)
        headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
        if etag:
            headers |= {"ETag": etag, "Cache-Control": "no-cache"}
            if etag in self.headers.get("If-None-Match", ""):
                status, body = HTTPStatus.NOT_MODIFIED, b""
        if len(body) > _WORTH_COMPRESSING and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes are not news."""
