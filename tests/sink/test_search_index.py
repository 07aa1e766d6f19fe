"""Sketches, and how the stored index follows the log."""

from contextlib import closing

import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_sink.events.sketches import SketchScorer, encode_sketches
from facewire_sink.recognition.training.hard_negatives import l2_normalise
from facewire_sink.store import erasure, events, search_index
from facewire_sink.store.database import Database


@pytest.mark.parametrize(("dimensions", "step"), [(128, None), (128, 0.3), (130, None), (512, None)])
def test_a_sketch_scores_about_as_its_vector_does(dimensions, step):
    rng, codec = np.random.default_rng(0), embedding_codec(dimensions, step)
    probe = l2_normalise(rng.normal(size=(1, dimensions)).astype(np.float32))
    noise = l2_normalise(rng.normal(size=(500, dimensions)).astype(np.float32))
    vectors = codec.dequantise(
        codec.quantise(l2_normalise(noise + np.linspace(0, 2, 500, dtype="f4")[:, None] * probe))
    )
    exact, scores = l2_normalise(vectors) @ probe[0], SketchScorer(probe[0]).score(encode_sketches(vectors))
    assert (scores[exact > 0.5] > 0.7 * exact[exact > 0.5]).all()
    assert np.abs(scores - exact).max() < 0.2


def test_expiry_and_cleared_codes_remove_only_their_own_sketches(tmp_path):
    event_ids = np.arange(1, 11)
    block = search_index.Block(1, 1, event_ids, np.repeat(event_ids.astype(np.uint8)[:, None], 26, axis=1))
    with closing(Database(tmp_path / "facewire.db")) as database, database.write() as connection:
        events.append_events(connection, [events.EventRow(*[1] * 12, code=b"x")] * 10)
        search_index.add_blocks(connection, 1, [block])
        events.delete_oldest(connection, 3)
        erasure.clear_event_codes(connection, [5, 10])
        [stored] = search_index.read_blocks(connection, [1])
        assert stored.event_ids.tolist() == stored.sketches[:, -1].tolist() == [4, 6, 7, 8, 9]
        events.delete_oldest(connection, 10)
        assert search_index.list_first_ids(connection) == []
