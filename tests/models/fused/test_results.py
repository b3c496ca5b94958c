"""The real kernels against the plain path, in Triton's interpreter and on a GPU."""

import pytest
import torch

from tests.models.fused import cases, interpreter

NAMES = [*cases.QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in cases.SLOW)]


@pytest.mark.parametrize("dtype", cases.MOST_ERROR, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_matches_the_plain_path_and_not_a_spoiled_call(with_kernels, name, dtype):
    error, control = with_kernels(cases.errors, name, dtype)
    assert error < cases.MOST_ERROR[dtype] < control


@pytest.mark.parametrize("name", cases.QUICK)
def test_a_method_is_one_launch(interpreted, name):
    assert interpreted(interpreter.work_of, name) == ["kernel"]


def test_one_sequences_nan_does_not_reach_the_others_in_its_tile(with_kernels):
    assert with_kernels(cases.rows_with_nan) == [2, 3]


def test_the_zeros_of_a_capture_are_safe_to_run(with_kernels):
    assert with_kernels(cases.error_at_capture) < 1e-6


def test_a_pool_may_have_more_elements_than_an_int32_counts(with_kernels):
    assert with_kernels(cases.error_far_into_a_pool, torch.bfloat16) == 0


@pytest.mark.slow
def test_of_equal_tokens_the_first_are_kept(with_kernels):
    assert with_kernels(cases.tied_tokens) == [[1], [1, 2, 4], [1, 2]]


@pytest.mark.slow
def test_nonsense_still_gives_tokens_in_range(with_kernels):
    assert set(with_kernels(cases.tokens_from_nonsense).flatten().tolist()) <= set(range(5))


def test_a_larger_vocabulary_takes_the_plain_path(with_kernels):
    assert with_kernels(cases.last_of_too_many_tokens) == 8192


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_tiny_qwen_gives_its_golden_codes(interpreted, tmp_path):
    is_fused, is_equal, db = interpreted(interpreter.speak_the_golden, tmp_path)
    assert is_fused
    assert is_equal
    assert db > 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "share", "passes"),
    [("float32", 0.2, True), ("bfloat16", 0.2, True), ("bfloat16", 0.02, False)],
)
def test_the_trials_at_load_pass_with_a_margin(interpreted, tmp_path, dtype, share, passes):
    assert interpreted(interpreter.passes_its_trials, tmp_path, dtype, share) == passes
