from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from facewire_sink.site import Site
from facewire_sink.store import thumbnails
from facewire_sink.store.database import Database
from facewire_sink.store.schema import thumbnails as thumbnail_table


def read_site_settings(path):
    with closing(Database(path)) as database:
        return Site(database).settings


def test_a_new_site_keeps_pictures_for_seven_days(tmp_path):
    assert read_site_settings(tmp_path / "site.db").keep_pictures_days == 7


@pytest.mark.parametrize(("stored", "event_days"), [([], 90), ([("site", '{"keep_events_days": 3}')], 3)])
def test_an_upgraded_site_keeps_no_pictures(tmp_path, stored, event_days):
    engine, config = create_engine(f"sqlite:///{tmp_path / 'site.db'}"), Config()
    config.set_main_option("script_location", "facewire_sink.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.exec_driver_sql("INSERT INTO settings VALUES (?, ?)", [("secret_key", '"key"'), *stored])
    engine.dispose()
    settings = read_site_settings(tmp_path / "site.db")
    assert (settings.keep_pictures_days, settings.keep_events_days) == (0, event_days)
    assert settings.picture_retention_s == min(event_days, 7) * 86_400


def test_an_evicted_thumbnail_can_be_fetched_again_only_if_a_node_has_it(tmp_path):
    columns = ("event_id", "run_id", "stored_at")
    rows = [dict(zip(columns, row, strict=True)) for row in ((1, None, 0), (2, 5, 0), (3, 5, 950))]
    with closing(Database(tmp_path / "site.db")) as database, database.write() as connection:
        connection.execute(thumbnail_table.insert().values(node_id=1, sequence=1, content=b"picture"), rows)
        assert thumbnails.evict_content(connection, 1000, 100)
        cta, evicted, recent = (thumbnails.find_thumbnail(connection, event_id) for event_id in (1, 2, 3))
    assert (cta, evicted.content, recent.content) == (None, None, b"picture")
