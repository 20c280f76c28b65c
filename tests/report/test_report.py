import shutil

import pytest
from playwright.sync_api import sync_playwright

from reidbridge.report.diagnosis import diagnose, mixer_sign
from support import STREAM, refuses, results, succeeds, train

HEALTHY = {
    "site": 0,
    "clusters": 100,
    "outlier_share": 0.1,
    "largest_cluster_share": 0.03,
    "single_camera_share": 0.1,
    "label_agreement": 0.9,
}
SCRIPT = "<img src=x onerror=alert(1)><script>"


def report(run, *flags):
    succeeds("report", run, *flags)
    return (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"outlier_share": 0.7}, "raise CLUSTER.EPS"),
        ({"clusters": 30}, "Lower CLUSTER.EPS"),
        ({"largest_cluster_share": 0.4}, "Lower CLUSTER.EPS"),
        ({"single_camera_share": 0.8}, "CAMERA_AWARE"),
        ({"label_agreement": 0.2}, "not settled"),
    ],
)
def test_each_bad_sign_brings_its_advice(change, advice):
    (found,) = diagnose([HEALTHY, HEALTHY, HEALTHY | change])
    assert found.verdict == "attention"
    assert [advice in sign.advice for sign in found.signs if not sign.good] == [True]


def test_each_site_is_judged_once_it_has_three_epochs():
    assert [found.verdict for found in diagnose([HEALTHY] * 3 + [HEALTHY | {"site": 1}])] == [
        "well",
        "early",
    ]
    assert [mixer_sign([{"mixer_mean": mean}]).good for mean in (0.001, 0.5, 0.999)] == [
        False,
        True,
        False,
    ]


def test_a_run_in_progress_and_without_photographs(idm_run, tmp_path):
    run = shutil.copytree(
        idm_run, tmp_path / "run", ignore=shutil.ignore_patterns("*.pth", "results.json")
    )
    with (run / "metrics.json").open("a") as metrics:
        metrics.write('{"iteration": 5, "los')
    assert "image/jpeg" in report(run)
    page = report(run, "--no-photos")
    assert all(text in page for text in ("In progress", "Is adaptation going well?"))
    assert "image/jpeg" not in page
    assert "not a run folder" in refuses("report", tmp_path)


@pytest.mark.browser
def test_in_a_browser_the_page_is_whole_and_names_stay_text(site, tmp_path):
    for file in sorted(site.glob("*/*")):
        person = file.parent / f"{SCRIPT}{file.name[:4]}"
        person.mkdir(exist_ok=True)
        file.rename(person / f"{file.stem}{SCRIPT}.jpg")
    site = site.rename(site.with_name(f"{SCRIPT}$x^$"))
    run = train(STREAM, tmp_path / "run", {"DATASETS.TARGETS": [str(site), "small/cuhk03"]})
    report(run)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        page.goto((run / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not complaints
        assert page.locator("script, [onerror]").count() == 0
        assert str(site) in page.locator("#scores").inner_text()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator(".verdict").count() == 2
        assert page.locator(".charts img").count() == 9
        assert min(page.locator(kind).count() for kind in (".right", ".wrong")) > 0
        diagonal = [row[at] for at, row in enumerate(results(run)["lifelong"]["mAP"]["matrix"])]
        assert page.locator(".learnt").all_inner_texts()[:3] == [
            f"{value:.1f}" for value in diagonal
        ]
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
