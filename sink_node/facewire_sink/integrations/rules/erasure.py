"""Renames the rules whose names identify a person who is being erased."""

import re
from collections.abc import Iterable

from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.integrations.rules.registry import RuleRegistry
from facewire_sink.store import people
from facewire_sink.store.database import Connection

# Shorter words of a name are initials or particles, which also occur in other text.
_MIN_WORD_LENGTH = 3


def _join_words(text: str) -> str:
    """Return the case-folded words of `text`, with one space before and after each."""
    words = re.split(r"[\W_]+", text.casefold())
    return f" {' '.join(filter(None, words))} "


def contains_name(rule_name: str, person_name: str, other_names: Iterable[str], *, match_any_word: bool) -> bool:
    """Whether `rule_name` has `person_name` as whole words, other than as part of one of `other_names`."""
    text, name = _join_words(rule_name), _join_words(person_name)
    if name.isspace():
        return person_name in rule_name
    terms = [name, *(f" {word} " for word in name.split() if match_any_word and len(word) >= _MIN_WORD_LENGTH)]
    if not any(term in text for term in terms):
        return False
    for other_name in map(_join_words, other_names):
        if other_name not in name and any(term in other_name for term in terms):
            text = text.replace(other_name, " | ")
    return any(term in text for term in terms)


def anonymise_rules(
    registry: RuleRegistry, directory: PersonDirectory, connection: Connection, person_id: int, actor: str
) -> None:
    """Call it in the transaction that erases the person, before their record is deleted."""
    person_names = people.list_all_names(connection, person_id)
    # A former name that is now somebody else's identifies this person only in a rule that selects them.
    unshared_names = [name for name in person_names if directory.find(name) in (None, person_id)]
    for rule in registry.by_id.values():
        selects_person = person_id in map(directory.resolve_id, rule.definition.person_ids)
        for person_name in person_names if selects_person else unshared_names:
            other_names = (name for id_, name in directory.names.items() if id_ != person_id)
            if contains_name(rule.name, person_name, other_names, match_any_word=selects_person):
                registry.reset_rule_name(connection, rule, actor)
                break
