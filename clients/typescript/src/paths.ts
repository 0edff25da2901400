// Putting ids into the path of a route.
import { InvalidArgument } from "./errors.js";
import { ROUTES } from "./generated/operations.js";

export type Operation = keyof typeof ROUTES;

/** The id of something, or the thing itself. */
export type Id = string | { id: string };

const PARAMETER = /{(\w+)}/g;
/** The service lets these parameters hold slashes. */
const MAY_HOLD_SLASHES = ["user", "path"];

/** Return the path of an operation. Throw if an id would make it the path of something else. */
export function pathOf(operation: Operation, ids: readonly (Id | number)[]): string {
  const [method, template] = ROUTES[operation];
  const texts = ids.map(textOf);
  const filled = (values: string[]) => template.replace(PARAMETER, () => values.shift()!);
  // The service decodes a path before it chooses the first route that matches, so escaping a slash is not enough.
  const decoded = filled([...texts]);
  const chosen = Object.values(ROUTES).find((route) => route[0] === method && patternOf(route[1]).test(decoded));
  if (chosen?.[1] !== template) throw invalidId(texts.find((text) => text.includes("/")) ?? texts.at(-1));
  return filled(texts.map(encodeURIComponent));
}

function textOf(id: Id | number): string {
  const text = typeof id === "number" ? String(id) : typeof id === "string" ? id : id?.id;
  // A URL drops the segments `.` and `..` even if they are escaped, and it cannot hold a lone surrogate.
  if (typeof text !== "string" || /^\.{0,2}$|\p{Surrogate}/u.test(text)) throw invalidId(text);
  return text;
}

function patternOf(template: string): RegExp {
  return new RegExp(
    `^${template.replace(PARAMETER, (_, name) => (MAY_HOLD_SLASHES.includes(name) ? "[^]+" : "[^/]+"))}$`,
  );
}

function invalidId(text: unknown): InvalidArgument {
  return new InvalidArgument(`${JSON.stringify(text)} cannot be used as an id or a name here.`);
}
