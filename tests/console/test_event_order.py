"""Paging through the log by capture time, as the Live page does."""

import random
from contextlib import closing
from datetime import datetime

from tests.integrations.support import Camera, add_person


def test_pages_by_capture_time_agree_with_a_sort_of_the_whole_log(edge_site):
    generator = random.Random(1)
    person_ids = [add_person(edge_site, name) for name in ("Order A", "Order B")]
    with closing(Camera(edge_site, "order")) as camera:
        for _ in range(20):
            age_s = generator.choice([0, generator.uniform(0, 200_000)])
            camera.see(generator.choice(person_ids), known=generator.random() < 0.7, age_s=age_s, count=3)
    for filters in ({}, {"node": "order"}, {"person": "Order A"}, {"node": "order", "unknown": True}):
        logged = edge_site.call("GET", "/events", params={**filters, "limit": 5000})["items"]
        logged.sort(key=lambda event: (datetime.fromisoformat(event["captured_at"]), event["id"]), reverse=True)
        actual_ids, cursor = [], {}
        while cursor.get("after", 0) is not None:
            page = edge_site.call("GET", "/events", params={**filters, **cursor, "order": "captured", "limit": 7})
            actual_ids += [event["id"] for event in page["items"]]
            cursor = {"after": page["next"]}
        assert actual_ids == [event["id"] for event in logged] != []
