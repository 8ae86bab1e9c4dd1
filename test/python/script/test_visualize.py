"""Highlighted script, graphs, and the page of what each pass changed."""

import itertools
import json
import shutil
import subprocess
import sys
import types
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

import relax_mlir as rx
from relax_mlir import relax
from relax_mlir.relax import op
from relax_mlir.testing import random_module
from relax_mlir.visualize import PassDiff, to_dot, to_svg

NAME = '<img src="x">&"\\'
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def mod():
    x = relax.Var(NAME, relax.TensorStructInfo([4], "float32"))
    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            first = builder.emit(op.exp(op.hint_on_device(x, "cpu:0")), "first")
            second = builder.emit_output(op.tanh(op.hint_on_device(first, "cpu:1")), "second")
        builder.emit_func_output(second)
    return builder.get()


def test_show_has_colours_only_where_they_are_wanted(mod, capsys, monkeypatch):
    mod.show()
    assert capsys.readouterr().out == mod.script()
    mod["main"].show(style="dark")
    assert "\x1b[38;5;" in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    mod.show()
    assert "\x1b[34mdef" in capsys.readouterr().out
    with pytest.raises(rx.Error, match="unknown style"):
        mod.show(style="plaid")


def test_show_in_a_notebook(mod, monkeypatch):
    shown = []
    ipython = types.SimpleNamespace(
        get_ipython=lambda: types.SimpleNamespace(kernel=object()),
        display=types.SimpleNamespace(display=shown.append, HTML=str),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    mod.show()
    assert shown == [mod._repr_html_()]
    assert "<span style=" in shown[0] and "<img" not in shown[0]


def test_a_graph_is_coloured_by_device(mod):
    placed = relax.transform.RealizeVDevice()(mod)
    picture = ElementTree.fromstring(to_svg(placed))
    colours = {node[1].text: node[0].get("fill") for node in picture.iter(f"{SVG}g")}
    assert list(colours) == [NAME, "first = exp", "to_vdevice", "second = tanh", "return"]
    assert colours[NAME] == colours["first = exp"] != colours["second = tanh"]
    dot = to_dot(placed)
    assert dot.count(" -> ") == 4 and dot.count(colours["second = tanh"]) == 2
    assert r'label="<img src=\"x\">&amp;\"\\\nfloat32[4]\ncpu:0"' in dot


@pytest.mark.parametrize("seed", range(10))
def test_boxes_never_overlap(seed):
    mod = random_module(seed)
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            nodes = ElementTree.fromstring(to_svg(function)).iter(f"{SVG}g")
            boxes = sorted(tuple(int(n[0].get(k)) for k in ("y", "x", "width")) for n in nodes)
            assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))


@pytest.mark.parametrize("syntax", ["python", "mlir"])
def test_the_page_of_passes_in_a_browser(mod, tmp_path, syntax):
    if not (browser_path := shutil.which("chromium")):
        pytest.skip("there is no chromium on the path")
    diff = PassDiff(syntax)
    with rx.PassContext(instruments=[diff]):
        placed = rx.run_pipeline(mod, "relax-realize-vdevice,relax-refine-types")
        rx.compile(placed)
    diff.save(path := tmp_path / "pásses.html")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        problems = []
        page.on("pageerror", problems.append)
        page.on("request", lambda x: x.url.startswith(path.as_uri()) or problems.append(x.url))
        page.goto(path.as_uri())
        shown = page.locator("section:visible")
        expect(shown.locator("h1")).to_have_text("1. relax-realize-vdevice")
        expect(shown.locator(".added", has_text="to_vdevice")).to_have_count(1)
        expect(shown.locator(".removed", has_text="hint_on_device")).to_have_count(2)

        page.keyboard.press("ArrowRight")
        expect(shown.locator("h1")).to_contain_text("2. ")
        page.get_by_role("link", name="relax-legalize-ops").first.click()
        expect(shown.locator(".added", has_text="call_tir")).to_have_count(2)
        assert page.locator("nav a.idle:visible").count() > 0
        page.get_by_label("Hide passes").check()
        expect(page.locator("nav a.idle:visible")).to_have_count(0)
        assert page.locator("img").count() == 0 and not problems


def test_the_language_server_reports_and_explains():
    def framed(method, params, **fields):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields})
        return f"Content-Length: {len(body)}\r\n\r\n{body}"

    def opened(name, result):
        text = (
            f"relax.func @f(%x: !relax.tensor<[n], f32>) -> {result} {{\n"
            f"  %y = relax.exp %x : !relax.tensor<[n], f32> -> {result}\n"
            f"  relax.return %y : {result}\n}}"
        )
        document = {"uri": f"file:///{name}", "languageId": "mlir", "version": 1, "text": text}
        return framed("textDocument/didOpen", {"textDocument": document})

    place = {"textDocument": {"uri": "file:///good"}, "position": {"line": 2, "character": 16}}
    requests = [
        framed("initialize", {"processId": 1, "rootPath": "", "capabilities": {}}, id=0),
        opened("good", "!relax.tensor<[n], f32>"),
        opened("bad", "!relax.tensor<[n], f64>"),
        framed("textDocument/hover", place, id=1),
        framed("shutdown", None, id=2),
        framed("exit", None),
    ]
    output = subprocess.run(
        ["relax-lsp-server"], input="".join(requests), capture_output=True, text=True, timeout=60
    ).stdout
    _, good, bad, hover, _ = (
        json.loads(x[x.index("{") :]) for x in output.split("Content-Length")[1:]
    )
    assert good["params"]["diagnostics"] == []
    [diagnostic] = bad["params"]["diagnostics"]
    assert (
        "exp: the result is" in diagnostic["message"] and diagnostic["range"]["start"]["line"] == 1
    )
    assert "relax.exp" in hover["result"]["contents"]["value"]
