"""Any file is a profile that exports and plans, or it gets one of our errors."""

import json
from contextlib import contextmanager

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzzing import examples
from tests.planning.mutations import any_profile
from tests.planning.samples import export_profile
from workbench import WorkbenchError
from workbench.models.catalog import hub_ids
from workbench.planning.planner import make_plan
from workbench.planning.profiles import choose_profile, full_name

FILES = st.randoms(use_true_random=True).map(any_profile)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load_(data):
        path.write_bytes(data)
        return choose_profile(path)

    path = tmp_path_factory.mktemp("profile") / "my.yaml"
    return load_


@contextmanager
def may_refuse():
    try:
        yield
    except WorkbenchError as error:
        assert str(error).isprintable()  # noqa: PT017
        assert len(str(error)) < 700  # noqa: PT017


def plan(profile, memory):
    return make_plan(profile.overridden(memory=profile.settings.memory or memory))


def is_known(profile):
    """Any other model name would be looked up on the hub."""
    return full_name(profile.settings.model or "piper") in hub_ids()


@examples(150)
@given(FILES)
def test_an_export_reads_back_as_itself(load, data):
    exported = None
    with may_refuse():
        if is_known(profile := load(data)):
            exported = export_profile(profile.settings, {})
    if exported:
        assert export_profile(load(exported.encode()).settings, {}) == exported


@examples(20)
@example(b"config_cls: A\nmodel_path: qwen3-tts\nmemory: 100MiB")
@example(b"memory: .000000000001")
@given(FILES)
def test_a_plans_own_profile_fits(load, data):
    found = None
    with may_refuse():
        if is_known(profile := load(data)):
            found = plan(profile, "24GiB")
    if found:
        assert json.dumps(found.as_json(), allow_nan=False)
        assert found.budget_bytes > 0
        assert plan(load(found.profile.encode()), found.budget_bytes).fits
