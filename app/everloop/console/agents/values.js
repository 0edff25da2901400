// Small operations on the JSON values of a spec.
import { ApiError } from "../lib/errors.js";
import { parseJsonObject } from "../lib/json.js";

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const filterFields = (object, keep) =>
  Object.fromEntries(Object.entries(object).filter(([name, value]) => keep(value, name)));
export const withoutNulls = (object) => filterFields(object, (value) => value !== null);

/** Leave out each field that has its default. A null stays if the default is something else. */
export function withoutDefaults(object, defaults) {
  const trim = (value, usual) => (isObject(value) && isObject(usual) ? withoutDefaults(value, usual) : value);
  const own = Object.entries(filterFields(object, (value, name) => !isSame(value, defaults[name])));
  return Object.fromEntries(own.map(([name, value]) => [name, trim(value, defaults[name])]));
}

/** Make the error that the API would give for an invalid field, so that the form shows both kinds in one way. */
export const invalid = (field, message) => new ApiError(422, { errors: [{ field, message }] });

export function parseField(text, field) {
  try {
    return parseJsonObject(text, "this");
  } catch (error) {
    throw invalid(field, error.message);
  }
}
