// Generates the types of the API's bodies and parameters.
import openapiTS, { astToString, stringToAST } from "openapi-typescript";

/** Return the source of a module that exports each schema of the OpenAPI document under its own name. */
export async function schemaModule(document) {
  const options = { defaultNonNullable: false, rootTypes: true, rootTypesNoSchemaPrefix: true, transform: openEnum };
  return astToString(await openapiTS(withoutErrors(document), options));
}

/** Every error is a `Problem`, and listing them for each operation would double the size of the types. */
function withoutErrors(document) {
  const copy = structuredClone(document);
  for (const operation of Object.values(copy.paths).flatMap(Object.values)) {
    operation.responses = Object.fromEntries(Object.entries(operation.responses).filter(([status]) => status < "400"));
  }
  return copy;
}

/** Type a field whose values may grow so that an editor suggests today's values, and any other still fits. */
function openEnum(schema) {
  const values = schema["x-extensible-enum"]?.map((value) => JSON.stringify(value));
  if (!values) return undefined;
  const orNull = schema.anyOf?.some(({ type }) => type === "null") ? ["null"] : [];
  return stringToAST(`type T = ${[...values, "(string & {})", ...orNull].join(" | ")}`)[0].type;
}
