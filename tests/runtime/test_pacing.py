"""The limiter's decisions, against providers of every kind, on a simulated clock."""

from statistics import mean

import pytest

from tests.runtime.simulation import USAGE, Bucket, Flaky, Job, Minutes, Provider, Simulation, Slots

HOUR, DAY = 3600, 86_400
LOOPBACK = {"reply": 0.1, "spread": 0.02, "lag": 0.003}
however_stated = pytest.mark.parametrize("says", [None, "requests", "tokens"])


@however_stated
@pytest.mark.parametrize("holds", [1, 60])
def test_it_stays_at_a_limit_on_rate(says, holds):
    job = Simulation(Bucket(4, holds, says)).run(HOUR / 2)
    assert job.rate(120) >= 0.95 * 4 and job.requests_a_row <= 1.1


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("rate, holds", [(4, 60), (10, 1)])
def test_a_silent_limit_is_found_however_the_requests_fall(rate, holds, seed):
    job = Simulation(Bucket(rate, holds), seed=seed).run(20)
    assert len(job.refused) < 200
    assert job.run(400).rate(60) >= 0.95 * rate and job.requests_a_row <= 1.1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("reply", [0.2, 2])
def test_refusals_that_no_pace_avoids_at_most_double_a_jobs_time(reply, seed):
    assert Job(Flaky(0.05, seed=seed), 600, reply=reply).seconds <= 2 * Job(Provider(), 600, reply=reply).seconds


@pytest.mark.parametrize("provider", [lambda: Bucket(10), lambda: Slots(10)])
def test_a_limit_is_followed_through_refusals_that_no_pace_avoids(provider):
    assert Simulation(Flaky(0.05, provider())).run(300).rate(30) >= 0.7 * 10


@pytest.mark.parametrize("provider", [lambda: Bucket(50), lambda: Slots(5)])
def test_a_short_job_finds_its_limit_soon(provider):
    job = Job(provider(), 1000, **LOOPBACK)
    assert job.seconds <= 20 / 0.9 and job.requests_a_row <= 1.06


def test_a_limit_on_concurrency_is_found_soon_though_the_first_requests_overtake_each_other():
    class SlowToConnect(Job):
        def _one_way(self):
            return super()._one_way() + (self._random.uniform(0, 0.03) if self.now < 0.15 else 0)

    shares = [20 / SlowToConnect(Slots(5), 1000, seed=seed, **LOOPBACK).seconds for seed in range(20)]
    assert min(shares) >= 0.77 and mean(shares) >= 0.9


def test_a_high_limit_is_found_with_few_refusals():
    job = Simulation(Bucket(200), reply=0.2, callers=200).run(20)
    assert job.rate(3) >= 0.95 * 200 and job.requests_a_row <= 1.1


@pytest.mark.parametrize("provider", [lambda: Bucket(50), lambda: Slots(5)])
def test_workers_that_share_a_limit_use_it_to_the_end_of_a_job(provider):
    jobs = [Job(provider(), 1000, partition=25, processes=4, seed=seed, **LOOPBACK) for seed in range(8)]
    assert mean(20 / job.seconds for job in jobs) >= 0.87 and max(job.requests_a_row for job in jobs) <= 1.2
    assert min(20 / job.seconds for job in jobs) >= 0.85


@pytest.mark.parametrize("says", ["requests", "tokens"])
@pytest.mark.parametrize("holds, reply", [(1, 0.1), (60, 3)])
def test_processes_share_a_limit_in_headers_with_few_refusals_and_starve_none(says, holds, reply):
    job = Simulation(Bucket(50, holds, says), reply=reply, lag=0.003, callers=200, processes=4).run(200)
    assert job.rate(30) >= 0.97 * 50 and job.requests_a_row <= 1.03
    assert min(job.answered.values()) >= 0.1 * len(job.admitted)


def test_random_refusals_hold_back_nothing_that_headers_allow():
    assert Job(Flaky(0.05, Bucket(1, 60, "requests")), 58).seconds < 5


def test_a_few_seconds_of_refusals_are_no_limit_for_the_minute():
    class Busy(Provider):
        def admit(self, now):
            return not 0.5 < now < 6, {}, 1

    assert Job(Busy(), 200, **LOOPBACK).seconds < 20


@pytest.mark.parametrize("second", [0, 25, 50, 58])
@pytest.mark.parametrize("count, rows, most", [(60, 300, 1.15), (15, 90, 1.3), (5, 60, 2)])
def test_a_limit_by_the_clock_costs_few_requests(count, rows, most, second):
    job = Job(Minutes(count, second), rows, reply=0.3, lag=0.001)
    assert job.requests_a_row < most and job.seconds <= 1.2 * 60 * rows / count


@pytest.mark.parametrize("says", ["requests", "tokens"])
@pytest.mark.parametrize("holds", [1, 60])
def test_a_limit_in_headers_is_hardly_ever_broken(holds, says):
    assert Simulation(Bucket(4, holds, says)).run(600).requests_a_row <= 1.01


@however_stated
def test_it_finds_a_limit_of_three_requests_a_minute(says):
    job = Simulation(Bucket(0.05, 60, says)).run(12 * HOUR)
    assert job.rate() >= 0.9 * 0.05 and job.requests_a_row <= 1.15


@pytest.mark.parametrize("count, hours", [(15, 3), (300, 0.5)])
def test_it_fills_each_minute_of_the_clock(count, hours):
    job = Simulation(Minutes(count)).run(hours * HOUR)
    assert job.rate() >= 0.9 * count / 60 and job.requests_a_row <= 1.15


@however_stated
def test_it_follows_a_limit_that_rises_and_falls(says):
    job = Simulation(Bucket(lambda now: 10 if 400 < now < 800 else 2, 2, says)).run(1200)
    assert job.rate(520, 800) >= 0.9 * 10 and job.rate(860) >= 0.75 * 2
    assert job.requests_a_row <= 1.15


def test_a_days_limit_is_spent_at_once_and_then_as_it_refills():
    job = Simulation(Bucket(1000 / DAY, DAY, "requests", period=DAY)).run(DAY)
    assert job.admitted[990] < 60 and len(job.admitted) >= 1990
    assert job.requests_a_row <= 1.01


@however_stated
def test_replies_that_take_a_minute_do_not_slow_it(says):
    job = Simulation(Bucket(4, 1, says), reply=60, callers=1000).run(HOUR / 3)
    assert job.rate(300) >= 0.9 * 4 and job.requests_a_row <= 1.1


@pytest.mark.parametrize("slots, reply", [(1, 1), (5, 1), (40, 60)])
def test_it_stays_at_a_limit_on_concurrency(slots, reply):
    job = Simulation(Slots(slots), reply=reply).run(600 * reply)
    assert job.rate() >= 0.95 * slots / (reply + job.lag) and job.requests_a_row <= 1.1


def test_it_follows_a_limit_on_concurrency_that_rises_and_falls():
    job = Simulation(Slots(lambda now: 20 if 200 < now < 500 else 3)).run(800)
    assert job.rate(320, 500) >= 0.85 * 20 and job.rate(560) >= 0.85 * 3
    assert job.requests_a_row <= 1.1


@pytest.mark.parametrize("provider", [lambda: Bucket(5), lambda: Bucket(5, 60, "requests"), lambda: Slots(6)])
@pytest.mark.parametrize("processes", [2, 4])
def test_processes_on_one_key_settle_at_the_limit_together(provider, processes):
    job = Simulation(provider(), processes=processes).run(HOUR / 3)
    assert job.rate(60) >= 0.9 * 5 and job.requests_a_row <= 1.2


def test_with_no_limit_it_holds_nothing_back():
    job = Simulation(Provider()).run(30)
    assert job.rate(5) >= 0.97 * 64 / (job.reply + job.lag)


@pytest.mark.parametrize(
    "ceiling, rate",
    [
        ({"requests_per_minute": 120}, 2),
        ({"tokens_per_minute": 180 * USAGE.total_tokens}, 3),
        ({"concurrency": 4}, 4 / 1.05),
    ],
)
def test_a_ceiling_is_reached_and_kept(ceiling, rate):
    assert Simulation(Provider(), **ceiling).run(600).rate() == pytest.approx(rate, rel=0.02)


def test_a_lower_limit_is_found_beneath_a_ceiling():
    job = Simulation(Bucket(4), requests_per_minute=6000).run(600)
    assert job.rate(60) >= 0.9 * 4 and job.requests_a_row <= 1.1
