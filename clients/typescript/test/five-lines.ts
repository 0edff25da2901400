import { Everloop } from "everloop-client";
const everloop = new Everloop();
const session = await everloop.createSession();
for await (const text of everloop.stream(session, process.argv[2]!).texts()) console.log(JSON.stringify(text));
