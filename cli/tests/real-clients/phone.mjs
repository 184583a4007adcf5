// React Native's SDK, under Node. Its first command is `connect`.

import { AutoEnvAttributes, ReactNativeLDClient } from "@launchdarkly/react-native-client-sdk";
import { contextOf, coreOptions, reads } from "./front-end.mjs";

/** @import { Commands } from "./commands.mjs" */
/** @import { Connection, User } from "./front-end.mjs" */

/** The keys that the SDK's listener was called for. @type {string[]} */
const changed = [];

/** @type {Commands} */
export const commands = {
  /** @param {Connection} connection */
  connect: (connection) => {
    const options = coreOptions(connection);
    const client = new ReactNativeLDClient(
      connection.credential,
      AutoEnvAttributes.Enabled,
      options,
    );
    client.on("change", (_context, keys) => changed.push(...keys));
    /** @param {User} user */
    const identify = (user) =>
      client.identify(contextOf(user), { timeout: 60 }).then(
        () => true,
        () => false,
      );
    const start = identify(connection.user);
    Object.assign(commands, reads(client), { started: () => start, identify });
  },
  changes: () => changed.splice(0),
};
