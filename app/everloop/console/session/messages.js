// The components for an input and for a reply.
import { humanize } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Download } from "../parts/files.js";
import { Icon } from "../parts/icon.js";
import { Markdown } from "../parts/markdown.js";

const SOURCE_ICONS = { timer: "clock", event: "bolt" };

function Attachment({ sessionId, part: { type, file } }) {
  const name = file?.filename ?? humanize(type);
  if (!file?.file_id) return html`<span class="tag">${name}</span>`;
  return html`<${Download} sessionId=${sessionId} fileId=${file.file_id} name=${name} />`;
}

export function Input({ sessionId, message: { content, source } }) {
  const text = content.flatMap((part) => part.text ?? []).join("\n");
  const media = content.filter((part) => part.type !== "text");
  const tags = media.map((part) => html`<${Attachment} sessionId=${sessionId} part=${part} />`);
  if (source === "user") return html`<p class="bubble">${text}${tags}</p>`;
  return html`
    <p class="woken">
      <span class="tag"><${Icon} name=${SOURCE_ICONS[source] ?? "flow"} />${source}</span>
      <span tabindex="0">${text}${tags}</span>
    </p>
  `;
}

export const Reply = ({ text, reasoning, isDraft, children }) => html`
  <div class="reply ${isDraft ? "draft" : ""}">
    ${
      reasoning &&
      html`<details class="reasoning" open=${isDraft && !text}>
        <summary><${Icon} name="chevron" />Reasoning</summary>
        <p>${reasoning}</p>
      </details>`
    }
    ${text && html`<${Markdown} text=${text} />`} ${children}
  </div>
`;
