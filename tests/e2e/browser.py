"""Drives a headless Chromium or Firefox, as a user with a mouse and a keyboard would."""

import base64
import json
import os
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

WIDTH, HEIGHT = 1280, 800


class Browser(ABC):
    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def go(self, url: str) -> None:
        """Loads the page anew, and waits for it."""

    @abstractmethod
    def evaluate(self, expression: str) -> Any: ...

    @abstractmethod
    def press(self, *keys: str) -> None: ...

    @abstractmethod
    def paste(self) -> None: ...

    @abstractmethod
    def move_mouse(self, x: int, y: int, click: bool) -> None: ...

    @abstractmethod
    def picture(self) -> str:
        """A PNG file, in base 64."""

    @abstractmethod
    def complaints(self) -> list[Any]:
        """What went wrong since the page was loaded."""

    def open(self, page: Path) -> None:
        self.go(page.resolve().as_uri())

    def point_at(self, element: str, click: bool = False) -> None:
        x, y = self.evaluate("(box => [box.x + box.width / 2, box.y + box.height / 2])"
                             f"({element}.getBoundingClientRect())")
        self.move_mouse(int(x), int(y), click)

    def wait_for(self, condition: str) -> None:
        end = time.monotonic() + 60
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < end, condition
            time.sleep(0.05)

    def screenshot(self, name: str) -> None:
        if folder := os.environ.get("PACK_SCREENSHOTS"):
            Path(folder, f"{name}-{type(self).__name__.lower()}.png").write_bytes(
                base64.b64decode(self.picture()))


class Chromium(Browser):
    """Through its debugging pipe, which opens no port."""

    def __init__(self, profile: Path) -> None:
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 f"--user-data-dir={profile}", f"--window-size={WIDTH},{HEIGHT}",
                 "--remote-debugging-pipe"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")

        # Chromium takes its commands on descriptor 3, and answers on 4.
        def move_pipes() -> None:
            os.dup2(0, 3)
            os.dup2(1, 4)
            os.dup2(2, 1)

        self.process = subprocess.Popen(
            ["chromium", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, preexec_fn=move_pipes, close_fds=False, bufsize=0)
        self.events: list[Any] = []
        self.unread = b""
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ["Page", "Runtime", "Network", "Log"]:
            self.call(f"{domain}.enable")

    def close(self) -> None:
        self.session = {}
        self.call("Browser.close")
        self.process.wait(60)

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method: str, **params: Any) -> Any:
        assert self.process.stdin
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self.receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def prefer(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def go(self, url: str) -> None:
        for step in ["about:blank", url]:
            self.events.clear()
            self.call("Page.navigate", url=step)
            while not self.seen("Page.loadEventFired"):
                self.events.append(self.receive())

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def press(self, *keys: str) -> None:
        for key in keys:
            text = {"text": key} if len(key) == 1 else {}
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **text)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def paste(self) -> None:
        self.call("Input.dispatchKeyEvent", type="keyDown", key="v", modifiers=2,
                  commands=["paste"])

    def move_mouse(self, x: int, y: int, click: bool) -> None:
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ["mousePressed", "mouseReleased"] if click else []:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def picture(self) -> str:
        return str(self.call("Page.captureScreenshot")["data"])

    def complaints(self) -> list[Any]:
        return [*self.seen("Runtime.exceptionThrown"), *self.seen("Log.entryAdded"),
                *self.seen("Network.requestWillBeSent")[1:]]


class Firefox(Browser):
    """Through Marionette, its own protocol for tests, on a port of the loopback interface."""

    KEYS = {"Enter": "\ue006", "Control": "\ue009", "Escape": "\ue00c", "ArrowLeft": "\ue012",
            "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
    # It picks a free port, and looks up none of Mozilla's hosts.
    SETTINGS = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
                "network.trr.mode": 5, "network.connectivity-service.enabled": False,
                "network.captive-portal-service.enabled": False}

    def __init__(self, profile: Path) -> None:
        (profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n'
            for name, value in self.SETTINGS.items()))
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(profile)})
        port = profile / "MarionetteActivePort"
        end = time.monotonic() + 300
        while not (port.exists() and port.read_text()):
            if self.process.poll() is not None or time.monotonic() > end:
                self.process.kill()
                raise AssertionError("Firefox did not start")
            time.sleep(0.1)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), 300) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.call("WebDriver:NewSession")
        self.call("WebDriver:SetWindowRect", width=WIDTH, height=HEIGHT)

    def close(self) -> None:
        self.call("Marionette:Quit")
        self.stream.close()
        self.process.wait(120)

    def receive(self) -> Any:
        length = b""
        while (more := self.stream.read(1)) != b":":
            assert more, "Firefox has ended"
            length += more
        return json.loads(self.stream.read(int(length)))

    def call(self, command: str, **parameters: Any) -> Any:
        request = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(request), request))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result

    def go(self, url: str) -> None:
        for step in ["about:blank", url]:
            self.call("WebDriver:Navigate", url=step)
        self.evaluate("(window.errors = [], addEventListener('error', "
                      "event => window.errors.push(event.message)))")

    def evaluate(self, expression: str) -> Any:
        return self.call("WebDriver:ExecuteScript", script=f"return {expression}")["value"]

    def act(self, device: str, actions: list[dict[str, Any]]) -> None:
        self.call("WebDriver:PerformActions",
                  actions=[{"type": device, "id": device, "actions": actions}])

    def press(self, *keys: str) -> None:
        self.act("key", [{"type": kind, "value": self.KEYS.get(key, key)}
                         for key in keys for kind in ["keyDown", "keyUp"]])

    def paste(self) -> None:
        self.act("key", [{"type": kind, "value": key}
                         for kind in ["keyDown", "keyUp"] for key in [self.KEYS["Control"], "v"]])

    def move_mouse(self, x: int, y: int, click: bool) -> None:
        self.act("pointer", [{"type": "pointerMove", "x": x, "y": y},
                             *[{"type": kind, "button": 0}
                               for kind in ["pointerDown", "pointerUp"] if click]])

    def picture(self) -> str:
        return str(self.call("WebDriver:TakeScreenshot", full=False)["value"])

    def complaints(self) -> list[Any]:
        return list(self.evaluate("window.errors"))
