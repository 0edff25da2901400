import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { Chat } from "./Chat";
import { openChat } from "./everloop";
import "./style.css";

// The chat's id lives in the address, so a reload or a second tab finds the same session.
const id = location.hash.slice(1) || crypto.randomUUID();
history.replaceState(null, "", `#${id}`);

const root = createRoot(document.getElementById("root")!);
openChat(id).then(
  (loaded) =>
    root.render(
      <StrictMode>
        <Chat id={id} loaded={loaded} />
      </StrictMode>,
    ),
  (error) => root.render(<p role="alert">{String(error)}</p>),
);
