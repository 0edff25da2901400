import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { Chat } from "./Chat";
import { openChat } from "./everloop";
import { Failure } from "./Failure";
import "./style.css";

const root = createRoot(document.getElementById("root")!);

// The chat's id lives in the address, so a reload or a second tab finds the same session.
addEventListener("hashchange", () => location.reload());
openChat(location.hash.slice(1), (error) => root.render(<p role="alert">Reconnecting… {error.message}</p>)).then(
  (opened) => {
    history.replaceState(null, "", `#${opened.id}`);
    root.render(
      <StrictMode>
        <Chat opened={opened} />
      </StrictMode>,
    );
  },
  (error) => root.render(<Failure error={error} />),
);
