import pytest

from wasp_pose.core.skeleton import HUMAN36M, LSP, MPII, PENN_ACTION, Skeleton, parse_joint


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, ("left", "eye")) for name in ("left_eye", "LEye", "eye.L", "Left Eye", "lefteye")),
        *((name, ("right", "hip")) for name in ("R_HIP", "rightHip", "hip-right", "HipR")),
        ("leg", (None, "leg")),
        ("rib", (None, "rib")),
        ("paw_L1", ("left", "paw1")),
        ("左目", (None, "左目")),
    ],
)
def test_sides_come_from_names(name, expected):
    assert parse_joint(name) == expected


@pytest.mark.parametrize(
    ("skeleton", "pairs"),
    [
        (LSP, [(0, 5), (1, 4), (2, 3), (6, 11), (7, 10), (8, 9)]),
        (MPII, [(0, 5), (1, 4), (2, 3), (10, 15), (11, 14), (12, 13)]),
        (PENN_ACTION, [(n, n + 1) for n in range(1, 13, 2)]),
        (HUMAN36M, [(1, 4), (2, 5), (3, 6), (11, 14), (12, 15), (13, 16)]),
    ],
)
def test_flip_pairs_are_the_published_ones(skeleton, pairs):
    assert [(a, b) for a, b in enumerate(skeleton.mirror_order) if a < b] == pairs
    assert all(skeleton.has(*link) for link in skeleton.links)


def test_mpii_maps_onto_human36m_as_in_the_literature():
    expected = [3, 2, 1, 4, 5, 6, 0, -1, 8, 10, 16, 15, 14, 11, 12, 13]
    assert HUMAN36M.find(*MPII.joints).tolist() == expected


@pytest.mark.parametrize("joints", [("thumb", "index"), ("left_ear", "right_ear", "left_paw")])
def test_no_mirroring_without_whole_pairs(joints):
    assert not Skeleton(joints).can_mirror
