// The fields that several kinds of tool have.
import { html } from "../lib/ui.js";
import { Field } from "../parts/controls.js";

/** The props of an input for the name of an agent or a tool. */
export const NAME = { label: "Name", required: true, pattern: "\\s*[A-Za-z0-9_\\-]{1,64}\\s*", spellcheck: false };
export const NAME_HINT = "Letters, digits, _ and -.";

const FLAG = Object.entries({ "": "Default", true: "Yes", false: "No" });
const APPROVERS = Object.entries({
  "": "Only if something else asks for it",
  operator: "Always, by an operator",
  user: "Always, by the user or an operator",
});
const AFTER_A_CRASH = Object.entries({
  "": "Default",
  retry: "Run the call again",
  report: "Tell the model",
  pause: "Wait for a person",
});

/** `options` are pairs of a value and its label. */
export const Choice = ({ options, ...rest }) => html`
  <${Field} as="select" ...${rest}>
    ${options.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`)}
  <//>
`;

export const Flag = (props) => html`<${Choice} options=${FLAG} ...${props} />`;

export const NameField = ({ tool, hint = "", ...rest }) =>
  html`<${Field} class="code" ...${NAME} ...${rest} ...${tool.field("name", `${hint} ${NAME_HINT}`)} />`;

export const Timeout = ({ tool }) =>
  html`<${Field}
    label="Timeout in seconds"
    type="number"
    step="any"
    placeholder="Default"
    ...${tool.field("timeout_seconds")}
  />`;

export const Credential = ({ tool }) =>
  html`<${Field} label="User's credential" ...${tool.field("credential", "The name of one that each call needs.")} />`;

export const Approval = ({ tool }) =>
  html`<${Choice} label="Approval" options=${APPROVERS} ...${tool.field("approval")} />`;

export const Policy = ({ tool }) => html`
  <${Flag}
    label="Changes nothing"
    ...${tool.field("read_only", "It may then run in parallel, and again after a crash.")}
  />
  <${Choice} label="After a crash" options=${AFTER_A_CRASH} ...${tool.field("on_crash")} />
  <${Flag} label="Shown to end users" ...${tool.field("public")} />
  <${Flag} label="Hidden from end users" ...${tool.field("private", "Yes overrides whatever would show it.")} />
`;
