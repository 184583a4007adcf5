// A Node client of the relay. Its first command is `connect`.

import { basicLogger, init } from "@launchdarkly/node-server-sdk";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";
import { obey } from "./commands.mjs";

/** @import { LDContext, LDOptions } from "@launchdarkly/node-server-sdk" */
/** @import { Commands } from "./commands.mjs" */
/** @typedef {{ mode: string, url: string, events: boolean }} Connection */

const START_SECONDS = 60;
const RECONNECT = { streamInitialReconnectDelay: 0.005 };
const key = process.env.SDK_KEY ?? "";

/** @param {Connection} connection */
async function sdk({ mode, url, events }) {
  /** @type {Record<string, LDOptions>} */
  const modes = {
    "fdv1-stream": RECONNECT,
    "fdv1-poll": { stream: false },
    "fdv2-stream": {
      dataSystem: { dataSource: { dataSourceOptionsType: "standard", ...RECONNECT } },
    },
    "fdv2-poll": { dataSystem: { dataSource: { dataSourceOptionsType: "pollingOnly" } } },
  };
  const client = init(key, {
    baseUri: url,
    streamUri: url,
    eventsUri: url,
    sendEvents: events,
    logger: basicLogger({ level: "warn", destination: console.error }),
    ...modes[mode],
  });
  await client.waitForInitialization({ timeout: START_SECONDS });
  const user = { kind: "user", key: "u-17", plan: "pro" };
  /** @type {string[]} */
  const changed = [];
  client.on("update", (change) => changed.push(change.key));
  return {
    initialized: () => client.initialized(),
    /** @param {string} flag */
    number: (flag) => client.variation(flag, user, -1),
    /** @param {{ keys: string[], contexts: LDContext[], default: unknown }} reads */
    values: (reads) =>
      Promise.all(
        reads.keys.map((flag) =>
          Promise.all(reads.contexts.map((it) => client.variation(flag, it, reads.default))),
        ),
      ),
    changes: () => changed,
    /** @param {string} key */
    hash: (key) => client.secureModeHash({ kind: "user", key }),
    /** @param {string} name */
    track: (name) => {
      client.track(name, user);
      return client.flush();
    },
    close: () => client.close(),
  };
}

/** @param {Connection} connection */
async function ofrep({ url }) {
  const provider = new OFREPProvider({ baseUrl: url, headers: [["X-API-Key", key]] });
  await OpenFeature.setProviderAndWait(provider);
  const client = OpenFeature.getClient();
  return {
    initialized: () => client.providerStatus === "READY",
    /** @param {string} flag */
    number: (flag) => client.getNumberValue(flag, -1, { targetingKey: "u-17", plan: "pro" }),
  };
}

/** @type {Commands} */
const commands = {
  /** @param {Connection} connection */
  connect: async (connection) => {
    const subject = await (connection.mode === "ofrep" ? ofrep : sdk)(connection);
    Object.assign(commands, subject);
    return subject.initialized();
  },
};
await obey(commands);
