// The pages that list the projects, and show one project's rules, sessions and files.
import { path } from "../lib/api.js";
import { bytes } from "../lib/format.js";
import { useList, useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { html } from "../lib/ui.js";
import { Empty, Facts, Loaded, RelativeTime, rows, Status, statusOf } from "../parts/states.js";
import { TopBar } from "../parts/top_bar.js";

const POLL_MS = 10_000;

export const Projects = ({ id }) => (id ? html`<${Project} name=${id} />` : html`<${List} />`);

function List() {
  const projects = useList("/projects", {}, POLL_MS);
  const empty = html`<${Empty} icon="folder" title="No projects"
    >A project is a workspace that several sessions share. Make one with POST /v1/projects.<//
  >`;
  return html`
    <${TopBar} title="Projects" />
    <div class="page"><${Loaded} resource=${projects} empty=${empty}>${rows(projectRow)}<//></div>
  `;
}

function Project({ name }) {
  const route = path`/projects/${name}`;
  const project = useResource((api) => api.get(route), [route], { pollMs: POLL_MS });
  return html`
    <${TopBar} title=${name} />
    <div class="page">
      <${Loaded} resource=${project}>${(found) => html`<${Details} project=${found} route=${route} />`}<//>
    </div>
  `;
}

function Details({ project, route }) {
  const sessions = useList("/sessions", { project: project.name, limit: 10 }, POLL_MS);
  const files = useList(`${route}/workspace`, {}, POLL_MS);
  const facts = {
    Folder: project.folder && html`<code>${project.folder}</code>`,
    Secrets: project.hide_secrets ? ".env, private keys and credential files are hidden" : "Not hidden by default",
    Hidden: patterns(project.hidden),
    "Read-only": patterns(project.read_only),
  };
  return html`
    <${Facts} facts=${facts} />
    <h2>Sessions</h2>
    <${Loaded} resource=${sessions} empty=${html`<p class="meta">No session works here yet.</p>`}
      >${rows(sessionRow)}<//
    >
    <h2>Files, including hidden ones</h2>
    <${Loaded} resource=${files} empty=${html`<p class="meta">There are no files yet.</p>`}>${rows(fileRow)}<//>
  `;
}

const patterns = (list) => (list.length ? list.map((pattern) => html`<div><code>${pattern}</code></div>`) : null);

const projectRow = ({ name, folder, created_at }) => html`
  <li key=${name}>
    <div>
      <a class="name" href=${link("projects", name)}>${name}</a>
      <span class="meta wraps">${folder && html`<span>${folder}</span>`}<${RelativeTime} time=${created_at} /></span>
    </div>
  </li>
`;

const sessionRow = (session) => html`
  <li key=${session.id}>
    <div><a class="name" href=${link("sessions", session.id)}>${session.title || session.id}</a></div>
    <${Status} value=${statusOf(session)} />
  </li>
`;

const fileRow = (file) => html`
  <li key=${file.path}>
    <div>
      <p class="clamped"><code>${file.path}</code></p>
    </div>
    <span class="meta">${file.type === "file" ? bytes(file.size) : file.type}</span>
  </li>
`;
