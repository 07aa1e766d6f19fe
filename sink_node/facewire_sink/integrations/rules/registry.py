"""The site's rules, cached in memory and kept in step with the database."""

from functools import partial

from facewire_common.errors import ConflictError, NotFoundError
from facewire_sink.gallery.directory import clean_name
from facewire_sink.integrations.rules.definition import RuleDefinition, StoredRule
from facewire_sink.store import audit, log_ids, rules
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.log_ids import Cursor

MAX_RULES = 500


def _read_rules(connection: Connection) -> dict[int, StoredRule]:
    return {
        rule_id: StoredRule(rule_id, name, RuleDefinition(**definition), Cursor(event_id, alert_id))
        for rule_id, name, definition, event_id, alert_id in rules.list_rules(connection)
    }


class RuleRegistry:
    """The audit log gets only a rule's id, since its name and its definition may identify a person."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.by_id: dict[int, StoredRule] = {}
        """Replaced whole by every change."""
        with database.read() as connection:
            self._reload(connection)
        database.change_feed.subscribe(rules.CHANGE_TOPIC, self._reload, include_local_changes=False)

    def _reload(self, connection: Connection, _: object = None) -> None:
        self.by_id = _read_rules(connection)

    def get_rule(self, rule_id: int) -> StoredRule:
        if (rule := self.by_id.get(rule_id)) is None:
            raise NotFoundError(f"no rule has the id {rule_id}")
        return rule

    def _check_name(self, name: str, rule_id: int | None) -> str:
        name = clean_name(name)
        if any(rule.name == name and rule.id != rule_id for rule in self.by_id.values()):
            raise ConflictError(f"there is already a rule called {name!r}; change it or choose another name")
        return name

    def _record_change(self, connection: Connection, actor: str, action: str, rule_id: int) -> None:
        audit.append_entry(connection, actor, action, rule_id=rule_id)
        self._database.on_commit(partial(setattr, self, "by_id", _read_rules(connection)))

    def add_rule(self, name: str, definition: RuleDefinition, actor: str) -> int:
        with self._database.write() as connection:
            name = self._check_name(name, None)
            if len(self.by_id) >= MAX_RULES:
                raise ConflictError(f"a site has at most {MAX_RULES} rules; remove one, or put people in a group")
            rule_id = rules.add_rule(connection, name, definition.model_dump(), log_ids.get_end(connection))
            self._record_change(connection, actor, "rule.add", rule_id)
        return rule_id

    def replace_rule(self, rule_id: int, name: str, definition: RuleDefinition, actor: str) -> None:
        with self._database.write() as connection:
            rule = self.get_rule(rule_id)
            # What was logged while a rule was disabled never matches it.
            start = rule.start if rule.definition.enabled else log_ids.get_end(connection)
            rules.update_rule(connection, rule_id, self._check_name(name, rule_id), definition.model_dump(), start)
            self._record_change(connection, actor, "rule.set", rule_id)

    def reset_rule_name(self, connection: Connection, rule: StoredRule, actor: str) -> None:
        """In the caller's write transaction, rename the rule to `rule-ID`, with a suffix if that name is in use."""
        name, used_names = f"rule-{rule.id}", {each.name for each in self.by_id.values()}
        while name in used_names:
            name += "_"
        rules.update_rule(connection, rule.id, name, rule.definition.model_dump(), rule.start)
        self._record_change(connection, actor, "rule.set", rule.id)

    def remove_rule(self, rule_id: int, actor: str) -> None:
        with self._database.write() as connection:
            rules.delete_rule(connection, self.get_rule(rule_id).id)
            self._record_change(connection, actor, "rule.remove", rule_id)
