// Shows why a save was refused, at the fields that it was refused for.
import { ApiError } from "../lib/errors.js";
import { valueOf } from "./tool_spec.js";

const inWords = (...errors) => new ApiError(422, { errors }).message;

/** Return the faults of the field at `path` and of those inside it, with paths that start there. "" is every field. */
export const faultsIn = (faults, path) =>
  faults
    .filter(({ field }) => !path || `${field}.`.startsWith(`${path}.`))
    .map(({ field, message }) => ({ field: path ? field.slice(path.length + 1) : field, message }));

/** Return the props that mark a field and put its faults in place of its hint, if it has any. */
export function faultProps(faults, path, hint) {
  const errors = faultsIn(faults, path);
  if (!errors.length) return { hint };
  const message = inWords(...errors);
  return { hint: message.charAt(0).toUpperCase() + message.slice(1), "aria-invalid": true };
}

/** Return the error with each tool called by its name, and not by its position. */
export function withToolNames(error, tools) {
  if (!error.faults?.length) return error;
  const describe = ({ field, message }) => {
    const [, position, inside] = field.match(/^tools\.(\d+)\.?(.*)$/) ?? [];
    const name = tools[position] && valueOf(tools[position], "name").trim();
    return name ? `The tool ${name}: ${inWords({ field: inside, message })}` : inWords({ field, message });
  };
  return new Error(error.faults.map(describe).join(" "));
}

/** Open the sections that hide a field. */
export function reveal(element) {
  for (let section = element; (section = section.parentElement.closest("details"));) section.open = true;
}

export function focusFirstFault(form) {
  for (const card of form.querySelectorAll("[data-faulty=true]")) card.open = true;
  const field = form.querySelector("[aria-invalid=true]");
  if (!field) return;
  reveal(field);
  field.focus();
}
