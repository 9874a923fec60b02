import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsec import codec
from fedsec.errors import InvalidArgument, LimitExceeded, ProtocolError
from fedsec.limits import MAX_PARTIES, MAX_VECTOR_LENGTH
from fedsec.secagg import Identity, Roster, Round, Threat, pack_cohort, unpack_cohort

A, B = Identity(b"a" * 32), Identity(b"b" * 32)


@pytest.mark.parametrize(
    "options",
    [{"colluders": -1}, {"dropouts": 0.5}, {"dropouts": True}, {"server": ""}, {"min_cohort": 0}],
)
def test_a_meaningless_threat_is_refused_also_from_the_wire(options):
    with pytest.raises(InvalidArgument, match=next(iter(options))):
        Threat(**options)
    with pytest.raises(ProtocolError):
        codec.decode(codec.encode(options), Threat)


@pytest.mark.parametrize(
    ("threat", "good", "bad", "message"),
    [
        (Threat(), (9, 9), (8, 9), "Set its min_cohort"),
        (Threat(), (9, 9), (10, 9), "larger than the roster"),
        (Threat(min_cohort=5), (5, 9), (4, 9), "below min_cohort=5"),
        (Threat(colluders=2, dropouts=2, server="curious"), (5, 5), (4, 4), "no honest party"),
        (Threat(colluders=2, dropouts=2), (7, 7), (6, 6), "lie about dropouts"),
        (Threat(dropouts=1), (2000, 2000), (2001, 2001), "limit of 2,000"),
    ],
)
def test_cohorts_are_checked_at_the_boundary(threat, good, bad, message):
    threat.check_cohort(*good)
    with pytest.raises(InvalidArgument, match=message):
        threat.check_cohort(*bad)


def test_a_signature_holds_for_one_signer_purpose_and_message():
    roster, signature = Roster(("a", "b"), (A.public, B.public)), A.sign("ab", b"c")
    roster.verify(0, "ab", b"c", signature)
    for claim in [(1, "ab", b"c"), (-2, "ab", b"c"), (0, "a", b"bc"), (0, "ab", b"d")]:
        with pytest.raises(ProtocolError):
            roster.verify(*claim, signature)


def test_identities_and_rosters_pickle_and_show_no_secret():
    roster = Roster(("a", "b"), (A.public, B.public))
    identity, copy = pickle.loads(pickle.dumps((B, roster)))
    assert copy.index_of(identity.public) == 1
    assert {roster, copy} == {roster}
    assert roster != Roster(("a", "c"), roster.keys)
    assert roster != Roster(roster.names, roster.keys[::-1])
    assert "bbbb" not in repr(B) and B.secret.hex()[:8] not in repr(B)
    with pytest.raises(InvalidArgument, match="not in the roster"):
        roster.index_of(bytes(32))


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        ((), (), "at least one"),
        (("a", "b"), (A.public,), "one key for each"),
        (("a", "a"), (A.public, B.public), "named 'a'"),
        (("a", "b"), (A.public, A.public), "same key"),
        (("a",), (b"short",), "32 bytes"),
        (("a",) * (MAX_PARTIES + 1), (), "limit"),
    ],
)
def test_a_bad_roster_is_refused(names, keys, message):
    with pytest.raises(InvalidArgument, match=message):
        Roster(names, keys)


@given(st.sets(st.integers(0, 18)))
def test_a_cohort_survives_packing(members):
    assert unpack_cohort(pack_cohort(members, 19), 19) == tuple(sorted(members))


@pytest.mark.parametrize("bitmap", [b"", b"\x01\x00", b"\x08"])
def test_only_canonical_bitmaps_are_read(bitmap):
    with pytest.raises(ProtocolError):
        unpack_cohort(bitmap, 3)


def test_a_bad_round_is_refused():
    with pytest.raises(LimitExceeded):
        Round(bytes(16), 0, b"\x01", MAX_VECTOR_LENGTH + 1, 32, b"")
    for session, number, bits in [(b"short", 0, 32), (bytes(16), -1, 32), (bytes(16), 0, 16)]:
        with pytest.raises(InvalidArgument):
            Round(session, number, b"\x01", 1, bits, b"")
