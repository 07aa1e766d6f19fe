from facewire_common.runtime.backoff import Backoff


def test_delays_double_up_to_the_limit_until_a_reset():
    backoff = Backoff(0.25, 1.5)
    assert [backoff.next_delay_s() for _ in range(5)] == [0.25, 0.5, 1, 1.5, 1.5]
    backoff.reset()
    assert backoff.next_delay_s() == 0.25
