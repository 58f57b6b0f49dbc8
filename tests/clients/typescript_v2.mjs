// The story, told by the official TypeScript client 2.x. Usage: URL TOKEN PATH.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

import { tell } from "./story.mjs";

await tell(Client, StreamableHTTPClientTransport, process.argv.slice(2));
