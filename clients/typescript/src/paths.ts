// Putting ids into the path of a route.
import { InvalidArgument } from "./errors.js";
import { ROUTES } from "./generated/operations.js";

export type Operation = keyof typeof ROUTES;

/** The id of something, or the thing itself. */
export type Id = string | { id: string };

const PARAMETER = /{(\w+)}/g;
/** No other id holds a slash, and a proxy that decodes the path would make one lead to another route. */
const MAY_HOLD_SLASHES = ["user", "path"];

/** Return the path of an operation. Throw if an id would make it the path of something else. */
export function pathOf(operation: Operation, ids: readonly (Id | number)[]): string {
  const [method, template] = ROUTES[operation];
  const texts = ids.map(textOf);
  let filled = 0;
  const path = template.replace(PARAMETER, (_, name) => {
    const text = texts[filled++]!;
    if (text.includes("/") && !MAY_HOLD_SLASHES.includes(name)) throw invalidId(text);
    return encodeURIComponent(text);
  });
  const chosen = Object.values(ROUTES).find((route) => route[0] === method && patternOf(route[1]).test(path));
  if (chosen?.[1] !== template) throw invalidId(texts.at(-1));
  return path;
}

function textOf(id: Id | number): string {
  const text = typeof id === "number" ? String(id) : typeof id === "string" ? id : id?.id;
  // A URL drops the segments `.` and `..` even if they are escaped, and it cannot hold a lone surrogate.
  if (typeof text !== "string" || /^\.{0,2}$|\p{Surrogate}/u.test(text)) throw invalidId(text);
  return text;
}

function patternOf(template: string): RegExp {
  return new RegExp(`^${template.replace(PARAMETER, "[^/]+")}$`);
}

function invalidId(text: unknown): InvalidArgument {
  return new InvalidArgument(`${JSON.stringify(text)} cannot be used as an id or a name here.`);
}
