// Usage: node follow.js PACKAGE URL
// Prints "open" at the stream's first position, and then the seq of each message. The package reconnects by itself.

const [name, url] = process.argv.slice(2);
const { EventSource } = await import(name);
const source = new EventSource(url);
source.addEventListener("position", () => console.log("open"), { once: true });
source.addEventListener("message", (event) => console.log(JSON.parse(event.data).seq));

// Version 5 lets the process end while it waits to reconnect, so something else must keep it alive.
setInterval(() => {}, 60_000);
