// What pages and phones have in common.

/**
 * @typedef {object} Connection
 * @property {string} name
 * @property {string} sdk
 * @property {boolean} fdv2
 * @property {boolean} report Whether the context goes in the body.
 * @property {string} url The relay's.
 * @property {string} origin The page's.
 * @property {string} credential
 * @property {User} user
 */
/** @typedef {{ key: string, hash?: string }} User */

/** @param {User} user */
export const contextOf = ({ key }) => ({ kind: "user", key });

/**
 * Each of LaunchDarkly's SDKs takes these.
 * @param {Connection} connection
 */
export function common({ report }) {
  const logger = { debug() {}, info() {}, warn: console.warn, error: console.error };
  return { useReport: report, logger };
}

/**
 * The options of the SDKs that are built on js-core.
 * @param {Connection} connection
 */
export function coreOptions(connection) {
  const { url, fdv2 } = connection;
  const urls = { baseUri: url, streamUri: url, eventsUri: url };
  return { ...common(connection), ...urls, ...(fdv2 && { dataSystem: {} }) };
}

/**
 * The commands that are alike for each of LaunchDarkly's SDKs.
 * @param {{
 *   variation(key: string, fallback: number): unknown,
 *   allFlags(): object,
 *   track(name: string): void,
 *   flush(): Promise<unknown>,
 * }} client
 */
export function reads(client) {
  return {
    /** @param {string} flag */
    number: (flag) => client.variation(flag, -1),
    keys: () => Object.keys(client.allFlags()).sort(),
    /** @param {string} name */
    track: async (name) => {
      client.track(name);
      await client.flush();
    },
  };
}
