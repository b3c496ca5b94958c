from unittest import mock

import workbench
from workbench.engine import loaded_models


def test_snapshots_plan_the_default_voice_again_only_after_a_change():
    with (
        workbench.Engine("qwen3-tts", device="sim:L4", threaded=False) as engine,
        mock.patch.object(loaded_models, "split_for_one", wraps=loaded_models.split_for_one) as spy,
    ):
        least = engine.snapshot().budget.least_bytes
        spy.reset_mock()
        assert engine.snapshot().budget.least_bytes == least
        assert not spy.called
        engine.memory = "12GiB"
        spy.reset_mock()
        assert engine.snapshot().budget.least_bytes == least
        assert spy.called
