// A combo box that selects an enrolled person from part of their name.

import { el, isolateText, setChildren } from "./dom.js";
import { formatCount } from "./format.js";

const MAX_OPTIONS = 6;
const MIN_FUZZY_LENGTH = 4;
let lastId = 0;

/** Removes case, diacritics and apostrophes, and reduces other punctuation to single spaces. */
export const normaliseName = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f'’]/g, "").replace(/[\s\p{P}]+/gu, " ").trim();

/** Whether one insertion, deletion, substitution or transposition turns `term` into a prefix of `word`. */
function isFuzzyPrefix(term, word) {
  if (term.length < MIN_FUZZY_LENGTH) return false;
  let index = 0;
  while (index < term.length && term[index] === word[index]) index++;
  const [head, tail] = [term.slice(0, index), term.slice(index)];
  const expected = word[index] ?? "";
  const edits = [tail.slice(1), expected + tail, expected + tail.slice(1), tail.slice(1, 2) + tail.slice(0, 1) + tail.slice(2)];
  return edits.some((edit) => word.startsWith(head + edit));
}

/**
 * Its form receives `name`, spelt as enrolled, and `person_id`. `people` are objects with `id` and `name`.
 * With `allowNew`, text that is nobody's name is submitted as typed, with an empty `person_id`.
 * `onSelect` is called with the person whom the user clicks or chooses with the keyboard.
 */
export function createPersonPicker(people, { allowNew = false, required = true, value = "", onSelect = () => {} } = {}) {
  const entries = people.map((person) => ({ person, key: normaliseName(person.name) }));
  const listbox = el("ul", { id: `person-options-${++lastId}`, role: "listbox", "aria-label": "Matching people" });
  const summary = el("p", { class: "details", role: "status" });
  const [nameField, idField] = ["name", "person_id"].map((name) => el("input", { type: "hidden", name }));
  const input = el("input", {
    role: "combobox", "aria-autocomplete": "list", "aria-controls": listbox.id, autocomplete: "off", dir: "auto",
    required, value, oninput: updateMatches, onkeydown: handleKey,
  });
  let [matches, selected] = [[], null];

  function updateMatches() {
    const query = normaliseName(input.value);
    const terms = query.split(" ");
    const filterPeople = (predicate) => entries.filter(({ key }) => predicate(key)).map(({ person }) => person);
    const identical = people.filter(({ name }) => name === input.value.normalize().trim());
    const exact = identical.length || !query ? identical : filterPeople((key) => key === query);
    const partial = filterPeople((key) => terms.every((term) => key.includes(term)));
    const fuzzy = partial.length ? [] : filterPeople((key) =>
      terms.every((term) => key.includes(term) || key.split(" ").some((word) => isFuzzyPrefix(term, word))));
    matches = [...new Set([...exact, ...partial, ...fuzzy])];
    // A fuzzy match may be somebody else, so it always needs an explicit selection.
    let candidates = exact.length || !query ? exact : partial;
    if (allowNew) {
      // "Rene" may be a new person beside "René", so only a difference in case selects somebody.
      const lowerCase = input.value.normalize().trim().toLowerCase();
      candidates = exact.filter(({ name }) => name.toLowerCase() === lowerCase);
    }
    selected = candidates.length === 1 ? candidates[0] : null;
    render();
  }

  function selectPerson(person) {
    selected = person;
    input.value = person.name;
    render();
  }

  function handleKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const optionCount = Math.min(matches.length, MAX_OPTIONS);
    if (!step || !optionCount) return;
    event.preventDefault();
    const index = selected ? matches.indexOf(selected) + step : Math.min(step, 0);
    selectPerson(matches[(index + optionCount) % optionCount]);
    onSelect(selected);
  }

  function render() {
    const text = input.value.trim();
    const renderOption = (person) =>
      el("li", {
        id: `${listbox.id}-${person.id}`, role: "option", "aria-selected": `${person === selected}`,
        onclick: () => (selectPerson(person), input.focus(), onSelect(person)),
      }, isolateText(person.name));
    setChildren(listbox, matches.slice(0, MAX_OPTIONS).map(renderOption));
    input.setAttribute("aria-expanded", matches.length > 0);
    input.setAttribute("aria-activedescendant", selected ? `${listbox.id}-${selected.id}` : "");
    [nameField.value, idField.value] = [selected?.name ?? text, selected?.id ?? ""];
    input.setCustomValidity(selected || allowNew || !text ? "" : "Select a person from the list.");
    setChildren(summary,
      matches.length > MAX_OPTIONS && `${formatCount(matches.length - MAX_OPTIONS, "more match", "more matches")}: type to narrow the list. `,
      text && !selected && (allowNew ? "This is a new person." : !matches.length && "No enrolled name matches."),
    );
  }

  updateMatches();
  return el("div", { class: "person-picker" }, input, listbox, summary, nameField, idField);
}
