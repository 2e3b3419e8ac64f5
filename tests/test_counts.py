import itertools

import pytest

from rescoring.counts import Errors, Matches, bootstrap_interval, paired_p_value


def test_the_p_value_is_near_that_of_all_swaps():
    first, second = [5, 3, 4, 6, 2, 7, 1, 4], [3, 3, 1, 7, 1, 4, 0, 2]
    differences = [a - b for a, b in zip(first, second, strict=True)]
    sums = [abs(sum(signed)) for signed in itertools.product(*((d, -d) for d in differences))]
    exact = sum(total >= sum(differences) for total in sums) / len(sums)
    assert paired_p_value(first, second) == pytest.approx(exact, abs=0.01)


def test_equal_systems_do_not_differ():
    assert paired_p_value([1, 2], [1, 2]) == 1.0


def test_the_interval_of_a_proportion_is_the_normal_one():
    counts = [Errors(n % 2, 1) for n in range(400)]  # standard error 0.5 / 20
    interval = bootstrap_interval(counts, lambda total: total.rate)
    assert interval == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.008)
    assert interval == bootstrap_interval(counts, lambda total: total.rate)


def test_one_recording_or_an_undefined_metric_has_no_interval():
    assert bootstrap_interval([Errors(1, 2)], lambda total: total.rate) is None
    assert bootstrap_interval([Matches(), Matches()], lambda total: total.f1) is None
