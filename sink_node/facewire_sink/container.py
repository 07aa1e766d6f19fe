"""Constructs the sink's components in dependency order, and starts and stops their threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from facewire_common.address import Address
from facewire_common.datatypes import Progress
from facewire_common.errors import StorageError
from facewire_common.runtime.concurrency import get_cpu_count
from facewire_common.runtime.files import lock_directory
from facewire_common.transport.udp import UdpServer
from facewire_common.transport.zeromq.server import ZeroMqServer
from facewire_sink import tasks
from facewire_sink.alerts.node_monitor import NodeAlertMonitor
from facewire_sink.auth.tokens import TokenRegistry
from facewire_sink.bundles.backlog_decoders import BacklogDecoders
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.cluster.sync import ClusterSyncTask, load_person_directory, restart_on_model_change
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.events.feed import POLL_INTERVAL_S, Feed
from facewire_sink.events.search_index import SearchIndex
from facewire_sink.events.stranger_numbers import StrangerNumberer
from facewire_sink.gallery.index import GalleryIndex
from facewire_sink.gallery.photo_limiter import PhotoLimiter
from facewire_sink.ingest.datagram.recorder import DatagramRecorder
from facewire_sink.ingest.datagram.service import DatagramIngest
from facewire_sink.ingest.event_writer import EventWriter
from facewire_sink.ingest.loop import Ingest
from facewire_sink.ingest.matching import BatchMatcher
from facewire_sink.ingest.sessions import SessionManager, authorise_key
from facewire_sink.integrations.lorawan.bridge import LorawanBridge
from facewire_sink.integrations.lorawan.network_servers import LorawanConfig
from facewire_sink.integrations.metrics import MetricsCollector
from facewire_sink.integrations.mqtt.bridge import MqttBridge
from facewire_sink.integrations.mqtt.publisher import MqttDependencies
from facewire_sink.integrations.rules.dispatcher import DeliveryDispatcher
from facewire_sink.integrations.rules.engine import RuleEngine
from facewire_sink.integrations.rules.erasure import anonymise_rules
from facewire_sink.integrations.rules.registry import RuleRegistry
from facewire_sink.integrations.rules.sender import MessageSender
from facewire_sink.integrations.rules.service import RuleService
from facewire_sink.integrations.webhooks.registry import WebhookRegistry
from facewire_sink.nodes.planner import Planner
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.services.alerts import AlertService
from facewire_sink.services.codec_fitting import CodecFittingService
from facewire_sink.services.enrolment import EnrolmentService
from facewire_sink.services.erasure import ErasureService
from facewire_sink.services.event_details import EventDetailsService
from facewire_sink.services.events import EventService
from facewire_sink.services.gallery_upgrade import upgrade_gallery
from facewire_sink.services.identification import IdentificationService
from facewire_sink.services.logins import LoginService
from facewire_sink.services.models import open_models
from facewire_sink.services.nodes import NodeService
from facewire_sink.services.people import PeopleService
from facewire_sink.services.people_import import PeopleImportService
from facewire_sink.services.person_export import PersonExportService
from facewire_sink.services.presence import PresenceService
from facewire_sink.services.search import SearchService
from facewire_sink.services.site import SiteService
from facewire_sink.services.statistics import StatisticsService
from facewire_sink.services.strangers import StrangerService
from facewire_sink.services.thumbnails import ThumbnailService
from facewire_sink.site import Site, SiteSettings
from facewire_sink.store.backup import recover_data_directory
from facewire_sink.store.database import Database
from facewire_sink.store.transfer import open_site

_MAINTENANCE_INTERVAL_S = 2
_ALERT_INTERVAL_S = 1
_PRESENCE_INTERVAL_S = 1
_NUMBERING_INTERVAL_S = 0.03
_CLUSTER_INTERVAL_S = 0.2


class _Closable(Protocol):
    def close(self) -> None: ...


_ClosableT = TypeVar("_ClosableT", bound=_Closable)


@dataclass(frozen=True)
class SinkOptions:
    data_directory: Path
    listen: Address
    """Where nodes connect."""
    models: str | None = None
    """None keeps the site's own."""
    late_after_s: float = 30
    database_url: str | None = None
    listen_udp: Address | None = None
    lorawan: LorawanConfig | None = None


class Services:
    """Every component of a sink. `resources` closes them in reverse order."""

    def __init__(self, resources: ExitStack, database: Database, options: SinkOptions, progress: Progress) -> None:
        self._resources, self.database = resources, database
        self._stop = threading.Event()
        self._load_site(options, progress)
        self._create_gallery_services()
        self._create_ingest(options)
        self._create_integrations(options)
        self._create_rules()

    def _close_later(self, resource: _ClosableT) -> _ClosableT:
        self._resources.callback(resource.close)
        return resource

    def _create_worker_pool(self) -> ThreadPoolExecutor:
        return self._resources.enter_context(ThreadPoolExecutor(get_cpu_count()))

    def _load_site(self, options: SinkOptions, progress: Progress) -> None:
        database, self._photo_workers = self.database, self._create_worker_pool()
        self.site, self.tokens = Site(database), TokenRegistry(database)
        self.node_registry, self.directory = NodeRegistry(database), load_person_directory(database, self.site)
        self.models = open_models(database, options.models, self._photo_workers, progress)
        upgrade_gallery(database, self.models, self._photo_workers, progress)
        restart_on_model_change(database, self.models.spec)

        stranger_rate = self.site.settings.stranger_rate
        self.gallery_index = self._close_later(GalleryIndex(database, self.models.profile, stranger_rate))
        database.change_feed.subscribe(
            "site", lambda *_: self.gallery_index.set_stranger_rate(self.site.settings.stranger_rate)
        )
        self.bundle_registry = BundleRegistry(database, self.models.spec, self.gallery_index)
        self.bundle_registry.start()
        self.planner = Planner(
            database,
            self.node_registry,
            self.bundle_registry,
            self.directory,
            lambda: self.site.settings.picture_retention_s,
        )
        self._backlog_decoders = BacklogDecoders(database, self.bundle_registry)
        self._cluster_sync = ClusterSyncTask(database, self.bundle_registry, self.planner)

        self.site_service = SiteService(database, self.site, self._apply_site_settings, self.node_registry.save)
        self.logins = LoginService(database, self.tokens)

    def _apply_site_settings(self, settings: SiteSettings) -> None:
        self.gallery_index.set_stranger_rate(settings.stranger_rate)
        self.planner.replan()

    def _create_gallery_services(self) -> None:
        database, directory, models, bundles = self.database, self.directory, self.models, self.bundle_registry
        self.fitter = CodecFittingService(database, bundles, self._backlog_decoders, self.node_registry, self.planner)
        self.people = PeopleService(database, directory, bundles, self.planner)
        self.erasure = ErasureService(database, directory, bundles, self._backlog_decoders, self.fitter, self.planner)
        limiter = self._close_later(PhotoLimiter())
        self.enrolment = EnrolmentService(database, directory, models, self.gallery_index, self._photo_workers, limiter)
        self.people_import = PeopleImportService(database, directory, self.people, self.enrolment, self.planner)
        self.identification = IdentificationService(models, directory, self.gallery_index, self.site, limiter)
        self._numberer, self._search_index = StrangerNumberer(database, bundles), SearchIndex(database, bundles)
        self.search = SearchService(database, directory, models, bundles, self._search_index, limiter)
        self.strangers = StrangerService(
            database,
            directory,
            models.profile,
            bundles,
            self._numberer,
            self.search,
            self.enrolment,
            self.erasure.erase_photo,
        )

    def _create_ingest(self, options: SinkOptions) -> None:
        database, nodes, bundles = self.database, self.node_registry, self.bundle_registry
        authorise = partial(authorise_key, nodes, ZeroMqServer.cost_model)
        transport = self._close_later(ZeroMqServer(options.listen, self.site.secret_key, authorise))
        self.listen = transport.address
        """With the port that was really bound."""
        sessions = SessionManager(transport, nodes, self.planner)
        matcher = BatchMatcher(bundles, self._backlog_decoders, self.models, self.directory)
        event_writer = EventWriter(database, self.directory, self.site)
        self.ingest = Ingest(sessions, database, bundles, matcher, event_writer, self._create_worker_pool())
        self._create_datagram_ingest(options, DatagramRecorder(database, bundles, matcher, event_writer))
        self.planner.on_change = self.ingest.push_plans
        self.thumbnails = ThumbnailService(database, self.site, nodes, self.ingest.thumbnails.notify_request)
        request_snapshot = self.ingest.snapshots.request_snapshot
        self.nodes = NodeService(nodes, bundles, self.planner, self.site.secret_key, request_snapshot)

    def _create_datagram_ingest(self, options: SinkOptions, recorder: DatagramRecorder) -> None:
        self.datagrams = DatagramIngest(self.database, self.node_registry, self.planner, recorder, self.site.secret_key)
        handler = self.datagrams.handle_datagrams
        self.udp_server = options.listen_udp and self._close_later(UdpServer(options.listen_udp, handler))
        self._lorawan_bridge = options.lorawan and LorawanBridge(options.lorawan, handler)

    def _create_integrations(self, options: SinkOptions) -> None:
        database, directory, nodes = self.database, self.directory, self.node_registry
        self.feed = Feed(database, directory, nodes, options.late_after_s)
        self.person_export = PersonExportService(database, self.people, self.feed)
        self.person_export.add_source(
            lambda person_id: self.thumbnails.export_thumbnails(self.person_export.list_event_ids(person_id))
        )
        self.events = EventService(database, directory, nodes, self.feed, self.strangers.withdraw_enrolment)
        self.event_details = EventDetailsService(
            database, directory, self.feed, EventFeatureReader(self.bundle_registry)
        )
        self.statistics = StatisticsService(database, nodes, self.models)
        self.node_monitor = NodeAlertMonitor(database, nodes)
        self.webhooks = self._close_later(WebhookRegistry(database, self.feed, directory, self.site))
        self.presence = PresenceService(database, directory, nodes, self.site)
        tracker = self.presence.tracker
        mqtt_dependencies = MqttDependencies(database, self.feed, directory, nodes, self.node_monitor, tracker)
        self.mqtt = self._close_later(MqttBridge(mqtt_dependencies, self.site))
        self.metrics = MetricsCollector(database, directory, nodes, self.node_monitor, self.webhooks, self.mqtt)

    def _create_rules(self) -> None:
        database, feed, directory, site = self.database, self.feed, self.directory, self.site
        registry, sender = RuleRegistry(database), MessageSender(self.webhooks, self.mqtt)
        self.erasure.add_handler(partial(anonymise_rules, registry, directory))
        self.alerts = AlertService(database, feed)
        self.person_export.add_source(
            lambda person_id: self.alerts.export_matches(self.person_export.list_event_ids(person_id))
        )
        self.rules = RuleService(
            database, feed, directory, self.node_registry, site, registry, self.webhooks, self.mqtt
        )
        dispatcher = self._close_later(DeliveryDispatcher(database, feed, site, registry, sender, self.thumbnails))
        self._rule_dispatcher = dispatcher
        self._rule_engine = RuleEngine(database, feed, directory, site, registry, dispatcher.request_scan)

    def recover(self) -> None:
        """Finish what the last run left incomplete, and take part in the leader election."""
        self.fitter.start()
        self._cluster_sync()
        self.erasure.finish_erasing("sink")
        if (codec := self.bundle_registry.current.codec) is not None:
            codec.decode([b"\0"])  # Loads the compiled decoder, which the first sighting would otherwise wait for.
        self.database.coordinator.renew_lease()

    def start_threads(self) -> None:
        database = self.database
        self.webhooks.start()
        self.mqtt.reconcile()
        self._rule_dispatcher.preload_apprise()
        self._start_periodic_task("rules", self._rule_engine.poll, POLL_INTERVAL_S)
        self._start_periodic_task("rule deliveries", self._rule_dispatcher.poll, POLL_INTERVAL_S)
        self._resources.callback(self._save_node_telemetry)
        retention = tasks.RetentionTask(database, self.site, self.node_registry, self._stop)
        self._start_periodic_task("retention", retention, _MAINTENANCE_INTERVAL_S)
        self._start_periodic_task("node alerts", self.node_monitor, _ALERT_INTERVAL_S)
        self._start_periodic_task("stranger numbers", partial(self._numberer.poll, self._stop), _NUMBERING_INTERVAL_S)
        self._start_periodic_task(
            "search index", partial(self._search_index.update, self._stop), _MAINTENANCE_INTERVAL_S
        )
        pack_blocks = partial(self.presence.tracker.pack_blocks, self._stop)
        self._start_periodic_task("sighting blocks", pack_blocks, _MAINTENANCE_INTERVAL_S)
        self._start_periodic_task("mqtt presence", self.mqtt.refresh_presence, _PRESENCE_INTERVAL_S)
        self._start_periodic_task("mqtt", self.mqtt.reconcile, _CLUSTER_INTERVAL_S)
        if database.is_shared:
            self._start_periodic_task("lease", database.coordinator.renew_lease, _CLUSTER_INTERVAL_S)
            self._start_periodic_task("cluster sync", self._cluster_sync, _CLUSTER_INTERVAL_S)
        # Not joined at exit: a refit can take minutes, and leaves nothing incomplete if it is interrupted.
        refit = tasks.RefitTask(database, self.fitter, self.erasure, self.directory)
        _start_thread("refit", partial(tasks.run_periodically, refit, _MAINTENANCE_INTERVAL_S, self._stop))
        self._resources.callback(_start_thread("ingest", self.ingest.run).join)
        self._resources.callback(self.ingest.stop)
        for name, receiver in (("udp", self.udp_server), ("lorawan", self._lorawan_bridge)):
            if receiver is not None:
                self._resources.callback(_start_thread(name, receiver.run).join)
                self._resources.callback(receiver.stop)
        self._resources.callback(self._stop.set)

    def _start_periodic_task(self, name: str, task: Callable[[], None], interval_s: float) -> None:
        thread = _start_thread(name, partial(tasks.run_periodically, task, interval_s, self._stop))
        self._resources.callback(thread.join)
        self._resources.callback(self._stop.set)

    def _save_node_telemetry(self) -> None:
        with suppress(StorageError):
            self.node_registry.save()


def _start_thread(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread


@contextmanager
def open_services(options: SinkOptions, progress: Progress) -> Iterator[Services]:
    """Nodes are being served by the time this yields."""
    data_directory = options.data_directory
    with ExitStack() as resources:
        conflict = f"another sink is using {data_directory}; stop it, or choose another --data"
        resources.enter_context(lock_directory(data_directory, conflict))
        recover_data_directory(data_directory)
        database = resources.enter_context(closing(open_site(data_directory, options.database_url)))
        # No thread applies other sinks' changes yet, so none falls between loading a component and its subscription.
        with database.job_lock("starting"):
            services = Services(resources, database, options, progress)
            services.recover()
        services.start_threads()
        yield services
