"""The metrics' names, and the docs and the dashboard that use them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import workbench
from workbench.engine.snapshot import ReplicaState
from workbench.server.metrics import PrometheusMetrics

ROOT = Path(__file__).parents[2]
DASHBOARD = json.loads((ROOT / "examples" / "grafana-dashboard.json").read_text("utf-8"))
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
SCRAPE_LABELS = {"job", "instance"}
NOT_BASE_UNITS = r"(milli|micro|nano)\w+|[mun]?s|secs?|minutes|hours|[kmg]i?b|\w+bytes|bits|percent"


def scrape(metrics):
    return list(text_string_to_metric_families(metrics.render().decode()))


def own(families):
    return [family for family in families if family.name.startswith("workbench_")]


@pytest.fixture(scope="module")
def families():
    """Every series: a simulated GPU gives a KV pool, and its state stands in for a replica's."""
    with workbench.Engine("qwen3-tts", device="sim:H100") as engine:
        metrics = PrometheusMetrics(engine)
        with engine.listening(metrics.record):
            engine.speak("Hi.").result()
        state = engine.snapshot()
        engine.snapshot = lambda: replace(state, replicas=(ReplicaState(state, 1, 0),))
        return scrape(metrics)


@pytest.fixture(scope="module")
def labels(families):
    """The names of each series' labels. The process's own series exist on Linux alone."""
    found = {s.name: {*s.labels, *SCRAPE_LABELS} for family in families for s in family.samples}
    return {"process_resident_memory_bytes": SCRAPE_LABELS} | found


def naming_faults(family):
    words = family.name.split("_")
    labels = {pair for sample in family.samples for pair in sample.labels.items()}
    rules = {
        "snake case": re.fullmatch(r"workbench(_[a-z]+)+", family.name),
        "help": family.documentation,
        "base units": not any(re.fullmatch(NOT_BASE_UNITS, word) for word in words),
        "the unit last": not {"seconds", "bytes", "tokens"} & set(words[:-1]),
        "suffix": words[-1] not in ("total", "count", "sum", "bucket", "created", family.type),
        "no label in the name": not {name for name, _ in labels} & set(words[-1:]),
        "no total among labels": not {value for _, value in labels} & {"total", "all"},
    }
    return [rule for rule, holds in rules.items() if not holds]


def query_faults(expr, legend, labels):
    """The metrics and labels that a query names and that do not exist."""
    names = re.findall(r"\b(?:workbench|process)_\w+", expr)
    if unknown := [name for name in names if name not in labels]:
        return unknown
    grouped = [set(each.split(", ")) for each in re.findall(r"\b(?:by|on) \((.*?)\)", expr)]
    used = set(re.findall(r'(\w+)(?:=|=~|!=|!~)"', expr)).union(*grouped)
    shown = set(re.findall(r"{{(\w+)}}", legend))
    kept = set.intersection(*(labels[name] for name in names), *grouped)
    return [*(label for name in names for label in used - labels[name]), *(shown - kept)]


def test_the_names_follow_prometheus_naming_guide(families):
    assert {f.name: naming_faults(f) for f in own(families) if naming_faults(f)} == {}


@pytest.mark.parametrize(
    ("series", "rule"),
    [
        ("workbench_step_ms", "base units"),
        ("workbench_bytes_used", "the unit last"),
        ("workbench_requests_created", "suffix"),
        ('workbench_kv_tokens{state="total"}', "no total among labels"),
    ],
)
def test_a_bad_name_is_caught(series, rule):
    name = series.partition("{")[0]
    (family,) = text_string_to_metric_families(f"# HELP {name} Text\n{series} 1\n")
    assert naming_faults(family) == [rule]


def test_the_docs_give_each_metric_with_its_type_and_labels(families):
    documented = {}
    for row in re.findall(r"^\| (`.*)", (ROOT / "docs/metrics.md").read_text("utf-8"), re.M)[1:]:
        names, kind, by = row.split("|")[:3]
        for name in re.findall(r"`(\w+)`", names):
            documented[f"workbench_{name}"] = kind.strip(), set(re.findall(r"\w+", by))
    assert documented == {
        f.name + ("_total" if f.type == "counter" else ""): (
            f.type,
            set(f.samples[0].labels) - {"le", "simulated"},
        )
        for f in own(families)
    }


def test_the_dashboards_queries_name_real_metrics_and_labels(labels):
    queries = [(target["expr"], target["legendFormat"]) for target in TARGETS]
    for variable in DASHBOARD["templating"]["list"][1:]:
        expr, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append((expr, "{{" + label + "}}"))
    assert [
        (expr, faults) for expr, *a in queries if (faults := query_faults(expr, *a, labels))
    ] == []
    assert query_faults("workbench_kv_tokens", "", labels) == ["workbench_kv_tokens"]
    assert query_faults('workbench_queue_depth{stage="a"}', "", labels) == ["stage"]
    assert query_faults("sum by (model) (workbench_queue_depth)", "{{phase}}", labels) == ["phase"]


def test_the_dashboard_shows_every_metric_and_marks_simulated_ones(families):
    shown = " ".join(target["expr"] for target in TARGETS)
    assert [family.name for family in own(families) if family.name not in shown] == []
    for target in TARGETS:
        assert "{{simulated}}" in target["legendFormat"] or target["expr"].startswith("process_")


def test_counters_start_at_0_so_that_a_rate_sees_the_first_failure(piper):
    samples = [sample for family in scrape(PrometheusMetrics(piper)) for sample in family.samples]
    found = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert found["workbench_requests_total", "piper", "failed"] == 0
    assert found["workbench_first_audio_seconds_count", "piper"] == 0
