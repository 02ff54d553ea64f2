"""The layout of a plan's graph."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from inlade.plans.jobs import Edge, Kind
from inlade.web.charts import HEIGHT, WIDTH, drawings_of
from inlade.web.services.project import PlannedJob


@given(st.sets(st.sampled_from(list(combinations(range(9), 2)))), st.integers(0, 9))
def test_each_job_and_edge_is_there_once_and_arrows_point_right(edges, second_group_from):
    def job(number):
        after = [Edge(str(earlier), "why") for earlier, later in edges if later == number]
        return PlannedJob(str(number), Kind.LOAD, "ab"[number >= second_group_from], [], None, False, after)

    drawings = drawings_of(list(map(job, range(9))))
    shown = [each.name for own in drawings for each in (*own.loose, *(box.job for box in own.boxes))]
    assert sorted(map(int, shown)) == list(range(9))
    assert sorted((int(each.earlier), int(each.later)) for own in drawings for each in own.arrows) == sorted(
        edges
    )
    for drawing in drawings:
        boxes = {each.job.name: each for each in drawing.boxes}
        for one, other in combinations(drawing.boxes, 2):
            assert abs(one.x - other.x) >= WIDTH or abs(one.y - other.y) >= HEIGHT
        assert all(
            each.x + WIDTH <= drawing.width and each.y + HEIGHT <= drawing.height for each in drawing.boxes
        )
        assert all(boxes[each.earlier].x < boxes[each.later].x for each in drawing.arrows if each.path)
