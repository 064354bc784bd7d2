"""The app's own routes and guards: each job's WebSocket and data route, and the cookie that identifies its owner."""

import asyncio
import contextlib
import json
import re
import secrets
from typing import Any
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from . import workspace
from .jobs import Job, Report, suspend_idle_work

COOKIE_SECONDS = 400 * 24 * 3600  # the most that browsers allow; it is the key to saved renders and styles
NO_SUCH_JOB = 4404  # a close code that shared.js knows


def live_path(job_id: str) -> str:
    """Relative to the page, so it holds under any prefix that a proxy adds."""
    return f"live/{job_id}"


def routes() -> list[BaseRoute]:
    base = st.get_option("server.baseUrlPath").strip("/")
    path = "/" + f"{base}/{live_path('{job_id}')}".lstrip("/")
    return [WebSocketRoute(path, _live), Route(f"{path}/data", _serve_job_data)]


def middleware() -> list[Middleware]:
    # Streamlit checks the Host of its own socket only, and takes an empty list to mean any.
    hosts = list(st.get_option("server.allowedHosts")) or ["localhost", "127.0.0.1"]
    return [Middleware(TrustedHostMiddleware, allowed_hosts=hosts), Middleware(_SameOrigin), Middleware(_OwnerCookie)]


class _SameOrigin:
    """Another site's page, open in the same browser, must not reach the app."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = HTTPConnection(scope).headers if scope["type"] != "lifespan" else None
        if headers is None or "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host"):
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocket(scope, receive, send).close(1008)
        else:
            await PlainTextResponse("Foreign origin", 403)(scope, receive, send)


class _OwnerCookie:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                secure = "; Secure" if scope["scheme"] == "https" else ""
                cookie = f"{workspace.COOKIE}={owner}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        known = request.cookies.get(workspace.COOKIE, "")
        owner = known if re.fullmatch(r"[\w-]+", known, re.ASCII) else secrets.token_urlsafe()
        renew = owner != known or "text/html" in request.headers.get("accept", "")
        return await self.app(scope, receive, send_with_cookie if renew else send)


def _serve_job_data(request: Request) -> Response:
    job = workspace.find_job(request.cookies.get(workspace.COOKIE, ""), request.path_params["job_id"])
    if job is None:
        return PlainTextResponse("This work is no longer on the server, or cookies are blocked. Reload.", 404)
    try:
        with suspend_idle_work():
            body = job.respond(request.query_params)
    except ValueError as error:
        return PlainTextResponse(str(error), 400)
    # Naming an encoding bypasses Streamlit's gzip middleware, which is slow on megabytes of floats.
    headers = {"Cache-Control": "no-store", "Content-Encoding": "identity"}
    return Response(body, headers=headers, media_type="application/octet-stream")


async def _live(socket: WebSocket) -> None:
    """Down: a JSON report, then the picture if it changed. Up: commands, and "next" once a report is on screen.

    A slow viewer skips frames instead of queueing them.
    """
    await socket.accept()
    job = workspace.find_job(socket.cookies.get(workspace.COOKIE, ""), socket.path_params["job_id"])
    if job is None:
        await socket.close(NO_SUCH_JOB)
        return
    loop, changed, ready = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def notify() -> None:
        with contextlib.suppress(RuntimeError):  # the server is shutting down
            loop.call_soon_threadsafe(changed.set)

    job.watch(notify)
    reporting = asyncio.create_task(_report(socket, job, changed, ready))
    try:
        async for command in socket.iter_json():
            if command == "next":
                ready.set()
            elif isinstance(command, dict):
                job.send(command)
    finally:
        job.unwatch(notify)
        reporting.cancel()


async def _report(socket: WebSocket, job: Job, changed: asyncio.Event, ready: asyncio.Event) -> None:
    sent: Report | None = None
    points = 0
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the viewer left during a send
        while True:
            changed.clear()
            ready.clear()
            report = job.report
            first = points if sent and sent.curve is report.curve else 0
            news = report.curve[first:]
            message: dict[str, Any] = {**report.status, "firstPoint": first, "points": news}
            if sent is None or sent.snapshots is not report.snapshots:
                message["snapshots"] = report.snapshots
            if sent is None or sent.keyframes is not report.keyframes:
                message["keyframes"] = report.keyframes
            picture = b"" if sent and sent.picture is report.picture else report.picture
            await socket.send_bytes(json.dumps(message).encode() + b"\n" + picture)
            sent, points = report, first + len(news)
            await ready.wait()
            await changed.wait()
