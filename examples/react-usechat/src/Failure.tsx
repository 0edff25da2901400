import { NotFound } from "everloop-client";

export function isGone(error: Error | undefined): error is NotFound {
  return error instanceof NotFound && error.code === "session_not_found";
}

export function Failure({ error }: { error: Error }) {
  if (!isGone(error)) return <p role="alert">{error.message}</p>;
  return (
    <p role="alert">
      There is no chat at this address. <a href={location.pathname}>Start a new one</a>
    </p>
  );
}
