import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from facewire_common.codec import embedding_codec
from facewire_common.errors import ConfigError, ConflictError
from facewire_lab.bench import matching
from facewire_sink.recognition import Recogniser
from facewire_sink.recognition.trainer import Trainer
from tests.sink.faces import EMBEDDING, RAW, Crowd, named, through

CODEC = embedding_codec(128)


@pytest.fixture
def start():
    started = []

    def start(profile, people, photos_each=3):
        crowd, recogniser = Crowd(profile), Recogniser(profile, 0.001)
        started.append(recogniser)
        recogniser.add(*crowd.gallery(people, photos_each))
        recogniser.prepare(None)
        return crowd, recogniser

    yield start
    for recogniser in started:
        recogniser.close()


@pytest.mark.parametrize("profile", [EMBEDDING, RAW])
def test_an_empty_site_names_nobody(start, profile):
    crowd, recogniser = start(profile, 0)
    assert recogniser.wait_trained(60)
    assert not recogniser.classifier(None).match(crowd.strangers(3)).candidate_ids.any()


def test_templates_name_a_newcomer_and_then_svms_do(start):
    crowd, recogniser = start(EMBEDDING, 0)
    recogniser.prepare(CODEC)
    for person, ranked_by in ((1, "templates"), (2, "svm")):
        recogniser.add(np.array([person]), crowd.photos([person]))
        recogniser.refresh()
        assert named(recogniser.classifier(CODEC), through(CODEC, crowd.photos([person]))) == person
        assert recogniser.wait_trained(60) and recogniser.classifier(CODEC).ranked_by == ranked_by


def test_the_classifier_is_one_object_until_something_changes(start):
    _, recogniser = start(EMBEDDING, 3)
    assert recogniser.wait_trained(60)
    before = recogniser.classifier(CODEC)
    recogniser.remove(99)
    recogniser.prepare(finer := CODEC.with_step(0.5))
    assert recogniser.classifier(CODEC) is before
    assert recogniser.classifier(finer).svm_weights is before.svm_weights
    recogniser.set_stranger_rate(0.1)
    assert recogniser.classifier(CODEC).threshold < before.threshold
    with pytest.raises(ConfigError, match="stranger rate"):
        recogniser.set_stranger_rate(0)


@pytest.mark.parametrize("method", ["pca", "discriminant"])
def test_removing_and_merging_reach_every_space(start, method):
    crowd, recogniser = start(RAW, 30, 5)
    recogniser.prepare(codec := recogniser.fit_codec(method).codec)
    assert recogniser.wait_trained(60)
    assert named(recogniser.classifier(codec), through(codec, crowd.photos([1, 2, 3]))).tolist() == [1, 2, 3]
    recogniser.remove(1)
    assert 1 not in recogniser.classifier(None).person_ids and 1 not in recogniser.classifier(codec).person_ids
    recogniser.merge(2, 3)
    assert recogniser.wait_trained(60)
    for space in (None, codec):
        assert named(recogniser.classifier(space), through(space, crowd.photos([1, 2, 4]))).tolist() == [0, 3, 4]


def test_someone_enrolled_after_a_discriminant_fit_is_a_stranger_to_it(start):
    crowd, recogniser = start(RAW, 30, 5)
    recogniser.prepare(codec := recogniser.fit_codec("discriminant").codec)
    assert recogniser.wait_trained(60)
    before = recogniser.classifier(codec)
    recogniser.add(np.full(5, 31), crowd.photos([31] * 5))
    assert recogniser.wait_trained(60) and recogniser.classifier(codec) is before
    assert not named(before, through(codec, crowd.photos([31] * 20))).any()
    recogniser.prepare(refitted := recogniser.fit_codec("discriminant").codec)
    assert named(recogniser.classifier(refitted), through(refitted, crowd.photos([31]))) == 31


def test_a_space_goes_with_its_last_step(start):
    _, recogniser = start(RAW, 4)
    codec = recogniser.fit_codec("pca").codec
    recogniser.prepare(codec)
    recogniser.prepare(finer := codec.with_step(0.005))
    recogniser.release(codec)
    assert len(recogniser.classifier(finer).person_ids) == 4
    recogniser.release(finer)
    with pytest.raises(LookupError):
        recogniser.classifier(finer)


def test_a_fit_that_would_stop_a_working_site_naming_anybody_is_refused(start):
    with pytest.raises(ConflictError, match="too small to calibrate"):
        start(EMBEDDING, 4)[1].fit_codec("discriminant")


def test_an_embedding_without_a_table_is_calibrated_on_the_site(start):
    crowd, recogniser = start(replace(EMBEDDING, impostor_cosine=()), 40)
    assert recogniser.wait_trained(60)
    assert named(recogniser.classifier(None), crowd.photos([1, 40, 500])).tolist() == [1, 40, 0]


def test_lookalikes_are_found_before_and_after_enrolment(start):
    crowd, recogniser = start(EMBEDDING, 5)
    person_ids, photos = np.array([6, 3, 7]), crowd.photos([2, 3, 7])
    assert recogniser.find_lookalikes(person_ids, photos).tolist() == [2, 0, 0]
    recogniser.add(person_ids, photos)
    assert recogniser.find_lookalikes(person_ids, photos).tolist() == [2, 0, 0]


def test_unusable_photos_enrol_nobody(start):
    _, recogniser = start(EMBEDDING, 1)
    recogniser.add(np.array([2, 3]), np.array([[0] * 128, [np.nan] * 128], np.float32))
    recogniser.refresh()
    assert recogniser.classifier(None).person_ids.tolist() == [1]


def test_many_threads_lose_no_photo_and_revive_nobody(start):
    crowd, recogniser = start(EMBEDDING, 0)
    photos = crowd.photos(np.arange(81))

    def work(person):
        recogniser.add(np.array([person]), photos[[person]])
        recogniser.wait_trained(0.002)
        if person % 2:
            recogniser.remove(person)
            assert person not in recogniser.classifier(None).person_ids

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 81)))
    assert recogniser.wait_trained(60)
    assert named(recogniser.classifier(None), photos[1:]).tolist() == [
        person * (1 - person % 2) for person in range(1, 81)
    ]


def test_a_change_cancels_training_and_a_failure_is_reported(caplog):
    running, changed, finished = threading.Event(), threading.Event(), []

    def train(progress):
        running.set()
        changed.wait(60)
        progress("", 0, 1)
        finished.append(True)
        if len(finished) == 2:
            raise MemoryError

    trainer = Trainer(train)
    trainer.request(0)
    assert running.wait(60)
    trainer.request(3600)
    changed.set()
    assert trainer.wait(60) and len(finished) == 1
    trainer.request(0)
    assert not trainer.wait(60) and "training failed" in caplog.text
    trainer.close()


def test_a_program_exits_cleanly_while_training():
    program = """
import numpy as np
from facewire_common.datatypes import ExtractorProfile
from facewire_sink.recognition import Recogniser
recogniser = Recogniser(ExtractorProfile("", 4000, False), 0.001)
recogniser.add(np.arange(6000) % 500 + 1, np.random.default_rng(0).random((6000, 4000), np.float32))
recogniser.prepare(None)
print(recogniser.wait_trained(0.3))
"""
    threaded = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=threaded, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "False\n", "")


def test_the_benchmark_times_real_matches():
    (row,) = matching.measure_matching([20])
    assert row["people"] == 20 and row["named"] > 0.99


def test_every_blas_has_one_thread_although_scikit_learn_loads_late():
    script = """
import sys
from threadpoolctl import threadpool_info
from facewire_common.datatypes import ExtractorProfile
from facewire_sink.recognition.recogniser import Recogniser
Recogniser(ExtractorProfile("any", 8, unit_length=False), 0.001).close()
print("sklearn" in sys.modules)
import sklearn.svm
print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "{1}"]
