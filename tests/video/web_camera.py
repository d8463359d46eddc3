"""HTTP cameras on loopback, and a slow link to put in front of any camera."""

import contextlib
import itertools
import select
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer


class _Serving:
    def _serve(self, server):
        server.daemon_threads, self._server = True, server
        self.port, self.stopping = server.server_address[1], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.05]).start()

    def stop(self):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()


class WebServer(_Serving):
    """Answers each GET with the pieces of bytes that `answer(request)` yields."""

    def __init__(self, answer):
        self.requests, outer = 0, self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outer.requests += 1
                with contextlib.suppress(ConnectionError):
                    for piece in answer(self):
                        if outer.stopping.is_set():
                            return
                        self.wfile.write(piece)

        self._serve(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.url = f"http://127.0.0.1:{self.port}/video"


def whole(body, status=200, header=""):
    yield f"HTTP/1.0 {status} -\r\n{header}Content-Length: {len(body)}\r\n\r\n".encode() + body


class MotionJpeg(WebServer):
    """Films `jpeg(index)` at one rate and delivers at another, dropping nothing.

    A new client starts at the newest frame, unless all clients share one queue.
    """

    def __init__(self, jpeg, filmed=15, delivered=15, stamp=None, shares_queue=False):
        self.started, shared = time.monotonic(), itertools.count()
        self.delivered = delivered

        def answer(request):
            yield b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=f\r\n\r\n"
            first = int((time.monotonic() - self.started) * filmed) + 1
            due = self.started + first / filmed
            for index in shared if shares_queue else itertools.count(first):
                time.sleep(max(due - time.monotonic(), 0))
                due += 1 / self.delivered
                # A comment makes each frame's bytes its own, as a sensor's noise does.
                data = jpeg(index)
                data = data[:2] + b"\xff\xfe\x00\x0a%08d" % index + data[2:]
                head = f"--f\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n"
                head += f"X-Timestamp: {1.8e9 + stamp(index / filmed):.6f}\r\n" if stamp else ""
                yield f"{head}\r\n".encode() + data + b"\r\n"

        super().__init__(answer)


class SlowLink(_Serving):
    """A proxy that passes on what a server sends at `speed` times real time, and loses nothing."""

    def __init__(self, port, speed):
        outer = self

        class Handler(BaseRequestHandler):
            def handle(self):
                with socket.create_connection(("127.0.0.1", port)) as server:
                    threading.Thread(target=outer._pass, args=(self.request, server, 1)).start()
                    outer._pass(server, self.request, speed)

        self._serve(ThreadingTCPServer(("127.0.0.1", 0), Handler))

    def _pass(self, source, target, speed):
        started, queue = time.monotonic(), []
        with contextlib.suppress(OSError, ValueError):
            while not self.stopping.is_set():
                if select.select([source], [], [], 0.005)[0]:
                    if not (data := source.recv(1 << 20)):
                        return target.shutdown(socket.SHUT_RDWR)
                    queue.append(((time.monotonic() - started) / speed, data))
                while queue and queue[0][0] <= time.monotonic() - started:
                    target.sendall(queue.pop(0)[1])
