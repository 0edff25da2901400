from datetime import timedelta

import pytest

from everloop.domain.clock import now
from everloop.domain.timer import Schedule, Timer

HOUR = timedelta(hours=1)


def timer_of(id_="timer_1", **schedule):
    return Timer.from_schedule(Schedule(**schedule), None, id_, [], "api")


@pytest.mark.parametrize("jitter", [600, 36_000])
@pytest.mark.parametrize("schedule", [{"cron": "@hourly"}, {"every_seconds": 3600}])
def test_with_jitter_each_slot_fires_once_and_nothing_drifts(schedule, jitter):
    for n in range(10):
        timer = timer_of(f"timer_{n}", **schedule, jitter_seconds=jitter)
        first_slot = timer.slot
        for count in range(30):
            assert timedelta() <= timer.next_at - (first_slot + HOUR * count) <= timedelta(seconds=jitter)
            assert timer.slot == first_slot + HOUR * count
            timer.next_at = timer.next_time_after(timer.next_at + timedelta(seconds=count))


def test_jitter_spreads_a_crowd_evenly():
    minutes = [timer_of(f"timer_{n}", delay_seconds=0, jitter_seconds=600).offset.seconds // 60 for n in range(2000)]
    assert all(150 < minutes.count(minute) < 250 for minute in range(10))


def test_firing_by_hand_brings_back_no_slot_from_before_the_timer_was_made():
    timer = timer_of(cron="@hourly", jitter_seconds=1_000_000)
    assert timer.offset > HOUR and timer.next_time_after(now()) == timer.next_at


def test_a_slot_that_has_come_survives_a_move_and_the_next_is_in_the_new_zone():
    timer = timer_of(cron="0 9 * * *", jitter_seconds=600)
    due = timer.next_at
    timer.move_to("Asia/Tokyo", timer.slot)
    assert (timer.next_at, timer.next_time_after(due)) == (due, due + HOUR * 15)
