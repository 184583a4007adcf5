// A page with one of the browser SDKs. Its first command is `connect`.

import { createClient } from "@launchdarkly/js-client-sdk";
import { OFREPWebProvider } from "@openfeature/ofrep-web-provider";
import { OpenFeature, ProviderEvents } from "@openfeature/web-sdk";
import { initialize } from "launchdarkly-js-client-sdk";
import { common, contextOf, coreOptions, reads } from "./front-end.mjs";

/** @import { Commands } from "./commands.mjs" */
/** @import { Connection, User } from "./front-end.mjs" */

/** The keys that the SDK's listener was called for. @type {string[]} */
const changed = [];

/** @param {Promise<unknown>} promise */
const succeeds = (promise) =>
  promise.then(
    () => true,
    () => false,
  );

/** @param {Connection} connection */
function version3(connection) {
  const { url, credential, user } = connection;
  const client = initialize(credential, contextOf(user), {
    ...common(connection),
    baseUrl: url,
    streamUrl: url,
    eventsUrl: url,
    hash: user.hash,
  });
  client.on("change", (changes) => changed.push(...Object.keys(changes)));
  return {
    ...reads(client),
    started: () => succeeds(client.waitForInitialization(60)),
    /** @param {User} user */
    identify: (user) => succeeds(client.identify(contextOf(user), user.hash)),
  };
}

/** @param {Connection} connection */
function version4(connection) {
  const { credential, user } = connection;
  const client = createClient(credential, contextOf(user), coreOptions(connection));
  client.on("change", (_context, keys) => changed.push(...keys));
  const start = client.start({ timeout: 60, identifyOptions: { hash: user.hash } });
  return {
    ...reads(client),
    started: async () => (await start).status === "complete",
    /** @param {User} user */
    identify: async (user) => {
      const { status } = await client.identify(contextOf(user), { hash: user.hash, timeout: 60 });
      return status === "completed";
    },
  };
}

/** @param {Connection} connection */
function ofrep({ url, credential, user }) {
  const query = new URLSearchParams();
  /** @param {User} user */
  const targeting = ({ key, hash }) => {
    if (hash !== undefined) {
      query.set("h", hash);
    }
    return { targetingKey: key };
  };
  const provider = new OFREPWebProvider({
    baseUrl: url,
    headers: [["X-API-Key", credential]],
    query,
  });
  const client = OpenFeature.getClient();
  client.addHandler(ProviderEvents.ConfigurationChanged, (details) => {
    changed.push(.../** @type {string[]} */ (details?.flagsChanged ?? []));
  });
  const start = succeeds(OpenFeature.setProviderAndWait(provider, targeting(user)));
  return {
    started: () => start,
    /** @param {string} flag */
    number: (flag) => client.getNumberValue(flag, -1),
    keys: () => Object.keys(provider.flagCache).sort(),
    /** @param {User} user */
    identify: async (user) => {
      await OpenFeature.setContext(targeting(user));
      return client.providerStatus === "READY";
    },
  };
}

/** @type {Record<string, (connection: Connection) => Commands>} */
const sdks = { "js-3": version3, "js-4": version4, ofrep };

/** @type {Commands} */
export const commands = {
  /** @param {Connection} connection */
  connect: (connection) => {
    Object.assign(commands, sdks[connection.sdk]?.(connection));
  },
  changes: () => changed.splice(0),
};
