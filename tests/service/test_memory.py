from quotagate.service.memory import Scales

BASE, AN_OBJECT = 300_000, 12


def test_a_cluster_that_grows_brings_on_no_full_collection():
    scales = Scales()
    for objects in (10, 1000, 50_000, 150_000, 20):
        assert not scales.is_swollen(BASE + AN_OBJECT * objects, objects)


def test_the_garbage_of_a_rebuild_brings_on_a_full_collection():
    scales, books = Scales(), AN_OBJECT * 150_000
    assert not scales.is_swollen(BASE + books, 150_000)
    assert scales.is_swollen(BASE + 2 * books, 150_000)
