import pytest

from wasp_pose.core.parallel import is_one_of_many, map_ahead


def test_an_error_of_the_source_comes_after_all_earlier_results():
    def jobs():
        yield from range(9)
        raise OSError("cut short")

    results = map_ahead(lambda job: (job, is_one_of_many()), jobs())
    assert [next(results) for _ in range(9)] == [(job, True) for job in range(9)]
    with pytest.raises(OSError, match="cut short"):
        next(results)
    assert not is_one_of_many()
