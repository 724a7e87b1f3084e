"""The page in Chromium, opened from disk with nothing beside it."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
NAMES = {
    "<script>document.title=1</script>": 9.0,
    "=1+1": 1e-7,
    "a_b%": 10.0,
    '"><img src=x>': None,
    "minus": -2.0,
}


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
@pytest.mark.long
def test_the_page_sorts_and_switches_axes_offline_and_without_errors(tmp_path, write_sweep, report):
    playwright = pytest.importorskip("playwright.sync_api")

    def outcome(name):
        return {"score": NAMES[name]} if NAMES[name] else {"status": "diverged"}

    sweep = write_sweep(tmp_path / "sweep", {"name": list(NAMES)}, outcome)
    report(sweep)
    address = (sweep / "report.html").rename(tmp_path / "alone.html").as_uri()
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))  # what the page's policy blocks
        page.goto(address)
        assert page.title() == "sweep · learnlab"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4

        def names_after_clicking(heading):
            page.locator("th", has_text=heading).click()
            return page.locator("tbody td:nth-child(3)").all_inner_texts()

        rising = sorted((name for name in NAMES if NAMES[name]), key=NAMES.get)
        assert names_after_clicking("trial") == list(NAMES)
        assert names_after_clicking("objective") == [*rising, '"><img src=x>']
        assert names_after_clicking("objective") == [*reversed(rising), '"><img src=x>']
        assert names_after_clicking("status")[0] == '"><img src=x>'

        def visible():
            return [figure.get_attribute("data-name") for figure in page.locator("figure:visible").all()]

        assert visible() == ["curves-step", "sensitivity"]
        for label, axis in (("gradient evaluations", "grad_evals"), ("seconds", "seconds"), ("step", "step")):
            page.locator("label", has_text=label).click()
            assert visible() == [f"curves-{axis}", "sensitivity"]
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []
