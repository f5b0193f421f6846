"""The share of a model's time that is spent in visops' operators."""

import time
from collections import Counter
from statistics import median

from visops._runtime.dispatch.operator import OPERATORS

ROUNDS = 5
_seconds = Counter()


def _timed(name, function):
    def call(*args, **kwargs):
        start = time.perf_counter()
        result = function(*args, **kwargs)
        _seconds[name] += time.perf_counter() - start
        return result

    return call


def time_the_operators():
    for op in OPERATORS.values():
        op.run_plain, op.into = _timed(op.name, op.run_plain), _timed(op.name, op.into)


def report(work, model, make_batch):
    """Print the medians of ``work(model, make_batch())``, after its first call, which compiles or loads kernels."""
    rounds = []
    for _ in range(1 + ROUNDS):
        _seconds.clear()
        _timed("whole", work)(model, make_batch())
        rounds.append(_seconds.copy())
    ours = {name: median(each[name] for each in rounds[1:]) for name in _seconds}
    whole = ours.pop("whole")
    parts = ", ".join(f"{name} {1e3 * part:.1f} ms" for name, part in Counter(ours).most_common())
    share = sum(ours.values()) / whole
    print(f"{work.__name__}: first {rounds[0]['whole']:.1f} s, then {share:.1%} of {whole:.2f} s ({parts})", flush=True)
