import numpy as np
import pytest
from scipy import stats

from facewire_lab.experiments.settings import CodedImage
from facewire_lab.experiments.uncertainty import Tally
from facewire_lab.frontier import select_significant_gains


def make_tally(success_counts, trial_count=10, split_count=1):
    return Tally.from_splits([success_counts] * split_count, [[trial_count] * len(success_counts)] * split_count)


def test_gain_matches_a_paired_t_test():
    first, second = np.random.default_rng(0).integers(5, 11, (2, 30))
    gain, margin = make_tally(first).compute_gain(make_tally(second))
    assert (gain - margin, gain + margin) == pytest.approx(
        stats.ttest_rel(first / 10, second / 10).confidence_interval()
    )


def test_interval_covers_the_true_rate_when_people_differ():
    rng = np.random.default_rng(0)
    intervals = [make_tally(rng.binomial(10, rng.beta(4, 1, 40))).compute_interval() for _ in range(500)]
    assert 0.92 < np.mean([low < 0.8 < high for low, high in intervals]) < 0.98


def test_repeated_splits_do_not_narrow_the_interval():
    counts = [10, 10, 2, 9, 10, 5]
    assert make_tally(counts, split_count=10).compute_interval() == pytest.approx(make_tally(counts).compute_interval())


def test_a_perfect_score_has_a_lower_bound_below_one():
    low, high = make_tally([10] * 20).compute_interval()
    assert 0.7 < low < 0.9
    assert high == pytest.approx(1)


def test_more_bits_are_recommended_only_for_a_significant_gain():
    counts_by_bits = {400: [10] + [9] * 19, 200: [9] * 20, 150: [7] + [5] * 19, 100: [5] * 20}
    rows = select_significant_gains(({"bits": bits}, make_tally(counts)) for bits, counts in counts_by_bits.items())
    assert [(row["bits"], row["gain"]) for row in rows] == [(100, None), (200, pytest.approx(0.4))]


@pytest.mark.parametrize("image_format", ["jpeg", "webp", "avif"])
@pytest.mark.parametrize("pixel", [90, (200, 100, 30)])
def test_image_formats_preserve_shape_and_channel_order(image_format, pixel):
    crop = np.full((48, 48, *np.shape(pixel)), pixel, np.uint8)
    setting = CodedImage(80, side=32, format=image_format)
    decoded = setting.decode(setting.encode(crop), 48, grey=crop.ndim == 2)
    np.testing.assert_allclose(decoded.astype(int), crop.astype(int), atol=4, strict=True)
