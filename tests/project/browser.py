"""examples/web_chat in Chromium: `make browser`. The suite leaves this file out, as it needs a browser."""

import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from examples import web_chat
from tests.support.server import PATIENCE, Exchange, events, refuse
from tests.support.wires import ANTHROPIC, Reply

MARKUP = "<img src=x onerror='document.title=1'><b>bold</b> &amp;"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not on the PATH"
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page, errors = playwright.chromium.launch(executable_path=chromium, args=[only_loopback]).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def local_chat():
    """The address of the program that `make chat` starts."""
    command = [sys.executable, "-m", "examples.web_chat", "--port", "0"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture
def scripted_chat(server):
    service = uvicorn.Server(uvicorn.Config(web_chat.create_app(server.client(ANTHROPIC)), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=service.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        service.should_exit = service.force_exit = True
        thread.join(PATIENCE)


def say(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


@pytest.mark.timeout(1800)  # it may download the model
def test_the_local_model_books_a_room_once_it_is_approved(page, local_chat):
    page.goto(local_chat)
    say(page, "Book a hotel in Paris.")
    expect(page.locator(".call")).to_contain_text("needs your approval")
    expect(page.locator(".call code")).to_have_text(re.compile(r"book_hotel\(.*Paris.*\)"))
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".call")).to_contain_text("Room 21 is booked in Paris.")
    expect(page.locator(".assistant")).to_contain_text("Paris")

    page.get_by_label("Offer the model its tool").uncheck()
    say(page, "What is the capital of Italy?")
    expect(page.locator(".assistant")).to_contain_text("Rome")
    expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()


def test_text_streams_until_stop_hangs_up_on_the_provider(page, scripted_chat, server):
    server.script(events(Reply("One, two.").events_through(ANTHROPIC, "One, "), Exchange.hang), "Three.")
    page.goto(scripted_chat)
    say(page, "Count.")
    expect(page.locator(".assistant")).to_have_text("One,")
    page.get_by_role("button", name="Stop").click()
    assert server.hung_up.wait(PATIENCE)
    say(page, "Go on.")
    expect(page.locator(".assistant")).to_have_text(["One,", "Three."])


def test_markup_stays_text_and_a_refusal_and_an_error_are_shown(page, scripted_chat, server):
    server.script(Reply(MARKUP, [("c1", "book_hotel", {"city": MARKUP})], thinking=MARKUP), refuse(401))
    page.goto(scripted_chat)
    say(page, MARKUP)
    page.get_by_role("button", name="Refuse").click()
    expect(page.get_by_role("alert")).to_contain_text("authentication")
    expect(page.locator(".call .outcome")).to_have_text("Refused.")
    for kind in (".user", ".reasoning", ".assistant", ".call code"):
        expect(page.locator(kind)).to_contain_text(MARKUP)
    expect(page.locator("#log img, #log b")).to_have_count(0)
    assert web_chat.bookings == {}
