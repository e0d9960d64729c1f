import html
import json
import os
import re
import shutil
import subprocess

import pytest

import prrl
from prrl.datasets.relations import generate_corpus
from prrl.report import cleaning

MARKUP = "</script><img src=x onerror=\"document.title='injected'\">"
# Drives the report in a frame of a phone's width, and writes the observations into the title.
PROBE = """<iframe src="run/report.html" width="380" onload="
    const page = this.contentDocument, root = page.documentElement;
    const listVisible = () => [...page.querySelectorAll('#rows p')].filter(p => p.offsetHeight);
    const setControl = (id, value) => {
        Object.assign(page.getElementById(id), { value }).dispatchEvent(new Event('input'));
        return page.getElementById('count').textContent;
    };
    const observed = { first: listVisible()[0].textContent, fits: root.scrollWidth <= root.clientWidth };
    page.getElementById('more').click();
    observed.expanded = listVisible().length;
    setControl('relation', 'spouse');
    observed.filtered = setControl('verdict', 'dropped');
    setControl('relation', ''), setControl('verdict', ''), setControl('search', 'ONERROR ann');
    observed.found = listVisible().map(p => p.textContent);
    observed.images = page.querySelectorAll('img[src=x]').length;
    page.body.append(Object.assign(page.createElement('script'), { text: 'document.title = 1' }));
    observed.title = page.title;
    document.title = JSON.stringify(observed);
"></iframe>"""


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory):
    records, run = generate_corpus(1200).records, tmp_path_factory.mktemp("report") / "run"
    row = {"id": MARKUP, "text": f"Ann {MARKUP} Bex", "relation": MARKUP, "h": "Ann", "t": "Bex"}
    extra = records.from_pylist([row | {key: {"name": row[key]} for key in "ht"}])
    return run, prrl.clean([records, extra], run, judge=False, train_model=False)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_rows_are_searched_and_filtered_in_a_browser(cleaned):
    run, result = cleaned
    (probe := run.parent / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update --allow-file-access-from-files"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *flags.split(), f"--user-data-dir={run.parent / 'profile'}", probe.as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    observed = json.loads(html.unescape(re.search("<title>(.*)</title>", page)[1]))

    verdicts = result.verdicts.to_pandas()
    assert verdicts["text"][(verdicts["score"] - 0.5).abs().idxmin()] in observed["first"]
    dropped_count = (~verdicts["keep"] & (verdicts["relation"] == "spouse")).sum()
    assert observed["filtered"] == f"Showing 10 of {dropped_count} matching rows."
    assert observed["expanded"] == 60 and observed["fits"]
    [found] = observed["found"]
    assert f"Ann {MARKUP} Bex" in found
    assert observed["images"] == 0 and observed["title"] == "Cleaning report · prrl"


def test_a_large_run_shows_a_sample_and_histograms_of_all_rows(cleaned, tmp_path, monkeypatch):
    run, verdicts = shutil.copytree(cleaned[0], tmp_path / "run"), cleaned[1].verdicts.to_pandas()
    assert "This is a sample" not in (run / "report.html").read_text()
    monkeypatch.setattr(cleaning, "_MAX_ROWS", 60)
    prrl.audit(run, threshold=0.5)
    report = html.unescape((run / "report.html").read_text())
    assert "This is a sample of 60 of the 1,201 rows" in report
    groups = re.findall('data-relation="(.*)" data-verdict="(\\w+)"', report)
    expected = zip(verdicts["relation"], verdicts["keep"].map({True: "kept", False: "dropped"}), strict=True)
    assert len(groups) == 60 and set(groups) == set(expected)
    doubtful = verdicts["id"][(verdicts["score"] - 0.5).abs().nsmallest(20).index]
    assert all(f"· {row_id}</small>" in report for row_id in doubtful)
    totals = [sum(map(int, re.findall(r"V(\d+)", path))) for path in re.findall("<path (.*?)/>", report)]
    assert sum(totals[::2]) == len(verdicts) and sum(totals[1::2]) == (~verdicts["keep"]).sum()


def test_results_display_as_escaped_tables(cleaned):
    run, result = cleaned
    for table in result._repr_html_(), prrl.audit(run, judged={MARKUP: True})._repr_html_():
        assert "<td>&lt;/script&gt;&lt;img" in table and "<img" not in table
