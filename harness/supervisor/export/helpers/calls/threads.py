import sys
from concurrent.futures import ThreadPoolExecutor


def on_two_threads(first, second, check, times=2000):
    """Calls both again and again at the same time, and checks each result against a lone call's."""
    sys.setswitchinterval(1e-6)

    def repeat(calls, alone):
        for _ in range(times):
            check(calls(), alone)

    lone_results = first(), second()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(repeat, (first, second), lone_results))
