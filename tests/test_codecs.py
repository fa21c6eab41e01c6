import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from splitsense.protocol import messages
from splitsense.protocol.codecs import built_in_codecs
from splitsense.protocol.packing import pack, unpack
from splitsense.protocol.requests import Epochs, Requests

BITS = st.integers(1, 8)


def matrices(limit):
    shapes = array_shapes(min_dims=2, max_dims=2, max_side=9)
    return arrays(np.float32, shapes, elements=st.floats(-limit, limit, width=32, allow_subnormal=False))


def through(content, name, values, seed=0):
    """Encode and decode with separate instances, as two parties do."""
    make = built_in_codecs(content)[name]
    payload = make().encode(values, np.random.default_rng(seed))
    return make().decode(payload, values.shape), len(payload)


@given(st.integers(1, 32).flatmap(lambda b: st.tuples(st.just(b), st.lists(st.integers(0, 2**b - 1)))))
def test_packing_equals_one_long_little_endian_number(case):
    bits, values = case
    number = sum(value << (bits * index) for index, value in enumerate(values))
    payload = pack(np.array(values, np.int64), bits)
    assert payload == number.to_bytes((bits * len(values) + 7) // 8, "little")
    assert unpack(payload, bits, len(values)).tolist() == values


@given(matrices(2.0**100), st.sampled_from(["values", "gradients"]))
def test_float32_is_exact(values, content):
    decoded, size = through(content, "float32", values)
    assert np.array_equal(decoded, values)
    assert size == 4 * values.size


def test_float16_saturates():
    decoded, _ = through("values", "float16", np.float32([[1e9, -1e9, 0.5]]))
    assert decoded.tolist() == [[65504, -65504, 0.5]]


@given(matrices(1), BITS)
def test_squashed_codes_take_their_bits_and_land_within_half_a_level(values, bits):
    decoded, size = through("squashed", f"int{bits}", values)
    assert size == -(-bits * values.size // 8)
    assert np.abs(decoded - values).max() <= 1 / (2**bits - 1) + 1e-6


@given(matrices(2.0**20), BITS)
def test_other_codes_land_within_half_a_level_whatever_their_batch(values, bits):
    decoded, size = through("values", f"int{bits}", values)
    assert size == 8 * len(values) + -(-bits * values.size // 8)
    allowed = np.ptp(values, axis=1) / (2 * (2**bits - 1)) + 1e-6 * np.abs(values).max(1)
    assert (np.abs(decoded - values).max(1) <= allowed).all()
    assert np.array_equal(through("values", f"int{bits}", values[:1])[0], decoded[:1])


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("size", [1e-20, 1.0, 1e12])
def test_gradients_are_right_on_average(bits, size):
    row = np.float32([[-1, -0.31, 0, 0.02, 0.77]]) * np.float32(size)
    decoded, length = through("gradients", f"int{bits}", row.repeat(40_000, axis=0))
    assert length == 2 + 25_000 * bits
    # Five standard errors of the coarsest rounding.
    assert decoded.mean(0, dtype=float) / size == pytest.approx(row[0] / size, abs=0.025)


@given(matrices(2.0**20), st.integers(2, 8))
def test_a_zero_gradient_stays_zero(values, bits):
    values[0] = 0
    assert not through("gradients", f"int{bits}", values)[0][0].any()


@pytest.mark.parametrize("content", ["squashed", "values", "gradients"])
@pytest.mark.parametrize("name", ["float32", "int3"])
def test_a_payload_of_the_wrong_length_is_refused(content, name):
    codec = built_in_codecs(content)[name]()
    payload = codec.encode(np.ones((4, 8), np.float32), np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"bytes|size"):
        codec.decode(payload[:-1], (4, 8))


@given(
    st.integers(1, 10**5).flatmap(
        lambda n: st.tuples(st.just(n), st.lists(st.integers(0, n - 1), min_size=1))
    ),
    st.sampled_from([None, 7]),
)
def test_a_request_names_the_same_samples_on_arrival(case, step):
    size, rows = case
    sent = messages.encode(Requests(size, size // 2, 3).of(step, np.array(rows, np.int64)))
    assert Requests(size, size // 2, 3).rows(messages.decode(sent)).tolist() == rows


@given(st.integers(0, 10**6), st.integers(1, 300))
def test_a_batch_of_the_usual_order_is_asked_for_in_a_few_bytes(place, count):
    rows = Epochs(np.arange(100), 3).take(place, count)
    sent = messages.encode(Requests(150, 100, 3).of(5, rows, place))
    assert len(sent) <= 13
    assert Requests(150, 100, 3).rows(messages.decode(sent)).tolist() == rows.tolist()


def test_ends_that_shuffle_differently_notice():
    sent = Requests(150, 100, 3).of(0, Epochs(np.arange(100), 3).take(0, 32))
    with pytest.raises(ValueError, match="shuffle differently"):
        Requests(150, 100, 4).rows(sent)
