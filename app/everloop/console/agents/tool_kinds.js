// The kinds of tool, each with its own fields.
import { html, useId } from "../lib/ui.js";
import { Checkbox, Field } from "../parts/controls.js";
import { Parameters } from "./parameters.js";
import { Headers, SigningSecret, UrlField } from "./secrets.js";
import { Choice, Credential, Flag, NameField, Timeout } from "./tool_fields.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const SETS = {
  ask_user: "Asks the user a question, and waits for the answer.",
  context: "Sees how full its context is, and shortens results that it no longer needs.",
  attach_file: "Gives the user a file from the workspace.",
  demo: "A refund that needs an approval and does nothing.",
  memory: "Keeps notes outside the conversation.",
  recall: "Searches and reads earlier messages.",
  skills: "Loads instructions when they are needed.",
  subagents: "Gives tasks to other agents.",
  timers: "Reads the time, and sets timers that wake the session.",
  web: "Reads pages on the web.",
  workflows: "Writes and runs workflows.",
  workspace: "Edits files and runs commands.",
};

const Description = ({ tool }) => html`
  <${Field}
    label="Description"
    as="textarea"
    rows="2"
    ...${tool.field("description", "The model reads this to decide when to call the tool.")}
  />
`;

/** The names are those of the `listed` items, and the tool's own even if the service no longer has it. */
function NameChoice({ tool, label, listed, hint, onChoose }) {
  const names = new Set([tool.get("name"), ...listed.map(({ name }) => name)].sort());
  const options = [...names].map((name) => [name, name || "Choose…"]);
  return html`<${Choice}
    label=${label}
    required
    options=${options}
    ...${tool.field("name", hint)}
    ...${onChoose && { onInput: onChoose }}
  />`;
}

function Http({ tool }) {
  const method = tool.get("method").toUpperCase() || "POST";
  const place = ["POST", "PUT", "PATCH"].includes(method) ? "a JSON body" : "the query";
  return html`
    <div class="pair">
      <${NameField} tool=${tool} placeholder="get_order" />
      <${Choice}
        label="Method"
        options=${METHODS.map((one) => [one, one])}
        ...${tool.field("method")}
        value=${method}
      />
    </div>
    <${UrlField}
      tool=${tool}
      required
      placeholder="https://shop.example/orders/{order}"
      hint="A parameter's name in braces, such as {order}, stands for its value."
    />
    <${Description} tool=${tool} />
    <${Parameters}
      tool=${tool}
      hint="The model fills these in. Those that the URL does not name are sent in ${place}."
    />
    <${Headers} tool=${tool} />
  `;
}

function OpenApi({ tool }) {
  const { resolved, document } = tool.spec;
  const rereads = tool.get("resolved") !== "keep";
  const hint =
    resolved && !document
      ? "The text was not stored. Paste it again if you change the operations."
      : "The URL of an OpenAPI 3 document, or its JSON or YAML text.";
  const lines = { as: "textarea", class: "code", rows: 2, spellcheck: false };
  return html`
    <${NameField} tool=${tool} placeholder="billing" hint="Each tool's name starts with this." />
    <${Field}
      label="Document"
      placeholder="https://billing.example/openapi.json"
      required=${!resolved}
      ...${lines}
      ...${tool.field("document", hint)}
    />
    <${Field}
      label="Operations"
      placeholder=${"listInvoices\nGET /invoices/*"}
      required
      ...${lines}
      ...${tool.field("operations", "One on each line: an operation's id, or a method and a path. * stands for any text.")}
    />
    ${
      resolved &&
      html`<ul class="actions" aria-label="Found in the document">
        ${resolved.operations?.map(({ id }) => html`<li class="tag">${id}</li>`)}
      </ul>`
    }
    ${
      resolved &&
      document &&
      html`<${Checkbox}
        label="Read the document again when I save"
        checked=${rereads}
        onInput=${() => tool.set({ resolved: rereads ? "keep" : "drop" })}
      />`
    }
    <${UrlField} tool=${tool} hint="The API's base URL. By default it is the document's first server." />
    <${Headers} tool=${tool} />
  `;
}

function Mcp({ tool, catalog }) {
  const list = useId();
  const local = catalog.mcp.length ? ` Leave it empty for a server in everloop.toml: ${catalog.mcp.join(", ")}.` : "";
  return html`
    <${NameField} tool=${tool} placeholder="docs" list=${list} hint="Each tool's name starts with this." />
    <datalist id=${list}>${catalog.mcp.map((name) => html`<option value=${name} />`)}</datalist>
    <${UrlField}
      tool=${tool}
      placeholder="https://docs.example/mcp"
      hint="The server's Streamable HTTP endpoint.${local}"
    />
    <${Field}
      label="Only these tools"
      class="code"
      ...${tool.field("only", "Names with commas between them. By default the model gets all of the server's tools.")}
    />
    <${Headers} tool=${tool} />
  `;
}

function Builtin({ tool, catalog }) {
  const name = tool.get("name");
  const all = catalog.builtin.find((set) => set.name === name)?.tools.map((member) => member.name) ?? [];
  const hasNone = tool.get("only") === "" && tool.spec.only?.length === 0;
  const chosen = tool.get("only") ? tool.get("only").split(", ") : hasNone ? [] : all;
  function toggle(member) {
    const next = chosen.includes(member) ? chosen.filter((other) => other !== member) : [...chosen, member];
    tool.set({ only: all.every((one) => next.includes(one)) && !tool.spec.only ? "" : next.join(", ") });
  }
  const box = (member) => html`
    <${Checkbox}
      key=${member}
      label=${member}
      checked=${chosen.includes(member)}
      disabled=${chosen.length === 1 && chosen[0] === member}
      onInput=${() => toggle(member)}
    />
  `;
  return html`
    <${NameChoice}
      tool=${tool}
      label="Set"
      listed=${catalog.builtin}
      hint=${SETS[name]}
      onChoose=${(event) => tool.set({ name: event.target.value, only: "" })}
    />
    ${all.length > 1 && html`<div class="members" role="group" aria-label="Tools of the set">${all.map(box)}</div>`}
  `;
}

function Python({ tool, catalog }) {
  const hint = catalog.python.length
    ? catalog.python.find(({ name }) => name === tool.get("name"))?.description
    : "The service has no Python tool that you may use. Its admin loads them as plugins, and grants them.";
  return html`<${NameChoice} tool=${tool} label="Function" listed=${catalog.python} hint=${hint} />`;
}

const Client = ({ tool }) => html`
  <${NameField} tool=${tool} placeholder="pick_file" />
  <${Description} tool=${tool} />
  <${Parameters} tool=${tool} hint="The model fills these in, and your app gets them." />
`;

const TrustHints = ({ tool }) => html`<${Flag} label="Trust its read-only hints" ...${tool.field("trust_hints")} />`;
// A list of an MCP server's tools is edited as JSON.
const Attach = ({ tool }) =>
  !Array.isArray(tool.spec.attach) &&
  html`<${Flag} label="Gives the user a file" ...${tool.field("attach", "The model gets only its name and size.")} />`;
const Background = ({ tool }) =>
  html`<${Flag} label="Runs in the background" ...${tool.field("background", "The result arrives later.")} />`;

// A new tool says that it has no secrets. If it said nothing, it would get those of a stored tool with its name and URL.
const NO_SECRETS = { headers: {}, secret: "" };

/** `Fields` are shown at once, and `more` under "More settings". `blank` is the spec of a new tool. */
export const KINDS = new Map(
  Object.entries({
    http: {
      title: "HTTP",
      about: "One endpoint of your API",
      icon: "send",
      blank: { method: "POST", ...NO_SECRETS },
      Fields: Http,
      more: [Background, Attach, Timeout, Credential, SigningSecret],
    },
    openapi: {
      title: "OpenAPI",
      about: "Operations from an API's document",
      icon: "book",
      blank: NO_SECRETS,
      Fields: OpenApi,
      more: [Background, Timeout, Credential, SigningSecret],
    },
    mcp: {
      title: "MCP",
      about: "The tools of an MCP server",
      icon: "layers",
      blank: { headers: {} },
      Fields: Mcp,
      more: [Background, Attach, Timeout, Credential, TrustHints],
    },
    builtin: {
      title: "Built-in",
      about: "Timers, memory, the web and more",
      icon: "clock",
      Fields: Builtin,
      more: [Background],
    },
    python: {
      title: "Python",
      about: "A function that a plugin defines",
      icon: "tool",
      Fields: Python,
      more: [Background, Timeout],
    },
    client: { title: "Client", about: "A tool that your own app runs", icon: "chat", Fields: Client, more: [] },
  }),
);
