"""What cannot be right is refused while compiling, with the name of the function that does it."""

import pytest
import torch

from visops._runtime.cpu.language import (
    at,
    copy_run,
    exp_of_negative,
    float32,
    float64,
    inline,
    int32,
    int64,
    iota,
    kernel,
    load,
    mask_bits,
    maximum,
    one_register,
    reinterpret,
    scratch,
    splat,
    store,
    uint8,
    uint64,
    where,
)

REFUSED = {}


def _refused(message):
    def note(function):
        REFUSED[function] = message
        return inline(function)

    return note


@_refused("cannot `raise` or `assert`")
def _raises(ints, floats):
    if ints[0] > 0:
        raise ValueError("positive")


@_refused("cannot `raise` or `assert`")
def _asserts(ints, floats):
    assert ints[0] > 0


@_refused("int32 or None")
def _may_be_none(ints, floats):
    last = None
    for i in range(ints[0]):
        last = ints[i]
    return last + 1


@_refused("cannot be set to vector")
def _writes_a_vector_as_an_element(ints, floats):
    floats[0] = iota(one_register(float32))


@_refused("float32 would be truncated to int32")
def _writes_a_fraction(ints, floats):
    ints[0] = floats[0]


@_refused("float64 would be truncated to int32")
def _splats_a_fraction(ints, floats):
    splat(one_register(int32), 1.5)


@_refused("float32 would be truncated to int32")
def _loads_fractions(ints, floats):
    load(at(floats), one_register(int32))


@_refused("float32 would be truncated to int32")
def _stores_fractions(ints, floats):
    store(at(ints), iota(one_register(float32)))


@_refused("float32 would be truncated to int32")
def _copies_fractions(ints, floats):
    copy_run(at(ints), at(floats), 1)


@_refused("float32 would be truncated to int")
def _counts_to_a_fraction(ints, floats):
    for i in range(floats[0]):
        ints[i] = 0


@_refused("both uint64 and a signed integer")
def _compares_mixed_signs(ints, floats):
    ints[0] = uint64(ints[1]) < ints[2]


@_refused("indices must be integers")
def _indexes_by_a_float(ints, floats):
    ints[floats[0]] = 0


@_refused("has 1 indices, got 2")
def _has_too_many_indices(ints, floats):
    ints[0, 0] = 0


@_refused("`limit` cannot be float64")
def _has_a_fractional_limit(ints, floats):
    load(at(floats), one_register(float32), 1.5)


@_refused("by position")
def _uses_a_keyword(ints, floats):
    load(at(floats), one_register(float32), limit=1)


@_refused("both uint64 and a signed integer")
def _mixes_signs(ints, floats):
    maximum(uint64(1), ints[0])


@_refused("256 does not fit")
def _has_too_large_a_constant(ints, floats):
    return iota(one_register(uint8)) + 256


@_refused("same number of lanes")
def _mixes_lengths(ints, floats):
    return iota(one_register(float32)) + iota(one_register(float64))


@_refused("no operator `and`")
def _masks_floats(ints, floats):
    return iota(one_register(float32)) & 1


@_refused("no operator `add`")
def _adds_masks(ints, floats):
    mask = iota(one_register(float32)) > 0
    return mask + mask


@_refused("`mask` cannot be")
def _chooses_by_numbers(ints, floats):
    where(iota(one_register(int32)), 1, 0)


@_refused("takes a mask")
def _takes_the_bits_of_numbers(ints, floats):
    mask_bits(iota(one_register(int32)))


@_refused("same size")
def _reinterprets_as_wider(ints, floats):
    reinterpret(floats[0], int64)


@_refused("vector of floats")
def _exponentiates_integers(ints, floats):
    exp_of_negative(iota(one_register(int32)))


@kernel
def _call(task, function, ints, floats):
    function(ints, floats)


@pytest.mark.parametrize("function", REFUSED, ids=lambda function: function.__name__)
def test_a_subroutine_is_refused(function):
    with pytest.raises(TypeError, match=f"{function.__name__}: .*{REFUSED[function]}"):
        _call(1, function, torch.zeros(64, dtype=torch.int32), torch.zeros(64))


def test_a_kernel_that_raises_is_refused():
    @kernel
    def raises(task):
        raise IndexError

    with pytest.raises(TypeError, match=r"raises: line \d+: a kernel cannot `raise`"):
        raises(1)


def test_a_kernel_that_needs_the_interpreter_is_refused():
    @kernel
    def prints(task):
        print(1)

    with pytest.raises(TypeError, match=r"prints needs \w+ from Numba's run-time library"):
        prints(1)


def test_a_fraction_in_a_tuple_is_refused():
    @kernel
    def pairs(task):
        scratch(task, (0, 0), 1)[0] = 1, 1.5

    with pytest.raises(TypeError, match="pairs: float64 would be truncated to int64"):
        pairs(1)


def test_a_bool_in_a_tuple_is_refused():
    with pytest.raises(TypeError, match="pass it as an int"):
        _call(1, _raises, (True, 1), None)


@kernel
def _checked_by_numba(task, output, index, step):
    for i in range(0, 2, step):
        output[i] = (1, 2)[index]


@pytest.mark.parametrize(("index", "step"), [(2, 1), (0, 0)], ids=["index", "step"])
def test_a_check_that_depends_on_values_is_no_memory_error(index, step):
    with pytest.raises(RuntimeError, match=r"_checked_by_numba failed .* a tuple's index or a range's step"):
        _checked_by_numba(1, torch.zeros(2), index, step)
