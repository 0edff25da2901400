// Keeps what a person has typed and not yet saved, for as long as the tab is open.
import { parseJson } from "./json.js";
import { createContext, useContext, useReducer } from "./ui.js";

const PREFIX = "everloop.draft.";
const OWNER = "everloop.drafts-of";

export const DraftsContext = createContext();
export const useDrafts = () => useContext(DraftsContext);

const storedNames = () =>
  Object.keys(sessionStorage)
    .filter((name) => name.startsWith(PREFIX))
    .map((name) => name.slice(PREFIX.length));

// Attached files stay in memory, because they would not fit in the storage.
const withoutFiles = (_, value) => (Array.isArray(value) ? value.filter((item) => !(item instanceof File)) : value);

export function eraseDrafts() {
  for (const name of storedNames()) sessionStorage.removeItem(PREFIX + name);
}

/** One tenant's drafts by name. Each has the form's `value`, its `base` before any change, and idempotency `keys`. */
export class Drafts {
  #drafts;
  #shown = new Set();

  constructor(tenant) {
    if (sessionStorage.getItem(OWNER) !== tenant) eraseDrafts();
    sessionStorage.setItem(OWNER, tenant);
    this.#drafts = new Map(storedNames().map((name) => [name, parseJson(sessionStorage.getItem(PREFIX + name))]));
  }

  get(name) {
    this.#shown.add(name);
    return this.#drafts.get(name) ?? {};
  }

  /** A draft that has not been on the screen since the page loaded does not count. Its form may be gone for good. */
  get hasUnsaved() {
    return [...this.#shown].some((name) => this.get(name).value);
  }

  update(name, fields) {
    this.#drafts.set(name, { ...this.get(name), ...fields });
    try {
      sessionStorage.setItem(PREFIX + name, JSON.stringify(this.get(name), withoutFiles));
    } catch {
      // The storage is full. The draft is still in memory, and leaving the page asks first.
      sessionStorage.removeItem(PREFIX + name);
    }
  }

  discard(name) {
    this.#drafts.delete(name);
    sessionStorage.removeItem(PREFIX + name);
  }

  /** Discard the drafts that belong to something that was deleted. Their names start with its route. */
  discardUnder(route) {
    for (const name of [...this.#drafts.keys()]) if (name.startsWith(`${route}/`)) this.discard(name);
  }
}

/**
 * Return the state of a form. Its `value` is `initial` until the first change, and from then on a copy of it that later
 * values of `initial` do not touch. So an `etag` in it stays that of the version that was edited.
 */
export function useDraft(name, initial) {
  const drafts = useDrafts();
  const [, redraw] = useReducer((count) => count + 1, 0);
  const latest = () => drafts.get(name).value ?? initial;

  function discard() {
    drafts.discard(name);
    redraw();
  }

  function change(fields) {
    const [base, value] = [drafts.get(name).base ?? initial, { ...latest(), ...fields }];
    if (JSON.stringify(value) === JSON.stringify(base)) return discard();
    drafts.update(name, { base, value });
    redraw();
  }

  return {
    name,
    get value() {
      return latest();
    },
    base: drafts.get(name).base ?? initial,
    isChanged: Boolean(drafts.get(name).value),
    change,
    discard,
    /** Return the props that tie an input, a text area or a select to a field of the value. */
    field: (field) => ({ value: latest()[field], onInput: (event) => change({ [field]: event.target.value }) }),
    checkbox: (field) => ({ checked: latest()[field], onInput: (event) => change({ [field]: event.target.checked }) }),
  };
}

/** Return `[value, setValue]` for a choice that survives a reload, and that is no loss if the tab is closed. */
export function useChoice(name, initial) {
  const drafts = useDrafts();
  const [, redraw] = useReducer((count) => count + 1, 0);
  return [drafts.get(name).choice ?? initial, (choice) => redraw(drafts.update(name, { choice }))];
}
