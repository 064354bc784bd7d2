import tomllib

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from ui import server

from .conftest import ROOT


@pytest.fixture
def client():
    routes = [*server.routes(), Route("/", lambda request: PlainTextResponse("page"))]
    return TestClient(Starlette(routes=routes, middleware=server.middleware()), "http://localhost:8501")


def test_defaults_keep_the_app_on_this_machine():
    config = tomllib.loads((ROOT / ".streamlit" / "config.toml").read_text())
    assert config["server"]["address"] == "127.0.0.1"
    assert config["browser"]["gatherUsageStats"] is False


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://localhost:8501"}, 200),
        ({"host": "rebound.example"}, 400),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://localhost:9999"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, headers, status):
    assert client.get("/", headers=headers).status_code == status
    with (
        pytest.raises(WebSocketDisconnect) as closed,
        client.websocket_connect("ws://localhost:8501/live/x", headers=headers) as socket,
    ):
        socket.receive_bytes()
    reached_the_route = getattr(closed.value, "code", None) == server.NO_SUCH_JOB
    assert reached_the_route == (status == 200)


def test_each_browser_gets_one_private_cookie(client):
    first = client.get("/").headers["set-cookie"]
    assert "HttpOnly" in first and "set-cookie" not in client.get("/").headers
    client.cookies.clear()
    assert client.get("/").headers["set-cookie"] != first
