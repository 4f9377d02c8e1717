import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import SPARK_STEPS, STEPS
from fadecast.jobs.lake import Lake
from fadecast.jobs.planning.choice import plan_step, plan_without_cluster, time_budget_s
from fadecast.jobs.planning.work import FADE_COST, Amount, Work, fade_training, state_training, training_amount
from fadecast.schemas.cluster import Cluster, Node, Resources
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings
from fadecast.schemas.settings.train import TrainSettings


def work_of(step, size, windows=0):
    return Work(step, STEPS[step].spark, Amount(size, windows=windows, cost=FADE_COST))


BIG_INGEST = work_of("ingest", 200_000)
TRAINING = work_of("train", 100, 500)


def configured(**sections):
    return Settings.model_validate(
        {"home": "/home", **sections, "spark": {"master": "yarn", **sections.get("spark", {})}}
    )


def cluster_of(count, cores=8, memory_mb=32_768, **node):
    return Cluster(source="the queue", nodes=[Node(cores=cores, memory_mb=memory_mb, **node)] * count)


def plan(work, cluster, earlier=(), budget_s=3600, **sections):
    return plan_step(work, "yarn-cluster", configured(**sections), cluster, [], earlier, budget_s)


def killed(role, overhead_mb):
    return [{"attempt": 1, "outcome": f"{role}_out_of_memory", f"{role}_overhead_mb": overhead_mb}]


@st.composite
def clusters(draw):
    def node():
        cores, memory_mb, gpus = draw(st.integers(1, 16)), draw(st.integers(1024, 40_000)), draw(st.integers(0, 2))
        used = {"used_cores": cores, "used_memory_mb": memory_mb, "used_gpus": gpus}
        used = {name: draw(st.integers(0, most)) for name, most in used.items()}
        return Node(cores=cores, memory_mb=memory_mb, gpus=gpus, speed=draw(st.floats(0.3, 3)), **used)

    limit = Resources(draw(st.integers(2, 60)), draw(st.integers(4000, 200_000)), draw(st.integers(0, 8)))
    return Cluster(
        source="the queue",
        nodes=[node() for _ in range(draw(st.integers(1, 6)))],
        queue_limit=limit,
        queue_free=Resources(*(draw(st.integers(0, most)) for most in limit)),
        largest_container=Resources(draw(st.integers(1, 8)), draw(st.integers(2048, 16_384)), 2),
        memory_step_mb=draw(st.sampled_from([1, 128, 1024])),
    )


def containers_of(request, step_mb):
    def rounded(memory_mb):
        return -(-memory_mb // step_mb) * step_mb

    driver_mb = request.driver_heap_mb + request.driver_overhead_mb if request.mode == "yarn-cluster" else 640
    executor = (request.cores, rounded(request.heap_mb + request.overhead_mb), request.gpus)
    return [(1, rounded(driver_mb), 0)] + [executor] * request.executors


def places_all(containers, rooms, order):
    """Allocates as YARN might: each container goes to whichever node with room reports in first."""
    rooms = [list(room) for room in rooms]
    for container in containers:
        open_rooms = [room for room in rooms if all(need <= free for need, free in zip(container, room, strict=True))]
        if not open_rooms:
            return False
        room = order.choice(open_rooms)
        room[:] = [free - need for need, free in zip(container, room, strict=True)]
    return True


@settings(max_examples=200)
@given(
    cluster=clusters(),
    work=st.builds(work_of, st.sampled_from(SPARK_STEPS), st.floats(0, 20_000), st.floats(0, 5000)),
    mode=st.sampled_from(["yarn-client", "yarn-cluster"]),
    objective=st.sampled_from(["deadline", "fastest", "cheapest"]),
    gpus=st.sampled_from([0, 0, 1]),
    earlier=st.sampled_from([[], killed("executor", 2048), killed("driver", 1024)]),
    budget_s=st.floats(0, 5000),
    order=st.randoms(use_true_random=False),
)
def test_a_plan_never_exceeds_a_node_or_the_queue(cluster, work, mode, objective, gpus, earlier, budget_s, order):
    chosen = configured(plan={"objective": objective}, spark={"executor_gpus": gpus})
    try:
        made = plan_step(work, mode, chosen, cluster, [], earlier, budget_s)
    except FadecastError:
        reject()
    containers = containers_of(made.chosen.request, cluster.memory_step_mb)

    assert all(places_all([container], [cluster.largest_container], order) for container in containers)
    assert places_all(containers, [node.total for node in cluster.nodes], order)
    assert places_all(containers, [cluster.queue_limit], order)
    if "will wait" not in made.reason:
        assert places_all(containers, [node.free for node in cluster.nodes], order)
        assert places_all(containers, [cluster.queue_free], order)


def test_each_objective_takes_its_own_end_of_the_trade_off():
    fastest, in_time, cheapest = (
        plan(BIG_INGEST, cluster_of(8), plan={"objective": objective}).chosen
        for objective in ("fastest", "deadline", "cheapest")
    )

    assert fastest.seconds < in_time.seconds < cheapest.seconds
    assert fastest.core_hours > in_time.core_hours > cheapest.core_hours
    assert in_time.seconds * 2 <= 3600  # Without history the margin is 100 %.


def test_a_small_fleet_gets_one_worker_even_when_speed_is_all():
    assert plan(work_of("train", 1, 5), cluster_of(8), plan={"objective": "fastest"}).chosen.request.executors == 1


def test_a_deadline_that_nothing_meets_takes_the_fastest_and_says_so():
    made = plan(BIG_INGEST, cluster_of(2), budget_s=10)

    assert made.chosen.seconds == min(option.seconds for option in made.options)
    assert "nothing is sure to end within the 10 s" in made.reason


def test_sizes_that_the_user_has_set_are_kept():
    request = plan(BIG_INGEST, cluster_of(8), spark={"executors": 5, "executor_cores": 3, "executor_overhead_mb": 700})

    assert (request.chosen.request.executors, request.chosen.request.cores) == (5, 3)
    assert request.chosen.request.overhead_mb == 700


def test_a_full_cluster_gets_the_smallest_request_to_wait_with():
    made = plan(BIG_INGEST, cluster_of(4, used_cores=8))

    assert (made.chosen.request.executors, made.chosen.request.cores) == (1, 1)
    assert "will wait" in made.reason


def test_workers_that_can_never_fit_fail_with_the_numbers():
    with pytest.raises(FadecastError, match=r"never hold train: it needs 4 x \(1 core, \d+ MB\).*room for 3.*4 cores"):
        plan(TRAINING, cluster_of(2, cores=2), train={"workers": 4})


@pytest.mark.parametrize(("role", "size"), [("executor", "overhead_mb"), ("driver", "driver_overhead_mb")])
def test_what_was_killed_for_memory_gets_twice_as_much(role, size):
    made = plan(TRAINING, cluster_of(2), killed(role, 2048))

    assert getattr(made.chosen.request, size) == 4096
    assert f"{role} was killed for memory" in made.reason


def test_doubling_stops_at_what_a_node_holds():
    made = plan(TRAINING, cluster_of(2, memory_mb=4096), killed("executor", 2048))

    assert made.chosen.request.heap_mb + made.chosen.request.overhead_mb == 4096


def test_memory_that_the_user_has_set_is_not_doubled_but_named():
    made = plan(TRAINING, cluster_of(2), killed("executor", 512), spark={"executor_overhead_mb": 512})

    assert made.chosen.request.overhead_mb == 512
    assert "`spark.executor_overhead_mb` is set" in made.reason


def test_training_is_as_slow_as_its_slowest_node():
    mixed = Cluster(source="", nodes=[Node(cores=8, memory_mb=32_768, speed=speed) for speed in (0.5, 1.5)])
    slow, even = (plan(TRAINING, nodes, train={"workers": 2}).chosen for nodes in (mixed, cluster_of(2)))

    assert slow.seconds_by_term["windows"] == 2 * even.seconds_by_term["windows"]


def test_energy_and_price_follow_the_cores_held():
    chosen = plan(TRAINING, cluster_of(2, watts=400, price_per_hour=2), train={"workers": 3}).chosen
    hours = chosen.seconds / 3600

    assert (chosen.core_hours, chosen.energy_wh, chosen.price) == pytest.approx((4 * hours, 200 * hours, hours))


def test_without_the_resourcemanager_the_configured_sizes_serve_and_the_plan_says_so():
    made = plan_without_cluster(BIG_INGEST, "yarn-client", configured(spark={"executors": 7}), [], [], "it timed out")

    assert made.chosen.request.executors == 7
    assert "because it timed out" in made.reason


def test_a_step_leaves_time_for_those_after_it():
    left_s = 1000
    for step in SPARK_STEPS:
        budget_s = time_budget_s(work_of(step, 1), left_s)
        assert budget_s == pytest.approx(time_budget_s(work_of(SPARK_STEPS[0], 1), 1000) * share(step))
        left_s -= budget_s
    assert left_s > 0
    assert time_budget_s(TRAINING, -5) == 0


def share(step):
    return STEPS[step].spark.time_share / STEPS[SPARK_STEPS[0]].spark.time_share


@pytest.mark.parametrize("objective", ["deadline", "fastest", "cheapest"])
@pytest.mark.parametrize(("sync", "several_pay"), [("all_reduce", False), ("local_steps", True)])
def test_more_workers_are_taken_only_where_their_exchanges_leave_a_gain(objective, sync, several_pay):
    work = Work("train", TRAINING.sizing, training_amount(Amount(10), 2400, 64, TrainSettings(sync=sync), FADE_COST))
    eight_cores = configured(spark={"master": "local[8]"}, plan={"objective": objective})
    made = plan_step(work, "process", eight_cores, cluster_of(1), [], [], 3600)
    workers = made.chosen.request.executors

    assert (workers > 1) == several_pay
    assert all(option.seconds > made.chosen.seconds for option in made.options if option.request.executors < workers)


def test_each_model_is_planned_with_its_own_number_of_exchanges(tmp_path):
    own = configured(train={"steps": 1000, "sync_steps": 100}, state={"steps": 1000, "sync_steps": 20})
    folder = Location(str(tmp_path))
    tables = Lake(folder).snapshot()

    assert fade_training(own, folder, tables).exchanges == 10
    assert state_training(own, folder, tables).exchanges == 50


def test_workers_may_share_cores_where_yarn_counts_only_memory():
    by_memory = cluster_of(2, cores=2).model_copy(update={"counts_cores": False})
    made = plan(TRAINING, by_memory, train={"workers": 4})

    assert made.chosen.request.executors == 4
    assert "share cores" in made.reason
    assert plan(BIG_INGEST, by_memory, plan={"objective": "fastest"}).chosen.request.total(by_memory).cores <= 4


def test_a_batch_is_shared_between_enough_gpus_to_fit_their_memory_or_is_refused():
    work = Work("train", TRAINING.sizing, training_amount(Amount(10), 10, 20_000, TrainSettings(), FADE_COST))

    def workers(gpu_memory_mb, **train):
        spark = {"executor_gpus": 1, "gpu_memory_mb": gpu_memory_mb}
        return plan(work, cluster_of(8, gpus=1), spark=spark, train=train).chosen.request.executors

    assert (workers(80_000), workers(16_000)) == (1, 3)
    with pytest.raises(FadecastError, match=r"needs about 22,048 MB on each GPU.*lower `train.batch`"):
        workers(16_000, workers=2)
