// Generates a class that has one method for each operation of the API.

/** `Everloop` has its own methods for these, which follow the send: `send`, `stream`, `resume` and `streamSend`. */
const WRITTEN_BY_HAND = ["create_send", "resume", "stream_send"];
const JSON_TYPE = "application/json";
const EVENT_STREAM = "text/event-stream";

/** Return the source of a module with the table of routes, the types of events and the class `Operations`. */
export function operationsModule(document) {
  const { schemas } = document.components;
  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );
  const methods = operations.filter(({ operationId }) => !WRITTEN_BY_HAND.includes(operationId));
  return `// Generated from openapi/openapi.json by scripts/operations.mjs.
import type { SessionEvent, UserEvent } from "../events.js";
import type { Pages } from "../pages.js";
import type { Body, Bytes, Call, Id, Options, Result } from "../requests.js";

export const ROUTES = {
${operations.map(({ operationId, method, path }) => `  ${operationId}: ["${method}", "${path}"],`).join("\n")}
} as const;

export const EVENT_TYPES: readonly string[] = ${JSON.stringify(eventTypes(schemas))};

export abstract class Operations {
  protected abstract callForJson<T>(call: Call): Promise<T>;
  protected abstract callForPages<P extends { data: unknown[] }>(call: Call): Pages<P>;
  protected abstract callForEvents(call: Call): AsyncGenerator<SessionEvent, void>;
  protected abstract callForUserEvents(call: Call): AsyncGenerator<UserEvent, void>;
  protected abstract callForBlob(call: Call): Promise<Blob>;
  protected abstract callForText(call: Call): Promise<string>;
  protected abstract callForResponse(call: Call): Promise<Response>;
${methods.map((operation) => methodOf(operation, schemas)).join("")}}
`;
}

/** Return the `type` of every event, including those that only a user's stream has. */
function eventTypes(schemas) {
  const ofList = schemas.UserEvent.anyOf.flatMap((member) => resolve(member, schemas).properties?.type ?? []);
  return [
    ...Object.keys(schemas.KnownEvent.discriminator.mapping),
    ...ofList.flatMap((type) => type.enum ?? type.const),
  ];
}

function methodOf(operation, schemas) {
  const { operationId: id, method, path, description = "", parameters = [], requestBody } = operation;
  const ids = [...path.matchAll(/{(\w+)}/g)].map(([, name]) =>
    parameters.find((p) => p.in === "path" && p.name === name),
  );
  const signature = ids.map((parameter) => `${camelCase(parameter.name)}: ${typeOfId(parameter)}`);
  const call = [`operation: "${id}"`, `ids: [${ids.map(({ name }) => camelCase(name)).join(", ")}]`, "options"];
  const needsQuery = parameters.some((parameter) => parameter.in === "query" && parameter.required);

  if (requestBody?.content[JSON_TYPE]) {
    const needsFields = resolve(requestBody.content[JSON_TYPE].schema, schemas).required?.length;
    signature.push(`body${needsFields || needsQuery || method === "PUT" ? "" : "?"}: Body<"${id}">`);
    call.push("body");
  } else if (requestBody) {
    signature.push("bytes: Bytes");
    call.push("bytes");
    if (parameters.some(({ name }) => name === "filename")) call.push("takesFilename: true");
  }
  signature.push(`options${needsQuery ? "" : "?"}: Options<"${id}">`);

  const [reader, result] = resultOf(operation, schemas);
  return `
  /** ${description.replaceAll("*/", "*\\/").replaceAll("\n", "\n   * ")}
   *
   * \`${method} ${path}\`
   */
  ${camelCase(id)}(${signature.join(", ")}): ${result} {
    return this.callFor${reader}({ ${call.join(", ")} });
  }
`;
}

/** Return how an operation's response is read, and the type that its method returns. */
function resultOf({ operationId: id, responses }, schemas) {
  const successes = Object.entries(responses).filter(([status]) => status.startsWith("2"));
  const content = Object.assign({}, ...successes.map(([, response]) => response.content));
  const events = content[EVENT_STREAM]?.schema.$ref;
  if (events?.endsWith("/UserEvent")) return ["UserEvents", "AsyncGenerator<UserEvent, void>"];
  if (events) return ["Events", "AsyncGenerator<SessionEvent, void>"];
  // A chat protocol's stream is for that protocol's own library to read.
  if (content[EVENT_STREAM]) return ["Response", "Promise<Response>"];
  if (content[JSON_TYPE]) {
    const { data, next_cursor } = resolve(content[JSON_TYPE].schema, schemas).properties ?? {};
    return data && next_cursor ? ["Pages", `Pages<Result<"${id}">>`] : ["Json", `Promise<Result<"${id}">>`];
  }
  if (content["text/plain"]) return ["Text", "Promise<string>"];
  return Object.keys(content).length ? ["Blob", "Promise<Blob>"] : ["Json", "Promise<void>"];
}

function typeOfId({ name, schema }) {
  if (schema.type === "integer") return "number";
  return name.endsWith("_id") ? "Id" : "string";
}

const resolve = (schema, schemas) => (schema.$ref ? schemas[schema.$ref.split("/").at(-1)] : schema);
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
