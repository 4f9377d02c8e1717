import pytest

from fadecast.infra.yarn.diagnostics import container_failure, first_error

MEMORY_KILL = (
    "Container [pid=7,containerID=container_1_0001_01_000002] is running 5033984B beyond the 'PHYSICAL' memory limit. "
    "Current usage: 644.8 MB of 640 MB physical memory used; 4.1 GB of 1.3 GB virtual memory used. Killing container."
)


def test_a_memory_kill_is_named_with_its_numbers_and_the_setting():
    kind, sentence = container_failure(MEMORY_KILL, "driver")

    assert kind == "driver_out_of_memory"
    assert "644.8 MB of 640 MB" in sentence
    assert "spark.driver_overhead_mb" in sentence


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Container killed by YARN for exceeding physical memory limits.", "executor_out_of_memory"),
        ("Exit status: -100. Diagnostics: Container released on a *lost* node.", "node_lost"),
    ],
)
def test_sparks_words_for_a_lost_executor_are_understood(text, kind):
    assert container_failure(text, "executor").kind == kind


def test_an_ordinary_crash_is_not_blamed_on_yarn():
    assert container_failure("exited with exitCode: 13\nMemoryError: no room", "driver") is None


def test_the_first_real_error_is_found_inside_sparks_wrappers():
    text = (
        "py4j.protocol.Py4JJavaError: An error occurred while calling collectAndServe.\n"
        "pyspark.errors.PythonException: An exception was thrown from the Python worker:\n"
        "Traceback (most recent call last):\n"
        '  File "files.py", line 52, in __exit__\n'
        "io.UnsupportedOperation: seek\n"
        "KeyError: 'a later consequence'\n"
    )

    assert first_error(text) == "io.UnsupportedOperation: seek"


@pytest.mark.parametrize("error", ["OSError: disk", "java.io.IOException: disk", "Exception: disk"])
def test_errors_are_known_by_their_class_name(error):
    assert first_error(f"WARNING: Using incubator modules\n{error}\nShutdown hook called") == error


def test_without_an_exception_the_last_words_serve():
    assert first_error("starting\n./environment/bin/python: not found\n") == "./environment/bin/python: not found"
