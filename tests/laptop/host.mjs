// What host.py does, by the official TypeScript client. Usage: MAJOR PATH ENTRY.

const [major, path, entry] = process.argv.slice(2);
const [main, stdio] = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js"],
  2: ["client", "client/stdio"],
}[major];
const { Client } = await import(`@modelcontextprotocol/${main}`);
const { StdioClientTransport } = await import(`@modelcontextprotocol/${stdio}`);

const windows = [0, 1].map(() => new Client({ name: "host", version: "1.0.0" }));
const outcomes = [];
try {
  for (const each of windows) {
    await each.connect(new StdioClientTransport(JSON.parse(entry)));
    await each.listTools();
  }
  for (const [name, more] of [["read_text_file", {}], ["write_file", { content: "mine" }]]) {
    for (const each of windows) {
      const result = await each.callTool({ name, arguments: { path, ...more } });
      outcomes.push(result._meta["coherence-gateway/report"].outcome);
    }
  }
} finally {
  await Promise.all(windows.map((each) => each.close()));
}
console.log(JSON.stringify(outcomes));
