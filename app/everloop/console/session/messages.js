// The components for an input and for a reply.
import { useAction } from "../lib/action.js";
import { path } from "../lib/api.js";
import { humanize } from "../lib/format.js";
import { html } from "../lib/ui.js";
import { Icon } from "../parts/icon.js";
import { Markdown } from "../parts/markdown.js";

const SOURCE_ICONS = { timer: "clock", event: "bolt" };

/** An upload can be downloaded. A link could not do that, since it cannot send the key. */
function Attachment({ sessionId, part: { type, file } }) {
  const [run, busy] = useAction();
  const name = file?.filename ?? humanize(type);
  if (!file?.file_id) return html`<span class="tag">${name}</span>`;
  async function download(api) {
    const response = await api.open(path`/sessions/${sessionId}/files/${file.file_id}`);
    // The type keeps an uploaded page from ever running as one of ours.
    const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    URL.revokeObjectURL(href);
  }
  return html`
    <button type="button" class="tag" title="Download" aria-busy=${busy} onClick=${() => run(download)}>
      <${Icon} name="clip" />${name}
    </button>
  `;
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
