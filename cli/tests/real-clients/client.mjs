// A Node client of the relay, which answers a line of JSON to each command.
//
// Usage: SDK_KEY=... node client.mjs MODE URL

import { createInterface } from "node:readline";
import { basicLogger, init } from "@launchdarkly/node-server-sdk";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

/** @typedef {Record<string, (argument: string) => unknown>} Commands */

const START_SECONDS = 60;
const [mode = "", url = ""] = process.argv.slice(2);
const key = process.env.SDK_KEY ?? "";

/** @returns {Promise<Commands>} */
async function sdk() {
  /** @type {Record<string, import("@launchdarkly/node-server-sdk").LDOptions>} */
  const modes = {
    "fdv1-stream": { streamInitialReconnectDelay: 0.1 },
    "fdv1-poll": { stream: false },
    "fdv2-stream": { dataSystem: { dataSource: { dataSourceOptionsType: "standard" } } },
    "fdv2-poll": { dataSystem: { dataSource: { dataSourceOptionsType: "pollingOnly" } } },
  };
  const client = init(key, {
    baseUri: url,
    streamUri: url,
    eventsUri: url,
    logger: basicLogger({ level: "warn", destination: console.error }),
    ...modes[mode],
  });
  await client.waitForInitialization({ timeout: START_SECONDS });
  const user = { kind: "user", key: "u-17", plan: "pro" };
  return {
    initialised: () => client.initialized(),
    number: (flag) => client.variation(flag, user, -1),
    track: (name) => {
      client.track(name, user);
      return client.flush();
    },
  };
}

/** @returns {Promise<Commands>} */
async function ofrep() {
  const provider = new OFREPProvider({ baseUrl: url, headers: [["X-API-Key", key]] });
  await OpenFeature.setProviderAndWait(provider);
  const client = OpenFeature.getClient();
  return {
    initialised: () => client.providerStatus === "READY",
    number: (flag) => client.getNumberValue(flag, -1, { targetingKey: "u-17", plan: "pro" }),
  };
}

const commands = await (mode === "ofrep" ? ofrep() : sdk());
for await (const line of createInterface({ input: process.stdin })) {
  const [name = "", argument = ""] = line.split(" ");
  const command = commands[name];
  if (command === undefined) {
    throw new Error(`unknown command: ${line}`);
  }
  console.log(JSON.stringify((await command(argument)) ?? null));
}
process.exit();
