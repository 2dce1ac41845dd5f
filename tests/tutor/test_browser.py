"""The course in real JupyterLab, in headless Chromium."""

import os
import re
import shutil
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from course_tutor.workspace import records
from tests.support.processes import running
from tools import NOTEBOOKS

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
PATIENCE = 120_000  # milliseconds

SETTINGS = """
c.ServerApp.open_browser = False
c.ServerApp.allow_root = True
c.ServerApp.ip = "127.0.0.1"
c.ServerApp.port = 0
c.LabApp.expose_app_in_browser = True
c.LabApp.news_url = None
c.LabApp.extension_manager = "readonly"
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
"""


@contextmanager
def jupyter_lab(home, *arguments):
    """Run `python ARGUMENTS` with Jupyter's folders in `home`, and yield the address of the server that it starts."""
    (home / "jupyter_server_config.py").write_text(SETTINGS, encoding="utf-8")
    # Another environment's kernel, registered for this user under the usual name. The course must not take it.
    (home / "kernels" / "python3").mkdir(parents=True)
    (home / "kernels" / "python3" / "kernel.json").write_text(
        '{"argv": ["no-such-python"], "display_name": "Other", "language": "python"}', encoding="utf-8"
    )
    folders = {name: str(home) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_PATH", "IPYTHONDIR")}
    log = home / "log"
    with running([sys.executable, *arguments], log, env={**os.environ, **folders}) as process:
        deadline = time.monotonic() + PATIENCE / 1000
        while not (found := re.search(rb"(http://127.0.0.1:[1-9]\d*)/lab\?token=(\w+)\s", log.read_bytes())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(0.2)
        yield found[1].decode(), found[2].decode()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        yield page
        browser.close()


def open_notebook(page, server, name):
    page.goto(f"{server[0]}/lab/tree/{name}?token={server[1]}")
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")


def command(page, name):
    page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)


def go_to(page, text):
    """Select the first code cell that starts with the text, and bring it into view."""
    page.evaluate(
        """async text => {
            const notebook = window.jupyterapp.shell.currentWidget.content;
            notebook.activeCellIndex = notebook.widgets.findIndex(c => c.model.sharedModel.source.startsWith(text));
            await notebook.scrollToItem(notebook.activeCellIndex, 'center');
        }""",
        text,
    )
    return page.locator(".jp-CodeCell.jp-mod-active")


def run_as(page, text, source=None):
    cell = go_to(page, text)
    if source:
        page.evaluate(
            "s => window.jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(s)", source
        )
    command(page, "notebook:run-cell")
    return cell.locator(".jp-OutputArea")


def test_a_learners_first_chapter(page, tmp_path):
    folder, check = tmp_path / "我的 课程", 'exercise("average_miss").check(average_miss)'
    with jupyter_lab(tmp_path, "-m", "course_tutor", "start", folder) as server:
        open_notebook(page, server, "00_start_here.ipynb")
        expect(page.locator("strong", has_text="Run the set-up cell below first")).to_be_attached()
        expect(run_as(page, check)).to_contain_text("exercise comes from the set-up cell")
        command(page, "notebook:run-all-cells")
        expect(go_to(page, 'progress("00")')).to_contain_text("0 of 2 exercises solved")

        slider = go_to(page, "slider(")
        picture = slider.locator("img.widget-image")
        before = picture.get_attribute("src")
        slider.locator(".noUi-base, .ui-slider").click()
        expect(picture).not_to_have_attribute("src", before)
        run_as(page, "sum(parameter", "predictions = []")
        go_to(page, "slider(").locator(".noUi-base, .ui-slider").click(position={"x": 20, "y": 2})
        expect(slider).to_contain_text("could not be drawn")
        expect(picture).to_be_hidden()

        run_as(page, "def average_miss", "def average_miss(prediction, y):\n    while True: pass")
        go_to(page, check)
        page.keyboard.press("Control+Enter")
        expect(go_to(page, check)).to_contain_text("is still running")
        command(page, "notebook:interrupt-kernel")
        expect(go_to(page, check)).to_contain_text("line 2, in average_miss")

        run_as(page, "def average_miss", "def average_miss(prediction, y):\n    return y.view(7)")
        run_as(page, check).get_by_role("link", name="See chapter 01").click()
        expect(page.get_by_role("heading", name="The same numbers in another shape")).to_be_in_viewport()
        page.get_by_role("tab", name="00_start_here.ipynb").click()

        run_as(page, "def average_miss", "def average_miss(prediction, y):\n    return (prediction - y).mean().item()")
        expect(run_as(page, check)).to_contain_text("cancel each other")
        expect(run_as(page, 'exercise("to_fahrenheit").hint', 'exercise("average_miss").hint()')).to_contain_text(
            "Hint 1"
        )
        run_as(
            page,
            "def average_miss",
            "def average_miss(prediction, y):\n    return (prediction - y).abs().mean().item()",
        )
        expect(run_as(page, check)).to_contain_text("correct.")
        command(page, "docmanager:save")

    saved = nbformat.read(folder / "00_start_here.ipynb", 4)
    assert any(".abs().mean().item()" in cell.source for cell in saved.cells)
    outputs = [output for cell in saved.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert records.read(folder).statuses == {"average_miss": "passed"}


def test_a_pair_opens_when_the_notebook_is_the_newer_file_as_after_a_clone(page, tmp_path):
    folder = shutil.copytree(NOTEBOOKS, tmp_path / "notebooks")
    os.utime(folder / "02_views_and_copies.py", (0, 0))
    with jupyter_lab(tmp_path, "-m", "course_tutor.cli.lab", f"--ServerApp.root_dir={folder}") as server:
        open_notebook(page, server, "02_views_and_copies.ipynb")
        expect(go_to(page, "x = torch.arange(10, 22)").locator("img")).to_be_visible()
