// The fields of a tool that can hold a secret. The service keeps a secret for as long as the tool's name and URL stay.
import { html } from "../lib/ui.js";
import { Field } from "../parts/controls.js";
import { Rows } from "./rows.js";

export const MASK = "********";

const KEPT = "The stored value is kept.";
const GONE = "Type the value again. A secret is stored only for the name and URL that its tool has now.";

/** Return true if the URLs differ at most in the keys that the stored one has masks for. */
function isSameUrl(stored, url) {
  const keys = [...stored.matchAll(/[?&]([\w.-]+=)\*{8}/g)].map(([, key]) => key);
  return (
    stored ===
    url.replace(/([?&])([\w.-]+=)[^&#]+/g, (all, mark, key) => (keys.includes(key) ? mark + key + MASK : all))
  );
}

/** Return the tool of the current version whose secrets this one would get, if there is one. */
const ownerOf = ({ get, stored }) =>
  stored.find(({ name, url }) => name === get("name").trim() && url && isSameUrl(url, get("url").trim()));

function maskProps(value, isStored) {
  if (!value.includes(MASK)) return {};
  if (value !== MASK) return { hint: `Type the whole value, with no ${MASK} in it.`, "aria-invalid": true };
  return { hint: isStored ? KEPT : GONE, "aria-invalid": !isStored, onFocus: (event) => event.target.select() };
}

export function UrlField({ tool, hint, ...rest }) {
  const url = tool.get("url");
  const isKept = ownerOf(tool)?.url === url.trim();
  const masked = isKept ? { hint: "The stored key is kept." } : { hint: `Type the key again in place of ${MASK}.` };
  return html`
    <${Field}
      label="URL"
      class="code"
      inputmode="url"
      ...${rest}
      ...${tool.field("url", hint)}
      ...${url.includes(MASK) && { ...masked, "aria-invalid": !isKept }}
    />
  `;
}

export function Headers({ tool }) {
  const stored = Object.keys(ownerOf(tool)?.headers ?? {}).map((name) => name.toLowerCase());
  const fields = ({ name, value }, change) => html`
    <${Field}
      label="Value"
      class="code"
      placeholder="Bearer …"
      spellcheck=${false}
      value=${value}
      onInput=${(event) => change({ value: event.target.value })}
      ...${maskProps(value, stored.includes(name.trim().toLowerCase()))}
    />
  `;
  return html`
    <${Rows}
      title="Headers"
      noun="header"
      example="Authorization"
      hint="Put keys here. The values are stored encrypted, and are never shown again."
      rows=${tool.get("headers")}
      blank=${{ name: "", value: "" }}
      onChange=${(headers) => tool.set({ headers })}
      >${fields}<//
    >
  `;
}

export const SigningSecret = ({ tool }) => html`
  <${Field}
    label="Signing secret"
    class="code"
    spellcheck=${false}
    ...${tool.field("secret", "24 to 64 bytes in base64. It signs each request, following Standard Webhooks.")}
    ...${maskProps(tool.get("secret"), Boolean(ownerOf(tool)?.secret))}
  />
`;
